"""Traces one block of queries: a scan for candidates, then a pass over just their sources."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from patchspark.core.audit.candidates import Candidate, candidates_of
from patchspark.core.audit.pairing import find_pairs
from patchspark.core.audit.photo import Photo
from patchspark.core.audit.queries import Block, Query, blocks_of
from patchspark.core.audit.regions import Region, grown_region
from patchspark.corpus.reader import ImageRecord
from patchspark.corpus.selection import Selection
from patchspark.engines.base import Engine
from patchspark.options.audit import MOST_MATCHES, AuditOptions
from patchspark.scan.fold import map_corpus

_MOST_SLOTS = 16_000_000
"""The most matches, over all its spots, to which one query's search is widened."""
_SAME_REGION = 0.5
"""Of two regions from one source that share this much of the smaller, the stronger is kept."""


def trace(
    engine: Engine, selection: Selection, block: Block, options: AuditOptions, label: str
) -> list[Region]:
    """The block's regions. A query whose sources may have crowded each other out goes again."""
    regions = _trace_once(engine, selection, block, options, label)
    by_query = defaultdict(list)
    for region in regions:
        by_query[region.query].append(region)
    wider = replace(options, k=min(4 * options.k, MOST_MATCHES))
    counts = np.bincount(block.owners, minlength=len(block.queries))
    again = [
        query
        for query, spots in zip(block.queries, counts, strict=True)
        if options.k < wider.k <= _MOST_SLOTS / max(spots, 1)
        and _crowded(by_query[query.number], options.k)
    ]
    repeated = {query.number for query in again}
    regions = [region for region in regions if region.query not in repeated]
    for part in blocks_of(again, wider.k):
        regions += trace(engine, selection, part, wider, "more copies")
    return regions


def _crowded(regions: list[Region], k: int) -> bool:
    """Whether some region has as many sources as a spot has matches."""
    return any(sum(one.overlap(other) >= _SAME_REGION for other in regions) >= k for one in regions)


def _trace_once(
    engine: Engine, selection: Selection, block: Block, options: AuditOptions, label: str
) -> list[Region]:
    ids = selection.catalog["image_id"]
    twins = [pc.index(ids, query.image_id or "").as_py() for query in block.queries]
    regions = [_whole(q, twin) for q, twin in zip(block.queries, twins, strict=True) if twin >= 0]
    if not len(block.spots):
        return regions
    pairs = find_pairs(engine, selection, block.spots, options, f"Searching for {label}")
    by_source = defaultdict(list)
    for candidate in candidates_of(block.spots, block.owners, pairs):
        if candidate.source != twins[candidate.query]:
            by_source[candidate.source].append(candidate)
    checker, sources = _Checker(block.queries, by_source, options.min_score), list(by_source)
    checked = map_corpus(engine, checker, selection, "Checking", numbers=np.array(sources, int))
    return regions + [region for source in sources for region in checked[source]]


def _whole(query: Query, twin: int) -> Region:
    """The same bytes need no search, and are found even if the image is flat."""
    box = np.array([(0, 0), query.photo.luma.size[::-1]], float)
    return Region(query.number, twin, box, box, scale=1.0, flipped=False, score=1.0, identical=True)


@dataclass(frozen=True)
class _Checker:
    queries: list[Query]
    candidates: dict[int, list[Candidate]]
    min_score: float

    def __call__(self, image: ImageRecord) -> list[Region]:
        source = Photo.of(image.pixels())
        found: dict[int, list[Region]] = defaultdict(list)
        for candidate in self.candidates[image.number]:
            query, known = self.queries[candidate.query], found[candidate.query]
            if any(region.explains(candidate) for region in known):
                continue
            region = grown_region(candidate, query.photo, source)
            if region and region.score >= self.min_score:
                known.append(replace(region, query=query.number))
        return [region for regions in found.values() for region in _distinct(regions)]


def _distinct(regions: list[Region]) -> list[Region]:
    """A repeating or symmetric texture also matches itself, shifted or mirrored."""
    kept: list[Region] = []
    for region in sorted(regions, key=lambda region: -region.score):
        if all(region.overlap(other) < _SAME_REGION for other in kept):
            kept.append(region)
    return kept
