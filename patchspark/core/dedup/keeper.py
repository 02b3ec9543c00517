"""Which of two copies to keep, and why. In each function the first picture is the one kept."""

import re

from patchspark.core.dedup.verdict import Likeness
from patchspark.core.keypoints.geometry import pose

_LEAST_DETAIL = 0.4
"""A picture with a smaller share of another's resolution cannot stand in for it."""
_LEAST_IN_CLOSE_UP = 0.5
"""The same for a crop, which is often made to show more detail."""
_GRAPHIC_LOSS = 0.0003
_ORIGINAL = re.compile(r"(?<![a-z])orig(inal)?(?![a-z])", re.IGNORECASE)


def covers(likeness: Likeness, min_cover: float) -> bool:
    """Whether the second picture could be deleted with no loss, since the first remains."""
    keeper, copy = likeness.first, likeness.second
    if keeper.collage or copy.collage or copy.has_more_frames or keeper.detail < _LEAST_DETAIL:
        return False
    if likeness.retouched or keeper.blurred or keeper.exposure.is_other_than(copy.exposure):
        return False
    if keeper.more > 0.1 and keeper.detail < _LEAST_IN_CLOSE_UP**2 * copy.detail:
        return False
    # A colour that a palette lacks looks like a stamp on the picture that still has it.
    if (keeper.marked or (keeper.banded and copy.marked)) and copy.detail >= _LEAST_DETAIL:
        return False
    # Two captions on one photo make two pictures, unless the bare photo is there to keep.
    if all(side.marked or side.lettered for side in (keeper, copy)):
        return False
    return copy.more <= (_GRAPHIC_LOSS if likeness.graphic else 1 - min_cover)


def leaks(likeness: Likeness) -> bool:
    """Whether they share most of either's scene, whichever is the fuller."""
    sides = likeness.first, likeness.second
    if likeness.graphic and min(side.more for side in sides) > _GRAPHIC_LOSS:
        return False  # Two screens of one app may agree in all but the parts that do not overlap.
    return any((side.shared if side.collage else 1 - side.more) > 0.5 for side in sides)


def advantage(likeness: Likeness, min_cover: float) -> str | None:
    """Why the first picture is the better one to keep, or None if it is not."""
    if not covers(likeness, min_cover):
        return None
    is_only_choice = not covers(likeness.reversed(), min_cover)
    leads, lags = _merits(likeness), _merits(likeness.reversed())
    for (merit, lead), (_, lag) in zip(leads, lags, strict=True):
        if lead and not lag:
            return merit
        if lag and not lead and not is_only_choice:
            return None
    return "most complete" if is_only_choice else None


def _merits(likeness: Likeness) -> list[tuple[str, bool]]:
    """The weightiest first, each with whether the first picture has it over the second."""
    own, other = likeness.first, likeness.second
    is_squashed, (_, angle, flipped) = own.detail * other.detail < 0.9, pose(likeness.matrix)
    # Pixels cannot say which of two was mirrored, turned or toned, but `cat-flipped` can.
    is_reversible = flipped or abs(angle) > 45 or likeness.toned
    is_named = _is_named_as_original(own.stem, other.stem)
    return [
        ("most complete", own.more > other.more + 0.015 and own.detail > 0.6),
        ("no stamp or caption", other.marked),
        ("no frame", other.framed),
        ("sharpest", other.blurred),
        ("highest resolution", own.detail > 1.7),
        ("in colour", other.grey),
        ("more colours", other.banded),
        ("not squashed", is_squashed and other.square),
        ("highest resolution", own.detail > 1.05),
        ("has the camera's date", bool(own.exposure.date)),
        ("named as the original", is_named and is_reversible),
        ("least compressed", other.blockiness > 1.12 * own.blockiness),
        ("named as the original", is_named),
        ("largest file", own.bytes_per_pixel > other.bytes_per_pixel),
    ]


def _is_named_as_original(own: str, other: str) -> bool:
    """`cat` is, beside `cat-flipped`, but not beside `cat_original`; nor is `1` beside `12`."""
    says, other_says = (bool(_ORIGINAL.search(stem)) for stem in (own, other))
    if says != other_says:
        return says
    return other.startswith(own) and not other[len(own) :][:1].isdigit()


def edits(likeness: Likeness) -> str:
    """How the second picture differs from the first, in words."""
    keeper, copy = likeness.first, likeness.second
    scale, angle, flipped = pose(likeness.matrix)
    found = [
        (keeper.more > 0.015, f"cropped to {1 - keeper.more:.0%}"),
        (copy.more > 0.015, "shows more at the edges"),
        (copy.collage, "in a collage"),
        (keeper.collage, "part of a collage"),
        (abs(scale - 1) > 0.03, f"scaled to {scale:.0%}"),
        (keeper.detail * copy.detail < 0.93, "squashed"),
        (flipped, "mirrored"),
        (abs(angle) > 0.7, f"turned {angle:.0f}°"),
        (copy.framed, "framed"),
        (copy.marked, "stamped or captioned"),
        (keeper.framed, "without the frame"),
        (keeper.marked, "without the stamp"),
        (copy.grey and not keeper.grey, "grey"),
        (copy.banded, "fewer colours"),
        (copy.blurred, "blurred"),
        (keeper.blurred, "sharper"),
        (likeness.toned, "other tones"),
        (likeness.retouched, "retouched"),
    ]
    return ", ".join(words for applies, words in found if applies) or "saved again"
