"""Compares the colours of two aligned pictures."""

import numpy as np

from patchspark.core.dedup.difference import Difference

_VIVID = 18
"""Below this chroma, a change of white balance may give any hue."""


def compare_colours(difference: Difference) -> tuple[bool, list[bool]]:
    """Whether something has another hue, and whether each has lost its colour or is tinted."""
    stride = max(round(difference.inside.size**0.5 / 80), 1)
    usable = difference.alike[::stride, ::stride]
    if not usable.any():
        return False, [False, False]
    planes = difference.planes[..., ::stride, ::stride][..., usable]
    chromas = planes[:, 1] + 1j * planes[:, 2]
    is_changed = np.abs(chromas[0] - chromas[1]).mean() > 0.4 * np.abs(chromas).mean(axis=1).max()
    grey = [bool(is_changed) and _is_monochrome(chroma) for chroma in chromas]
    if any(grey):
        return False, grey
    vivid = np.abs(chromas).min(axis=0) > _VIVID
    turned = np.abs(np.angle(chromas[0] * chromas[1].conj())) > np.radians(55)
    return bool((vivid & turned).sum() > 0.004 * usable.sum() + 0.03 * vivid.sum()), grey


def _is_monochrome(chroma: np.ndarray) -> bool:
    strength = np.abs(chroma)
    if (strength > 6).mean() < 0.002:
        return True
    tint = chroma.mean()
    aside = np.abs((chroma * tint.conjugate()).imag) / max(abs(tint), 1e-6)
    even = strength.max() < 50 and (strength > 4).mean() > 0.75
    return bool(even and np.percentile(aside, 99) < 5)
