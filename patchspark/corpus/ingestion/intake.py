"""The task of an ingest: fetch, validate and write one batch, streaming."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from patchspark.corpus.columns import id_prefixes
from patchspark.corpus.export_names import with_extension
from patchspark.corpus.files import Author
from patchspark.corpus.removals import Barred
from patchspark.corpus.schema import Status
from patchspark.corpus.sources.files import Fetched, FetchError, read_files, reason_of
from patchspark.corpus.sources.items import Item, items_of
from patchspark.corpus.sources.secrets import without_secrets
from patchspark.corpus.writer import NewImage, Written, write_images
from patchspark.imaging.decode import Description, validate
from patchspark.imaging.header import UnreadableImageError
from patchspark.options.ingest import IngestOptions
from patchspark.progress import Advance
from patchspark.storage.location import Location


@dataclass(frozen=True)
class Batch:
    items: pa.Table
    caps: Mapping[str, int]
    """This batch's share of the downloads that each host allows at once."""


class Outcome(NamedTuple):
    status: str
    image_id: str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class BatchResult:
    written: Written
    outcomes: list[Outcome]
    """In the order of the batch."""


class KnownIds:
    """The ids that need neither decoding nor storing, at 16 bytes each."""

    def __init__(self, ids: pa.ChunkedArray) -> None:
        self._sorted = np.empty(0, "S16")
        self.add(ids)

    def add(self, ids: pa.ChunkedArray) -> None:
        added = np.sort(np.frombuffer(id_prefixes(ids, 16), "S16"))
        self._sorted = np.insert(self._sorted, self._sorted.searchsorted(added), added)

    def __contains__(self, image_id: str) -> bool:
        prefix = bytes.fromhex(image_id[:32])
        place = int(self._sorted.searchsorted(prefix))
        return self._sorted[place : place + 1].tobytes() == prefix


@dataclass(frozen=True)
class Intake:
    """Each run writes files of its own, so a retried task does no harm."""

    corpus: Location
    author: Author
    known: KnownIds
    options: IngestOptions
    barred: Barred = field(default_factory=Barred)

    def __call__(self, batch: Batch, advance: Advance) -> BatchResult:
        items = items_of(batch.items)
        outcomes: dict[int, Outcome] = {}

        def new_images() -> Iterator[NewImage]:
            written: set[str] = set()
            for number, content in self._fetch(items, batch.caps):
                outcome, found = self._judge(items[number].name, content, written)
                outcomes[number] = outcome
                advance(1)
                if found and outcome.image_id and isinstance(content, bytes):
                    written.add(outcome.image_id)
                    yield _entry(items[number], outcome.image_id, found, len(content)), content

        with closing(new_images()) as images:  # type: ignore[type-var]
            written = write_images(self.corpus, self.author, images)
        return BatchResult(written, [outcomes[number] for number in range(len(items))])

    def _fetch(self, items: list[Item], caps: Mapping[str, int]) -> Iterator[Fetched]:
        yield from read_files((number, item) for number, item in enumerate(items) if not item.url)
        if urls := [(number, item.url) for number, item in enumerate(items) if item.url]:
            from patchspark.corpus.sources.downloads import download_all

            yield from download_all(urls, caps, self.options)

    def _judge(
        self, name: str, content: bytes | FetchError | None, written: set[str]
    ) -> tuple[Outcome, Description | None]:
        """With a description only if the bytes are to be stored."""
        if content is None:
            return Outcome(Status.IGNORED), None
        if isinstance(content, FetchError):
            return _failure(content), None
        image_id = hashlib.sha256(content).hexdigest()
        if image_id in written or image_id in self.known:
            return Outcome(Status.IMAGE, image_id), None
        try:
            found = validate(content)
        except (UnreadableImageError, MemoryError) as error:
            return _failure(error), None
        if self.barred.holds(name, content, found):
            return Outcome(Status.REMOVED), None
        limit = self.options.longest_side
        if limit and max(found.width, found.height) > limit:
            return Outcome(Status.FILTERED, reason=too_long(limit)), None
        return Outcome(Status.IMAGE, image_id), found


def too_long(limit: int) -> str:
    """The reason recorded for a filtered image. A rerun with the same limit knows it by this."""
    return f"a side is longer than {limit} pixels"


def _failure(error: Exception) -> Outcome:
    return Outcome(Status.FAILED, reason=without_secrets(reason_of(error))[:500])


def _entry(item: Item, image_id: str, found: Description, size: int) -> dict:
    path = with_extension(item.path, found.format) if item.url or item.column else item.path
    described = {"source": item.name, "path": path, "metadata": item.metadata, "bytes": size}
    return {"image_id": image_id, **described, **vars(found)}
