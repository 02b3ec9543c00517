"""Lists the members of an archive, and of the archives inside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from patchspark.corpus.sources.containers import (
    READ_ERRORS,
    Member,
    Tar,
    Zip,
    is_archive,
    open_archive,
)
from patchspark.corpus.sources.files import location_of
from patchspark.corpus.sources.items import IGNORED, Item, Listing, metadata_json
from patchspark.corpus.sources.sidecars import Sidecars
from patchspark.corpus.sources.voc import VocNotes
from patchspark.errors import InputError
from patchspark.imaging.recognise import format_of, is_litter
from patchspark.progress import Advance
from patchspark.storage.text import printable

_MAX_DEPTH = 3
_MAX_NOTE_BYTES = 2**24


@dataclass(frozen=True)
class ListArchives:
    """The task that lists some archives."""

    licences: Sequence[str]

    def __call__(self, archives: Sequence[Item], advance: Advance) -> Listing:
        def found() -> Iterator[Item | None]:
            for archive in archives:
                try:
                    with location_of(archive).open() as stream:
                        yield from _list(stream, archive)
                except OSError as error:
                    yield archive._replace(problem=f"cannot read the archive: {error}")
                advance(1)

        return Listing.of(found(), self.licences)


def check_opens(archive: Item) -> None:
    try:
        with location_of(archive).open() as stream:
            open_archive(stream)
    except READ_ERRORS as error:
        raise InputError(f"{archive.name} is not a whole tar or zip file: {error}") from None


def _list(stream: IO[bytes], outer: Item) -> Iterator[Item | None]:
    """Damage is one failure, and costs only the members that come after it."""
    voc, sidecars, images = VocNotes(), Sidecars(), []
    try:
        archive = open_archive(stream)
        for member in archive.members():
            item = _item(member, outer)
            if is_litter(member.name):
                yield IGNORED
            elif is_archive(member.name):
                yield from _list_inner(archive, member, item)
            elif _take_note(archive, member, item.name, voc, sidecars):
                yield IGNORED
            else:
                images.append(item)
    except READ_ERRORS as error:
        yield outer._replace(problem=f"the archive is damaged or cut short: {error}")
    for item in images:
        metadata = metadata_json(sidecars.describe(item.name) | voc.describe(item.name))
        yield IGNORED if voc.is_mask(item.name) else item._replace(metadata=metadata)


def _list_inner(archive: Tar | Zip, member: Member, item: Item) -> Iterator[Item | None]:
    if len(item.route) // 2 >= _MAX_DEPTH:
        yield item._replace(problem=f"archives are nested more than {_MAX_DEPTH} deep: unpack it")
    else:
        yield from _list(archive.open(member.key, member.size), item)


def _item(member: Member, outer: Item) -> Item:
    name = printable(member.name).removeprefix("./").lstrip("/")
    # Tar has no checksums, and shards are often written with one fixed time for all members.
    version = outer.stamp if member.checksum is None else f"{member.checksum:x}"
    return Item(
        name=f"{outer.name}/{name}",
        path=f"{outer.path}/{name}" if outer.path else name,
        stamp=f"{version}-{member.key if member.checksum is None else member.size:x}",
        file=outer.file,
        route=(*outer.route, member.key, member.size),
        size=member.size,
        lead=outer.lead + member.lead,
    )


def _take_note(
    archive: Tar | Zip, member: Member, name: str, voc: VocNotes, sidecars: Sidecars
) -> bool:
    notes = voc if voc.is_note(name) else sidecars if sidecars.is_note(name, member.size) else None
    if notes is None:
        return False
    try:
        content = archive.open(member.key, member.size).read(_MAX_NOTE_BYTES)
    except READ_ERRORS:
        return False  # It is listed as an item, and so fails by name.
    if format_of(content):
        return False
    notes.add(name, content)
    return True
