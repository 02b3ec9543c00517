"""Tells what each source is, and lists all that can be listed before an engine starts."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa

from patchspark.corpus.sources.archives import check_opens
from patchspark.corpus.sources.containers import is_archive
from patchspark.corpus.sources.files import location_of
from patchspark.corpus.sources.folders import file_item, list_folder
from patchspark.corpus.sources.items import IGNORED, Item, Listing
from patchspark.corpus.sources.staging import Frame
from patchspark.corpus.sources.tables import (
    ImageTable,
    binary_columns,
    described,
    image_column,
    is_table,
)
from patchspark.corpus.sources.url_lists import LIST_EXTENSIONS, NoUrlsError, list_urls, urls_among
from patchspark.errors import InputError, NoImagesError
from patchspark.imaging.recognise import extension_of, format_of, is_image
from patchspark.options.ingest import IngestOptions
from patchspark.storage.location import Location
from patchspark.storage.output import LOG_FOLDER
from patchspark.storage.walk import find

logger = logging.getLogger(__name__)

_KINDS = "a folder of photos, an image, a tar or zip file, a table of images or a list of URLs"
_SMALLEST_PARQUET_BYTES = 12


@dataclass
class Survey:
    listing: Listing = field(default_factory=lambda: Listing.join([]))
    archives: list[Item] = field(default_factory=list)
    """With the Parquet files that may hold images. They are listed later, by tasks."""
    frames: list[tuple[Frame, str]] = field(default_factory=list)
    """Each with its column of images. They are listed once they have been staged."""
    read_by_tasks: list[Location] = field(default_factory=list)
    """The sources other than URL lists, which only the driver reads."""
    with_images: set[Location] = field(default_factory=set)
    """The sources that may hold an image."""


def survey_sources(
    sources: Sequence[Location],
    corpus: Location,
    options: IngestOptions,
    frames: Sequence[Frame] = (),
) -> Survey:
    if not sources and not frames:
        raise InputError(f"no source was given: name {_KINDS}")
    for source in sources:
        if not source.exists():
            raise InputError(f"{source} does not exist: check the path")
        if source == corpus:
            raise InputError(f"{source} is the corpus itself: name {_KINDS}")
    survey = Survey()
    found = [_items(source, corpus, options, survey) for source in sources]
    found += [_frame_items(frame, options, survey) for frame in frames]
    survey.listing = Listing.of(chain.from_iterable(found), options.licence)
    if not survey.with_images and not frames:
        if (sources[0] / LOG_FOLDER).exists():
            raise NoImagesError(
                f"{sources[0]} is a Delta table: if it is a corpus, export it first"
            )
        raise NoImagesError(f"{sources[0]} holds no images: name {_KINDS}")
    for source in sources:
        if source not in survey.with_images:
            logger.warning("%s holds no images.", source)
    return survey


def _items(
    source: Location, corpus: Location, options: IngestOptions, survey: Survey
) -> Iterator[Item | None]:
    if source.is_folder():
        survey.read_by_tasks.append(source)
        yield from _sort_out(source, list_folder(source, corpus), survey)
    else:
        yield from _named_file(source, options, survey)


def _frame_items(frame: Frame, options: IngestOptions, survey: Survey) -> Iterator[Item]:
    source, schema, wanted = "the table", frame.schema, options.image_column
    if _may_hold_images(options) and (column := image_column(source, schema, wanted, frame.values)):
        survey.frames.append((frame, column))
    else:
        records = ((f"row {number}", row) for number, row in enumerate(frame.records(), 1))
        yield from _table_urls(urls_among(records, source, options.url_column), source, schema)


def _named_file(file: Location, options: IngestOptions, survey: Survey) -> Iterator[Item | None]:
    found = find(file)
    if found.stamp is None:
        raise InputError(f"{file} is not a regular file: save it to one first")
    item, head, extension = file_item(found), _head(file, 512), extension_of(file.name)
    is_packed = head.startswith((b"PK\3\4", b"\x1f\x8b")) or head[257:262] == b"ustar"
    if is_archive(file.name) or (is_packed and not extension):
        check_opens(item)
        survey.archives.append(item._replace(path=""))
    elif is_table(file.name):
        schema, column = _image_column(file, options)
        if not column:
            survey.with_images.add(file)
            yield from _table_urls(list_urls(file, options.url_column), str(file), schema)
            return
        survey.archives.append(item._replace(path="", column=column))
    elif not format_of(head) and (extension in LIST_EXTENSIONS or head.startswith(b"http")):
        survey.with_images.add(file)
        yield from list_urls(file, options.url_column)
        return
    elif not is_image(file.name, lambda size: head):
        yield IGNORED
        return
    else:
        yield item
    survey.with_images.add(file)
    survey.read_by_tasks.append(file)


def _may_hold_images(options: IngestOptions) -> bool:
    return bool(options.image_column or not options.url_column)


def _image_column(file: Location, options: IngestOptions) -> tuple[pa.Schema, str | None]:
    try:
        with file.open() as stream:
            table = ImageTable(stream)
            if not _may_hold_images(options):
                return table.schema, None
            return table.schema, table.image_column(str(file), options.image_column)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{file} is not a readable Parquet file: {error}") from None


def _table_urls(urls: Iterator[Item], source: str, schema: pa.Schema) -> Iterator[Item]:
    try:
        yield from urls
    except NoUrlsError:
        raise NoImagesError(
            f"{source} holds no images and lists no URLs: it needs a column of image files' bytes,"
            f" of {{bytes, path}} or of http(s) URLs, and {described(schema)}"
        ) from None


def _sort_out(
    folder: Location, found: Iterable[Item | None], survey: Survey
) -> Iterator[Item | None]:
    for item in found:
        if item is IGNORED:
            yield item
        elif not item.problem and (is_archive(item.name) or _may_be_table_of_images(item)):
            survey.archives.append(item)
            survey.with_images.add(folder)
        else:
            if folder not in survey.with_images and _may_be_image(item):
                survey.with_images.add(folder)
            yield item


def _may_be_table_of_images(item: Item) -> bool:
    if not is_table(item.name) or item.size < _SMALLEST_PARQUET_BYTES:
        return False
    try:
        with location_of(item).open() as stream:
            return bool(binary_columns(ImageTable(stream).schema))
    except (OSError, pa.ArrowException):
        return True  # Listing it reports the cause.


def _may_be_image(item: Item) -> bool:
    return bool(item.problem) or is_image(item.path, lambda size: _head(location_of(item), size))


def _head(file: Location, size: int) -> bytes:
    try:
        with file.open() as stream:
            return stream.read(size)
    except OSError:
        return b""  # Whatever reads it in earnest reports the cause.
