"""Pairs pictures by their keypoints, in a shuffle of three steps.

Keypoints go to shards by their steadiest signs. Each shard matches its own, and sends the matches
to the picture that asked. There they vote, and transforms are fitted for the best partners.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from patchspark.core.dedup.candidates import CANDIDATE, MOST_CANDIDATES, places_in_runs
from patchspark.core.dedup.descriptions import KEYPOINT, MOST_KEYPOINTS
from patchspark.core.dedup.kernels.votes import consistent
from patchspark.core.keypoints.geometry import fit
from patchspark.core.keypoints.index import Index, sign_keys
from patchspark.engines.base import Engine

_SHARD = 1 << 19
"""The most keypoints in an average shard. It may not depend on the engine, as the result does."""
_NEAREST, _FARTHEST = 5, 0.3
_LEAST_VOTES = 4
_TOLERANCE = 0.012
"""Of a keypoint's place, as a share of the longer side."""

_MEMBER = np.dtype([("owner", np.int32), ("probes", bool), ("stored", bool), ("point", KEYPOINT)])
_MATCH = np.dtype([("first", np.int32), ("second", np.int32), ("poses", "<f2", (2, 4))])


def keypoint_candidates(
    engine: Engine,
    described: Iterable[pa.Table],
    shapes: np.ndarray,
    probes: np.ndarray,
    stored: np.ndarray,
) -> np.ndarray:
    """For each picture numbered in `probes`, those in `stored` that share keypoints with it."""
    roles = np.zeros((len(shapes), 2), bool)
    roles[probes, 0] = roles[stored, 1] = True
    join = _Join((int(roles.any(axis=1).sum()) * MOST_KEYPOINTS // _SHARD).bit_length())
    parts = (_members(table, roles) for table in described)
    found = engine.shuffle(parts, [join.scatter, join.match, _vote], 1 << join.bits)
    candidates = np.concatenate([np.empty(0, CANDIDATE), *found])
    first, second = (shapes[candidates[side]].max(axis=1) for side in ("first", "second"))
    candidates["matrix"] *= second[:, None, None]
    candidates["matrix"][..., :2] /= first[:, None, None]
    return candidates


def _members(table: pa.Table, roles: np.ndarray) -> np.ndarray:
    stored = table["keypoints"].to_pylist()
    counts = [len(keypoints) // KEYPOINT.itemsize for keypoints in stored]
    members = np.empty(sum(counts), _MEMBER)
    members["owner"] = np.repeat(table["number"].to_pylist(), counts)
    members["point"] = np.frombuffer(b"".join(stored), KEYPOINT)
    members["probes"], members["stored"] = roles[members["owner"]].T
    return _taken(members, np.flatnonzero(members["probes"] | members["stored"]))


@dataclass(frozen=True)
class _Join:
    bits: int
    """How many signs name a shard."""

    def scatter(self, parts: list[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        (members,) = parts
        keys = sign_keys(members["point"]["vector"]).astype(np.int64)
        return _split(members, keys >> (32 - self.bits))

    def match(self, parts: list[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        members = np.concatenate(parts)
        members = _taken(members, np.argsort(members["owner"], kind="stable"))
        probes, stored = (
            _taken(members, members[role].nonzero()[0]) for role in ("probes", "stored")
        )
        index = Index(stored["point"]["vector"], self.bits)
        rows, distances = index.nearest(probes["point"]["vector"], _NEAREST)
        near = distances < _FARTHEST
        own, other = near.nonzero()[0], rows[near]
        apart = probes["owner"][own] != stored["owner"][other]
        asking, found = _taken(probes, own[apart]), _taken(stored, other[apart])
        matches = np.empty(len(asking), _MATCH)
        matches["first"], matches["second"] = asking["owner"], found["owner"]
        matches["poses"] = np.stack([asking["point"]["pose"], found["point"]["pose"]], axis=1)
        return _split(matches, matches["first"] % (1 << self.bits))


def _vote(parts: list[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """Candidates whose matrices are in shares of each picture's longer side."""
    matches = np.concatenate(parts)
    pairs = matches["first"].astype(np.int64) << 32 | matches["second"]
    _, numbers, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(counts[numbers] >= _LEAST_VOTES)
    # The parts arrive in any order, so the poses settle that of a pair's matches.
    bits = np.ascontiguousarray(matches["poses"][rows]).view("<u8")[..., 0]
    rows = rows[np.lexsort((*bits.T, pairs[rows]))]
    pairs, poses = pairs[rows], matches["poses"][rows].astype(np.float64)
    starts = np.r_[np.unique(pairs, return_index=True)[1], len(pairs)]
    chosen = consistent(poses[:, 0], poses[:, 1], starts)
    poses = poses[chosen]
    pairs, starts, votes = np.unique(pairs[chosen], return_index=True, return_counts=True)
    order = np.lexsort((-votes, pairs >> 32))
    order = order[(places_in_runs(pairs[order] >> 32) < MOST_CANDIDATES)]
    candidates = []
    for pair in order[votes[order] >= _LEAST_VOTES].tolist():
        first, second = poses[starts[pair] : starts[pair] + votes[pair]].swapaxes(0, 1)
        flipped = bool(first[0, 2] * second[0, 2] < 0)
        fitted = fit(first[:, :2], second[:, :2], _TOLERANCE, flipped=flipped, squash=True)
        if fitted and (promise := _places(first[fitted.inliers])) >= _LEAST_VOTES:
            candidates.append((*divmod(pairs[pair], 1 << 32), promise, fitted.matrix))
    yield 0, np.array(candidates, CANDIDATE)


def _places(poses: np.ndarray) -> int:
    """Keypoints that crowd in one spot, as in a stamp, count as one."""
    return len({(down, across) for down, across in (poses[:, :2] // 0.06).tolist()})


def _split(records: np.ndarray, keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(_taken(records, order), starts)[1:], strict=False)


def _taken(records: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`records[rows]`, which would copy field by field."""
    return records.view(f"V{records.itemsize}").take(rows).view(records.dtype)
