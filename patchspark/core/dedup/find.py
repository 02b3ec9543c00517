"""The whole search: from descriptions to candidates, to links, to groups."""

from functools import partial

import numpy as np
import pyarrow.compute as pc

from patchspark.core.dedup.candidates import best_of_each
from patchspark.core.dedup.groups import Group, settle
from patchspark.core.dedup.join import keypoint_candidates
from patchspark.core.dedup.keeper import covers, edits, leaks
from patchspark.core.dedup.links import Links
from patchspark.core.dedup.outlines import outline_candidates
from patchspark.core.dedup.pictures import Pictures
from patchspark.core.dedup.store import Descriptions
from patchspark.core.dedup.verdict import Likeness
from patchspark.engines.base import Engine
from patchspark.progress import track

SAME_BYTES = "same bytes"
_CROWD, _DELEGATES, _MOST_JOINS = 12, 3, 4


def find_copies(
    engine: Engine, pictures: Pictures, descriptions: Descriptions, min_cover: float
) -> tuple[list[Group], int]:
    """The groups of copies in one collection, and how many candidates were checked."""
    links = Links(pictures, partial(_either_covers, min_cover))
    active = np.ones(len(pictures), bool)
    for _ in range(_MOST_JOINS):
        numbers = np.flatnonzero(active)
        links.check(engine, _candidates(engine, pictures, descriptions, numbers, numbers))
        # The many copies of one picture split the votes of those that are still to be linked with
        # them. So the join is run again, with a few of each crowd standing for the rest.
        sets = (np.array(component) for component in links.components())
        crowds = [crowd for members in sets if len(crowd := members[active[members]]) > _CROWD]
        if not crowds:
            break
        for crowd in crowds:
            by_size = crowd[np.argsort(-pictures.shapes[crowd].prod(axis=1), kind="stable")]
            active[np.setdiff1d(by_size[_DELEGATES:], crowd[:_DELEGATES])] = False
    return settle(engine, links, min_cover), links.checks


def find_leaks(
    engine: Engine, pictures: Pictures, descriptions: Descriptions
) -> tuple[list[Group], int]:
    """The corpus's pictures that have a copy in another collection, grouped by that copy."""
    count, ids = len(pictures.corpus), pictures.catalog["image_id"]
    twins = pc.index_in(ids[:count], ids[count:].combine_chunks()).to_pylist()
    found = {n: (count + twin, SAME_BYTES) for n, twin in enumerate(twins) if twin is not None}
    probes, others = np.setdiff1d(np.arange(count), list(found)), np.arange(count, len(pictures))
    links = Links(pictures, leaks)
    links.check(engine, _candidates(engine, pictures, descriptions, probes, others), one_each=True)
    for (number, other), likeness in links.found.items():
        found.setdefault(number, (other, edits(likeness.reversed())))
    groups: dict[int, Group] = {}
    for number, (other, reason) in sorted(found.items()):
        group = groups.setdefault(other, Group(other, "in the other collection", {}))
        group.copies[number] = reason
    return list(groups.values()), links.checks


def _either_covers(min_cover: float, likeness: Likeness) -> bool:
    return covers(likeness, min_cover) or covers(likeness.reversed(), min_cover)


def _candidates(
    engine: Engine,
    pictures: Pictures,
    descriptions: Descriptions,
    probes: np.ndarray,
    stored: np.ndarray,
) -> np.ndarray:
    asked = pictures.shapes, probes, stored
    with track("Pairing", 2, "joins") as advance:
        by_outline = outline_candidates(engine, descriptions.outlines, *asked)
        advance(1)
        by_keypoints = keypoint_candidates(engine, descriptions.tables(), *asked)
        advance(1)
    return best_of_each(np.concatenate([by_outline, by_keypoints]))
