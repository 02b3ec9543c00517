"""Regions that are repeated inside one image."""

from patchspark.core.audit.candidates import Matcher, source_keypoints
from patchspark.core.audit.checking import distinct, regions_of
from patchspark.core.audit.queries import View
from patchspark.core.audit.regions import OWN_IMAGE, SAME_REGION, Region, overlap
from patchspark.core.keypoints.describe import Keypoints
from patchspark.options.audit import AuditOptions

_APART = 10
"""The least distance between a keypoint and its clone, in pixels of its level."""


def clones_of(view: View, keypoints: Keypoints, options: AuditOptions) -> list[Region]:
    """Each repeat once. Which of its two places is the original cannot be told."""
    own = source_keypoints(view.photo.luma.luma)
    candidates = Matcher([keypoints]).candidates(own, options.k, apart=_APART)
    clones: list[Region] = []
    for region in distinct(regions_of(candidates, view, view.photo, OWN_IMAGE, options.min_score)):
        # Windows, waves and leaves repeat by nature, so a clone needs more evidence.
        region = region._replace(score=region.score / (3 - 2 * region.score))
        if region.score >= options.min_score and not any(
            overlap(region.outline, other.source_outline) >= SAME_REGION
            and overlap(region.source_outline, other.outline) >= SAME_REGION
            for other in clones
        ):
            clones.append(region)
    return clones
