"""The pass over the corpus: each image is matched to a block of queries, and checked at once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from patchspark.core.audit.candidates import Matcher, source_keypoints
from patchspark.core.audit.checking import distinct, regions_of
from patchspark.core.audit.photo import Photo, visible
from patchspark.core.audit.queries import Query, View
from patchspark.core.audit.regions import SAME_REGION, Region, from_array, overlap, to_array
from patchspark.corpus.reader import ImageRecord
from patchspark.imaging.decode import read_picture
from patchspark.options.audit import MOST_MATCHES, AuditOptions
from patchspark.scan.fold import Fold

TRACING = 2
"""It changes whenever the same images may give other regions, so that old work is not reused."""


class AuditFold(Fold[list[Region]]):
    """What it finds in one image does not depend on the rest of the corpus."""

    def __init__(
        self,
        queries: Sequence[Query],
        views: Sequence[View],
        matcher: Matcher,
        options: AuditOptions,
    ) -> None:
        self._views, self._matcher, self._options = views, matcher, options
        self._asked = [(query.number, query.digest) for query in queries]
        ids = {query.number: query.image_id for query in queries}
        self._twins: dict[str | None, list[int]] = defaultdict(list)
        for owner, view in enumerate(views):
            self._twins[ids[view.query]].append(owner)

    def empty(self) -> list[Region]:
        return []

    def add(self, regions: list[Region], image: ImageRecord) -> list[Region]:
        source = Photo.of(visible(read_picture(image.content)))
        keypoints = source_keypoints(source.luma.luma, self._options.max_side)
        settled, k = list(self._twins.get(image.image_id, ())), self._options.k
        found: list[Region] = []
        while True:
            by_owner = defaultdict(list)
            for candidate in self._matcher.candidates(keypoints, k, without=settled):
                by_owner[candidate.owner].append(candidate)
            for owner, candidates in by_owner.items():
                view, least = self._views[owner], self._options.min_score
                checked = regions_of(candidates, view, source, image.number, least)
                found += checked
                settled += [owner] if checked else []
            found = distinct(found)
            if k >= MOST_MATCHES or not _crowded(found, k):
                regions += found
                return regions
            k = min(4 * k, MOST_MATCHES)

    @staticmethod
    def merge(first: list[Region], second: list[Region]) -> list[Region]:
        first += second
        return first

    def identity(self) -> Sequence[Any]:
        return ["audit", TRACING, self._options.record(), self._asked]

    def to_arrays(self, total: list[Region]) -> Mapping[str, Any]:
        return {"regions": to_array(total)}

    def from_arrays(self, arrays: Mapping[str, np.ndarray]) -> list[Region]:
        return from_array(arrays["regions"])


def _crowded(regions: list[Region], k: int) -> bool:
    """Whether so many queries show one part of the source that they may have hidden others."""
    outlines = [region.source_outline for region in regions if not region.common]
    return any(
        sum(overlap(one, other) >= SAME_REGION for other in outlines) > k / 2 for one in outlines
    )
