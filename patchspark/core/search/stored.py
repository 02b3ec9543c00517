"""A stored exact result, as the start of a search over a corpus that has changed since."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from patchspark.core.search.features import groups_of
from patchspark.core.search.identity import FEATURE_CODE, VERSION, settings_identity
from patchspark.core.search.matches import Matches, to_place
from patchspark.core.search.queries import Queries
from patchspark.core.search.rescoring import are_true
from patchspark.core.search.rows import MATCHES_FILE
from patchspark.core.search.space import Space
from patchspark.corpus.id_list import read_ids
from patchspark.errors import InputError
from patchspark.options.fields import flag_of
from patchspark.options.search import SearchOptions
from patchspark.scan.runner import Runner
from patchspark.storage.location import Location
from patchspark.storage.output import checked, read_run

logger = logging.getLogger(__name__)

SEARCHED_FILE = "searched.parquet"
"""The ids of the images that a result covers. Unlike a corpus version, it outlasts `compact`."""
RECORD = "incremental"
"""The entry of `run.json` that `record` makes."""

_WITHOUT_EFFECT = {"method", "deadline", "hashes", "tables", "widths", "seed"}
"""On the matches of a given patch, when both searches are exact."""
_READ_OTHERWISE = ["HEIF", "AVIF", "TIFF"]
"""The release that wrote no checksums gave some files of these formats the wrong colours."""
_COLUMNS = ["query_row", "query_col", "rank", "distance", "image_id", "row", "col"]


class NotReusable(Exception):
    """The earlier result is sound, and of no use to this search. The message says why."""


def record(options: SearchOptions, identities: Sequence[str], counts: np.ndarray) -> dict[str, Any]:
    """What a later search needs to know: the settings, and each query image's number of rows."""
    listed = zip(identities, counts.tolist(), strict=True)
    queries = [{"identity": identity, "matches": count} for identity, count in listed]
    return {"settings": settings_identity(options), "queries": queries}


@dataclass(frozen=True)
class Known:
    """What an earlier result says of a block of queries."""

    matches: Matches
    stale: np.ndarray
    """The queries that it says nothing of: they are new, or one of their matches was removed."""


