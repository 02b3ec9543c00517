"""Turns the candidates of one query and one source into scored regions."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from patchspark.core.audit.candidates import CERTAIN, Candidate
from patchspark.core.audit.common import SIDE, is_common
from patchspark.core.audit.drawings import is_filled, is_passage, is_small, is_whole_copy
from patchspark.core.audit.growth import Patch, grown, seeded, spread
from patchspark.core.audit.photo import Photo
from patchspark.core.audit.queries import View
from patchspark.core.audit.regions import OWN_IMAGE, SAME_REGION, Region, overlap
from patchspark.core.audit.things import held_thing
from patchspark.core.keypoints.agreement import Comparison
from patchspark.core.keypoints.evidence import evidence
from patchspark.core.keypoints.geometry import apply, corners, inverse, pose
from patchspark.core.keypoints.overlay import clipped

_MOST_FRUITLESS = 10
"""Two pages of text share hundreds of words. So many checks of one pair may find no copy."""


class _Verdict(NamedTuple):
    patch: Patch
    score: float
    common: bool = False

    def explains(self, candidate: Candidate, view: View) -> bool:
        """Common content explains only its own matches: a copy may lie within its box."""
        overlay, box = self.patch
        # An emblem also matches its own mirror image, in which the name beside it does not.
        if self.common and (view.asks or view.is_on_white):
            linear = overlay.matrix[:, :2]
            if np.abs(candidate.matrix[:, :2] - linear).max() > 0.3 * np.abs(linear).max():
                return False
        point = apply(inverse(candidate.matrix), candidate.centre)
        inner = apply(inverse(overlay.frames[0]), point)
        if not np.array_equal(clipped(inner, box), inner):
            return False
        missed = np.abs(apply(overlay.matrix, point) - candidate.centre).max()
        return not self.common or missed < 3 * candidate.size


def regions_of(
    candidates: Iterable[Candidate], view: View, source: Photo, number: int, min_score: float
) -> list[Region]:
    """From the candidates of one view, strongest first. `number` is the source's."""
    verdicts: list[_Verdict] = []
    regions: list[Region] = []
    fruitless = 0
    for candidate in candidates:
        if fruitless == _MOST_FRUITLESS:
            break
        if any(verdict.explains(candidate, view) for verdict in verdicts):
            continue
        if not (seed := seeded(candidate, view.photo.luma, source.luma)):
            continue
        verdict = _verdict(seed, candidate.support >= CERTAIN / 2, view, source)
        region = _region(verdict, view, number) if verdict and verdict.score >= min_score else None
        # In one image, a region that mostly covers its own source is a symmetry or a pattern.
        if region and number == OWN_IMAGE and overlap(*region[2:4]) >= SAME_REGION:
            region = None
        if verdict and region:
            verdicts.append(verdict)
            regions.append(region)
        fruitless += not region or region.common
    return regions


def distinct(regions: Iterable[Region]) -> list[Region]:
    """Of one source. A repeating or symmetric texture also matches itself, shifted or mirrored."""
    kept: dict[int, list[Region]] = {}
    for region in sorted(regions, key=lambda region: (region.common, -region.score)):
        others = kept.setdefault(region.query, [])
        if all(overlap(region.outline, other.outline) < SAME_REGION for other in others):
            others.append(region)
    return [region for others in kept.values() for region in others]


def _verdict(seed: Patch, is_likely: bool, view: View, source: Photo) -> _Verdict | None:
    patch, verdict = grown(seed), None
    if patch and (comparison := patch.comparison(SIDE)):
        score = _score(patch, comparison, view.photo, source)
        common = score > 0.2 and is_common(patch, comparison) and not is_passage(patch, comparison)
        verdict = _Verdict(patch, score, common)
    is_firm = verdict is not None and verdict.score >= 0.5
    if verdict and is_firm and not (verdict.common or view.asks):
        return verdict
    if is_firm or is_likely or view.asks:
        return _whole(patch if patch and is_firm else seed, view, source) or verdict
    return verdict


def _whole(start: Patch, view: View, source: Photo) -> _Verdict | None:
    """A finding if the source holds all that the query shows, or the two are one drawing."""
    may_be_held = view.asks or is_small(start.overlay)
    overlay, held = spread(start, whatever_differs=may_be_held), None
    if view.asks or (may_be_held and (view.is_on_white or (overlay and is_filled(overlay)))):
        # Spreading follows the luma, and so may be led astray by the ground behind a thing.
        guesses = [replace(start.overlay, boxes_in_second=False), *filter(None, [overlay])]
        held = held_thing(guesses, source)
    if held:
        overlay = held.overlay
    elif not overlay or not is_whole_copy(overlay):
        return None
    patch = Patch(overlay, clipped(view.box, overlay.overlap))
    if not (comparison := patch.comparison(SIDE)):
        return None
    score = _score(patch, comparison, view.photo, source)
    if held:  # The photo behind a thing is no evidence against it.
        own = held.share**2 * evidence(comparison.first, comparison.first)
        score = max(score, held.share**0.5 * own / (own + 40))
    return _Verdict(patch, score) if score >= 0.5 else None


def _score(patch: Patch, comparison: Comparison, query: Photo, source: Photo) -> float:
    """It rises with the detail that agrees, and falls with the share of texture that does not."""
    found, (overlay, box) = max(evidence(comparison.first, comparison.second), 0), patch
    needed = _needed_evidence(
        query.chroma(overlay.frames[0], box), source.chroma(overlay.frames[1], box)
    )
    agreeing, disagreeing = float(comparison.agree.sum()), float(comparison.disagree.sum())
    return found / (found + needed) * ((agreeing + 1) / (agreeing + disagreeing + 1)) ** 0.5


def _needed_evidence(chroma: np.ndarray, source_chroma: np.ndarray) -> float:
    """The evidence that scores one half.

    Windows, stripes and rings can look alike by chance, but seldom in the same colours too. Greys
    confirm nothing, and a recoloured copy has to prove itself by its detail alone.
    """
    gain = np.clip(np.vdot(chroma, source_chroma) / (np.square(source_chroma).sum() + 1), 0.5, 1.7)
    mismatch = np.sqrt(np.square(chroma - gain * source_chroma).mean())
    colourfulness = np.sqrt(np.square(chroma).mean())
    needed = np.interp(mismatch, (1.5, 4.5), (8, 27)), np.interp(colourfulness, (0, 4), (18, 8))
    return float(max(needed))


def _region(verdict: _Verdict, view: View, source: int) -> Region:
    overlay, box = verdict.patch
    outline, source_outline = (apply(frame, corners(box)) for frame in overlay.frames)
    placed = pose(inverse(overlay.matrix))
    source_outline += view.origin * (source == OWN_IMAGE)
    ends = view.query, source, outline + view.origin, source_outline
    return Region(*ends, *placed, verdict.score, common=verdict.common)
