"""Takes the queries a block at a time: describes them, then folds the corpus past them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.core.audit.candidates import Matcher, query_keypoints
from patchspark.core.audit.clones import clones_of
from patchspark.core.audit.earlier import Earlier
from patchspark.core.audit.fold import AuditFold
from patchspark.core.audit.queries import Query, View
from patchspark.core.audit.regions import Region, strongest_first
from patchspark.core.keypoints.describe import Keypoints
from patchspark.core.keypoints.evidence import evidence
from patchspark.core.keypoints.geometry import corners
from patchspark.corpus.columns import text_column
from patchspark.corpus.selection import Selection
from patchspark.options.audit import AuditOptions
from patchspark.progress import Advance, track
from patchspark.scan.runner import Runner

_BLOCK_PIXELS = 250_000_000
"""A block of queries ends at this many pixels. Each worker process holds one."""
_PARTS_PER_WORKER = 4
_LEAST_SIDE, _LEAST_KEYPOINTS, _LEAST_EVIDENCE = 20, 3, 18.0
"""A query with less would not be found even as an exact copy."""

Block = list[tuple[Query, list[View]]]


@dataclass
class Traced:
    queries: dict[int, Query] = field(default_factory=dict)
    """Those that could be read, by number."""
    regions: list[Region] = field(default_factory=list)
    untextured: list[int] = field(default_factory=list)


class _Described(NamedTuple):
    keypoints: Keypoints
    is_traceable: bool
    clones: list[Region]


def trace(
    runner: Runner,
    queries: Iterable[tuple[Query, list[View]]],
    selection: Selection | None,
    options: AuditOptions,
    earlier: Earlier | None,
) -> Traced:
    """Every region, strongest first. Without a selection there are only clones."""
    traced, rounds = Traced(), _RoundRobin(selection)

    def kind_of(query: Query, views: list[View]) -> str:
        if earlier:
            return "known" if earlier.knows(query) else "new"
        return "mutual" if not views[0].asks and rounds.admits(query) else "new"

    for kind, block in blocks_of(queries, kind_of):
        asked = [query for query, _ in block]
        fold = prepared(runner, block, options, traced)
        if selection:
            label = f"Tracing {len(asked):,} of the queries" if traced.queries else "Tracing"
            scan = partial(runner.fold, fold, selection, label)
            if kind == "mutual":
                traced.regions += rounds.play(asked, scan)
            elif kind == "known" and earlier:
                traced.regions += scan(numbers=earlier.new_images) + earlier.regions_of(asked)
            else:
                traced.regions += scan()
            traced.regions += _identical(asked, selection)
            del scan
        traced.queries |= {query.number: query for query in asked}
        block.clear()
        del fold  # Before the next block is read.
    traced.regions = strongest_first(traced.regions)
    found = {r.query for r in traced.regions if not (r.identical or r.common)}
    traced.untextured = sorted(set(traced.untextured) - found)
    return traced


def blocks_of(
    queries: Iterable[tuple[Query, list[View]]],
    kind_of: Callable[[Query, list[View]], str] = lambda query, views: "new",
) -> Iterator[tuple[str, Block]]:
    """Blocks of queries, each of one kind."""
    waiting: dict[str, Block] = defaultdict(list)
    pixels: Counter[str] = Counter()
    for query, views in queries:
        waiting[kind := kind_of(query, views)].append((query, views))
        pixels[kind] += sum(view.photo.luma.luma.size for view in views)
        if pixels[kind] >= _BLOCK_PIXELS:
            del pixels[kind]
            yield kind, waiting.pop(kind)
    yield from waiting.items()


class _RoundRobin:
    """A corpus against itself: two images of different blocks are compared once, not twice."""

    def __init__(self, selection: Selection | None) -> None:
        self._selection = selection
        self._numbers: dict[int, int] = {}
        """Each admitted query's number in the selection."""
        self._played: list[int] = []
        self._by_source: dict[int, list[Region]] = defaultdict(list)

    @cached_property
    def _unclaimed(self) -> dict[str | None, int]:
        ids = self._selection.catalog["image_id"].to_pylist() if self._selection else []
        return {image_id: number for number, image_id in enumerate(ids)}

    def admits(self, query: Query) -> bool:
        """Whether the query is a searched image, and the first with its bytes."""
        if query.is_in_corpus and query.image_id in self._unclaimed:
            self._numbers[query.number] = self._unclaimed.pop(query.image_id)
        return query.number in self._numbers

    def play(self, queries: list[Query], scan: Callable[..., list[Region]]) -> list[Region]:
        """A block's regions: those that earlier blocks found in it, and those that `scan` finds."""
        assert self._selection
        known = [
            region.reversed(query.number, self._numbers[region.query])
            for query in queries
            for region in self._by_source[self._numbers[query.number]]
        ]
        found = scan(numbers=np.delete(np.arange(len(self._selection)), self._played))
        for region in found:
            self._by_source[region.source].append(region)
        self._played += [self._numbers[query.number] for query in queries]
        return known + found


def prepared(runner: Runner, block: Block, options: AuditOptions, traced: Traced) -> AuditFold:
    """The block's fold. Its clones, and its queries that cannot be traced, go into `traced`."""
    views = [view for _, own in block for view in own]
    size = -(-len(views) // (runner.engine.workers * _PARTS_PER_WORKER))
    parts = [views[start : start + size] for start in range(0, len(views), size)]
    with track("Describing the queries", len(views), "images") as advance:
        results = runner.engine.map(partial(_describe, options), parts, advance)
    described = [one for part in results for one in part]
    traceable = {view.query for view, one in zip(views, described, strict=True) if one.is_traceable}
    traced.untextured += [query.number for query, _ in block if query.number not in traceable]
    traced.regions += [clone for one in described for clone in one.clones]
    keypoints = [one.keypoints for one in described]
    del results, described
    return AuditFold([query for query, _ in block], views, Matcher(keypoints), options)


def _describe(options: AuditOptions, views: list[View], advance: Advance) -> list[_Described]:
    described = []
    for view in views:
        luma = view.photo.luma.luma
        keypoints = query_keypoints(luma)
        is_traceable = min(luma.shape) >= _LEAST_SIDE and len(keypoints) >= _LEAST_KEYPOINTS
        if is_traceable and len(keypoints) < 100:
            levels = luma.astype(np.float32)
            is_traceable = evidence(levels, levels) >= _LEAST_EVIDENCE
        clones = clones_of(view, keypoints, options) if options.clones and view.is_first else []
        described.append(_Described(keypoints, is_traceable, clones))
        advance(1)
    return described


def _identical(queries: list[Query], selection: Selection) -> list[Region]:
    """The same bytes need no search, and are found even if the image is flat."""
    ids = text_column([("" if query.is_in_corpus else query.image_id) or "" for query in queries])
    twins = pc.index_in(ids, selection.catalog["image_id"].cast(pa.string())).to_pylist()
    return [
        Region(query.number, twin, corners(query.box), corners(query.box), identical=True)
        for query, twin in zip(queries, twins, strict=True)
        if twin is not None
    ]