class EarlierResult:
    def __init__(self, folder: Location, space: Space, queries: Sequence[tuple[str, int]]) -> None:
        """`queries` holds the identity and the number of patches of each present query image."""
        self.folder, self._space, self._queries = folder, space, queries
        run = read_run(folder)
        if run.get("verb") != "search":
            raise InputError(f"--since needs the output of a search, which {folder} is not")
        _require_same_settings(run, space.options)
        self._first_rows, self._rows = _row_ranges(run[RECORD]["queries"])
        if not any(identity in self._first_rows for identity, _ in queries):
            raise NotReusable("its query images, or the patches chosen from them, were others")
        searched, self._has_checksums = self._open(), "sha256" in run
        ids = space.selection.catalog["image_id"]
        self.covered = pc.is_in(ids, searched).to_numpy()
        """By image number, whether the earlier search included it."""
        self.removed = len(searched) - int(self.covered.sum())
        if not self._has_checksums:
            formats = space.selection.catalog["format"]
            self.covered = self.covered & ~pc.is_in(formats, pa.array(_READ_OTHERWISE)).to_numpy()
        self._taken = np.zeros(len(queries), np.int64)
        self._row_group = lru_cache(1)(self._read_row_group)

    def _open(self) -> pa.ChunkedArray:
        matches, ids = (checked(self.folder, name) for name in (MATCHES_FILE, SEARCHED_FILE))
        try:
            with matches.open() as stream:
                self._layout = pq.read_metadata(stream)
            searched = read_ids(ids)
        except (OSError, KeyError, pa.ArrowException) as error:
            raise self._damaged(error) from None
        if self._layout.num_rows != self._rows:
            raise self._damaged(f"{MATCHES_FILE} has lost or gained rows")
        return searched

    def known(self, runner: Runner, block: Queries) -> Known:
        """Call it for each block in turn."""
        known = self._unknown(block)
        for group in groups_of(block.images):
            image = block.images[group[0]]
            identity, patches = self._queries[image]
            if identity in self._first_rows:
                first, count = self._first_rows[identity]
                # In an exact result, all the patches of an image have equally many matches.
                each = count // patches
                rows = self._read(first + self._taken[image] * each, len(group) * each)
                self._fill(known, block, group, rows)
            self._taken[image] += len(group)
        if not (self._has_checksums or are_true(runner, self._space, block, known.matches)):
            logger.warning("Matches in %s differ from the pixels, and are not used.", self.folder)
            return self._unknown(block)
        return known

    def _unknown(self, block: Queries) -> Known:
        return Known(Matches.empty(len(block), self._space.k), np.ones(len(block), bool))

    def _fill(self, known: Known, block: Queries, group: np.ndarray, rows: pa.Table | None) -> None:
        if rows is None:
            known.stale[group] = False
            return
        column = {name: rows[name].to_numpy().reshape(len(group), -1) for name in _COLUMNS}
        each = column["rank"].shape[1]
        asked = (block.rows[group, None], block.cols[group, None], np.arange(each))
        if any((column[name] != value).any() for name, value in zip(_COLUMNS, asked, strict=False)):
            raise self._damaged(f"the rows of {MATCHES_FILE} are not in their first order")
        whole = (column["image_id"] >= 0).all(axis=1)
        if whole.any():
            places = to_place(*(column[name][whole] for name in ("image_id", "row", "col")))
            known.matches.places[group[whole], :each] = places
            known.matches.distances[group[whole], :each] = column["distance"][whole]
            known.stale[group[whole]] = False

    @cached_property
    def _group_starts(self) -> np.ndarray:
        groups = range(self._layout.num_row_groups)
        return np.cumsum([0, *(self._layout.row_group(group).num_rows for group in groups)])

    def _read(self, first: int, count: int) -> pa.Table | None:
        if not count:
            return None
        low, high = np.searchsorted(self._group_starts, [first, first + count - 1], "right") - 1
        rows = pa.concat_tables(map(self._row_group, range(low, high + 1)))
        return rows.slice(first - self._group_starts[low], count)

    def _read_row_group(self, group: int) -> pa.Table:
        """With each `image_id` replaced by the image's present number, or -1 if it is gone."""
        try:
            with (self.folder / MATCHES_FILE).open() as stream:
                file = pq.ParquetFile(stream, metadata=self._layout, read_dictionary=["image_id"])
                rows = file.read_row_group(group, _COLUMNS)
            ids = rows["image_id"].combine_chunks()
        except (OSError, KeyError, pa.ArrowException) as error:
            raise self._damaged(error) from None
        numbers = pc.index_in(ids.dictionary, self._space.selection.catalog["image_id"])
        numbered = numbers.fill_null(-1).take(ids.indices)
        return rows.drop_columns("image_id").append_column("image_id", numbered)

    def _damaged(self, cause: object) -> InputError:
        return InputError(f"the result in {self.folder} was altered ({cause}): drop --since")


def _require_same_settings(run: Mapping[str, Any], options: SearchOptions) -> None:
    if not options.is_exact:
        raise NotReusable("only an exact search can build on an earlier one")
    if RECORD not in run:
        raise NotReusable("that result is not exact")
    before, now = run[RECORD]["settings"], settings_identity(options)
    if before[VERSION] != now[VERSION]:
        raise NotReusable(f"that result is from patchspark {before[VERSION]}")
    changes = [
        f"{flag_of(field)} was {before[field.name]} and is {now[field.name]}"
        for field in fields(options)
        if field.name not in _WITHOUT_EFFECT and before.get(field.name) != now.get(field.name)
    ]
    if changes:
        raise NotReusable(f"the settings changed: {', '.join(changes)}")
    if before[FEATURE_CODE] != now[FEATURE_CODE]:
        raise NotReusable(f"the code of the feature {now['feature']} changed")


def _row_ranges(queries: Sequence[Mapping[str, Any]]) -> tuple[dict[str, tuple[int, int]], int]:
    """The first row and the number of rows of each query image, and the number of all rows."""
    ranges, first = {}, 0
    for query in queries:
        ranges[query["identity"]] = first, query["matches"]
        first += query["matches"]
    return ranges, first
