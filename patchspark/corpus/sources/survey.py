"""Tells what each source is, and lists all that can be listed before an engine starts."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from patchspark.corpus.sources.archives import check_opens
from patchspark.corpus.sources.containers import is_archive
from patchspark.corpus.sources.files import location_of
from patchspark.corpus.sources.folders import file_item, list_folder
from patchspark.corpus.sources.items import IGNORED, Item, Listing
from patchspark.corpus.sources.url_lists import LIST_EXTENSIONS, list_urls
from patchspark.errors import InputError, NoImagesError
from patchspark.imaging.recognise import extension_of, format_of, is_image, is_litter
from patchspark.options.ingest import IngestOptions
from patchspark.storage.location import Location
from patchspark.storage.walk import find

logger = logging.getLogger(__name__)

_KINDS = "a folder of photos, an image, a tar or zip file, or a list of URLs"


@dataclass
class Survey:
    listing: Listing = field(default_factory=lambda: Listing.join([]))
    archives: list[Item] = field(default_factory=list)
    """Listed later, by tasks."""
    read_by_tasks: list[Location] = field(default_factory=list)
    """The sources other than URL lists, which only the driver reads."""
    hopeful: set[Location] = field(default_factory=set)
    """The sources that may hold an image."""


def survey_sources(sources: Sequence[Location], corpus: Location, options: IngestOptions) -> Survey:
    if not sources:
        raise InputError(f"no source was given: name {_KINDS}")
    for source in sources:
        if not source.exists():
            raise InputError(f"{source} does not exist: check the path")
        if source == corpus:
            raise InputError(f"{source} is the corpus itself: name {_KINDS}")
    survey = Survey()
    survey.listing = Listing.of(_items(sources, corpus, options, survey), options.licence)
    if not survey.hopeful:
        raise NoImagesError(f"{sources[0]} holds no images: name {_KINDS}")
    for source in sources:
        if source not in survey.hopeful:
            logger.warning("%s holds no images.", source)
    return survey


def _items(
    sources: Sequence[Location], corpus: Location, options: IngestOptions, survey: Survey
) -> Iterator[Item | None]:
    for source in sources:
        if source.is_folder():
            survey.read_by_tasks.append(source)
            yield from _sort_out(source, list_folder(source, corpus), survey)
        else:
            yield from _named_file(source, options, survey)


def _named_file(file: Location, options: IngestOptions, survey: Survey) -> Iterator[Item | None]:
    found = find(file)
    if found.stamp is None:
        raise InputError(f"{file} is not a regular file: save it to one first")
    item, head, extension = file_item(found), _head(file, 512), extension_of(file.name)
    is_packed = head.startswith((b"PK\3\4", b"\x1f\x8b")) or head[257:262] == b"ustar"
    if is_archive(file.name) or (is_packed and not extension):
        check_opens(item)
        survey.archives.append(item._replace(path=""))
    elif not format_of(head) and (extension in LIST_EXTENSIONS or head.startswith(b"http")):
        survey.hopeful.add(file)
        yield from list_urls(file, options.url_column)
        return
    elif is_litter(file.name) or not is_image(file.name, lambda size: head):
        yield IGNORED
        return
    else:
        yield item
    survey.hopeful.add(file)
    survey.read_by_tasks.append(file)


def _sort_out(
    folder: Location, found: Iterable[Item | None], survey: Survey
) -> Iterator[Item | None]:
    for item in found:
        if item is not IGNORED and not item.problem and is_archive(item.name):
            survey.archives.append(item)
            survey.hopeful.add(folder)
            continue
        if item is not IGNORED and folder not in survey.hopeful and _may_be_image(item):
            survey.hopeful.add(folder)
        yield item


def _may_be_image(item: Item) -> bool:
    return bool(item.problem) or is_image(item.name, lambda size: _head(location_of(item), size))


def _head(file: Location, size: int) -> bytes:
    try:
        with file.open() as stream:
            return stream.read(size)
    except OSError:
        return b""  # Whatever reads it in earnest reports the cause.
