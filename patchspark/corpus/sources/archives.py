"""Lists the members of an archive, and of the archives inside it; or the rows of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

from patchspark.corpus.sources.containers import (
    READ_ERRORS,
    Member,
    Tar,
    Zip,
    is_archive,
    open_archive,
)
from patchspark.corpus.sources.expansion import ExpansionError, ExpansionLimits
from patchspark.corpus.sources.files import location_of
from patchspark.corpus.sources.items import IGNORED, Item, Listing
from patchspark.corpus.sources.metadata import metadata_json
from patchspark.corpus.sources.sidecars import Sidecars
from patchspark.corpus.sources.tables import ImageTable, is_table
from patchspark.corpus.sources.voc import VocNotes
from patchspark.errors import InputError
from patchspark.imaging.recognise import format_of, is_image, is_litter
from patchspark.progress import Advance
from patchspark.storage.text import printable

_MAX_DEPTH = 3
_MAX_NOTE_BYTES = 2**24


@dataclass(frozen=True)
class ListArchives:
    """The task that lists some archives and tables."""

    licences: Sequence[str]
    image_column: str | None = None

    def __call__(self, archives: Sequence[Item], advance: Advance) -> Listing:
        takeout: dict[str, dict[str, Any]] = {}

        def found() -> Iterator[Item | None]:
            for archive in archives:
                try:
                    with location_of(archive).open() as stream:
                        if archive.column or is_table(archive.name):
                            yield from _list_table(stream, archive, self.image_column)
                        else:
                            # Held back, so that nothing is taken from one that is past a limit.
                            yield from list(_Lister(archive, takeout).members(stream, archive))
                except ExpansionError as error:
                    yield archive._replace(problem=str(error))
                except OSError as error:
                    yield archive._replace(problem=f"cannot read the archive: {error}")
                advance(1)

        return Listing.of(found(), self.licences, takeout)


def check_opens(archive: Item) -> None:
    try:
        with location_of(archive).open() as stream:
            open_archive(stream)
    except READ_ERRORS as error:
        raise InputError(f"{archive.name} is not a whole tar or zip file: {error}") from None


def _list_table(stream: IO[bytes], file: Item, wanted: str | None) -> Iterator[Item | None]:
    try:
        table = ImageTable(stream)
        column = file.column or table.image_column("it", wanted)
        yield from table.rows(file, column) if column else [IGNORED]
    except InputError as error:
        yield file._replace(problem=str(error))
    except READ_ERRORS as error:
        yield file._replace(problem=f"not a readable Parquet file: {error}")


class _Lister:
    """Lists one file, within the limits that its size gives."""

    def __init__(self, file: Item, takeout: dict[str, dict[str, Any]]) -> None:
        self._limits, self._takeout = ExpansionLimits(file.size), takeout

    def members(self, stream: IO[bytes], outer: Item) -> Iterator[Item | None]:
        """Damage is one failure, and costs only the members that come after it."""
        voc, sidecars, images = VocNotes(), Sidecars(), []
        try:
            archive = open_archive(stream)
            for member in archive.members():
                item, refusal = _item(member, outer), self._limits.admit(member)
                if is_litter(member.name):
                    yield IGNORED
                elif refusal:
                    yield item._replace(problem=refusal) if _matters(archive, member) else IGNORED
                elif is_archive(member.name):
                    yield from self._inner(archive, member, item)
                elif self._take_note(archive, member, item.name, voc, sidecars):
                    yield IGNORED
                else:
                    images.append(item)
        except READ_ERRORS as error:
            yield outer._replace(problem=f"the archive is damaged or cut short: {error}")
        for item in images:
            metadata = metadata_json(sidecars.describe(item.name) | voc.describe(item.name))
            self._limits.keep_text(len(metadata))
            yield IGNORED if voc.is_mask(item.name) else item._replace(metadata=metadata)
        inside = len(outer.name.lower()) + 1
        self._takeout.update((name[inside:], fields) for name, fields in sidecars.takeout.items())

    def _inner(self, archive: Tar | Zip, member: Member, item: Item) -> Iterator[Item | None]:
        if len(item.route) // 2 >= _MAX_DEPTH:
            problem = f"archives are nested more than {_MAX_DEPTH} deep: unpack it"
            yield item._replace(problem=problem)
        else:
            yield from self.members(archive.open(member.key, member.size), item)

    def _take_note(
        self, archive: Tar | Zip, member: Member, name: str, voc: VocNotes, sidecars: Sidecars
    ) -> bool:
        if not (voc.is_note(name) or sidecars.is_note(name, member.size)):
            return False
        try:
            content = archive.open(member.key, member.size).read(_MAX_NOTE_BYTES)
        except READ_ERRORS:
            return False  # It is listed as an item, and so fails by name.
        if format_of(content):
            return False
        self._limits.keep_text(len(content))
        (voc if voc.is_note(name) else sidecars).add(name, content)
        return True


def _matters(archive: Tar | Zip, member: Member) -> bool:
    def head(size: int) -> bytes:
        return archive.open(member.key, member.size).read(size)

    return is_archive(member.name) or is_image(member.name, head)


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
