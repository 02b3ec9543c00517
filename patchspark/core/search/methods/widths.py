"""Chooses the length of the exact search's codes, from what the last tile cost.

Widths decide the speed and never the result. Longer codes cost more and reject more: smooth photos
need short ones, and noise needs the whole basis.
"""

from dataclasses import dataclass

import numpy as np

from patchspark.core.search.kernels.sweep import Work
from patchspark.jit.system import round_up

# On photos, the pairs that pass a test fall about as these powers of its width.
_LEAD_POWER, _WHOLE_POWER = 3.4, 2.2
_DAMPING = 0.4


@dataclass(frozen=True)
class Widths:
    dimensions: int
    ideal_whole: float
    ideal_lead: float

    @classmethod
    def first(cls, dimensions: int) -> "Widths":
        return cls(dimensions, 16 + dimensions / 3.5, 12 + dimensions / 7).scaled(1, 1)

    @property
    def whole(self) -> int:
        """The slots in a code: whole cache lines."""
        return 32 * max(1, round(self.ideal_whole / 32))

    @property
    def lead(self) -> int:
        """The slots on which every nearby pair is tested."""
        return min(4 * round(self.ideal_lead / 4), self.whole - 2)

    def scaled(self, whole: float, lead: float) -> "Widths":
        ideal_lead = min(max(self.ideal_lead * lead, 8), round_up(self.dimensions + 1, 4))
        ideal_whole = max(self.ideal_whole * whole, ideal_lead, 24)
        longest = round_up(self.dimensions + 2, 32)
        return Widths(self.dimensions, min(ideal_whole, longest), ideal_lead)

    def widened(self) -> "Widths":
        return self.scaled(3, 3)

    def adjusted(self, work: Work, patches: int) -> "Widths":
        """A step toward the least total cost, from rough counts of cycles."""
        leading = work.lead_tests * self.lead / 60
        refining = work.code_tests * (20 + self.whole / 8)
        coding = (patches * 1.7 + work.code_tests / 8) * self.whole
        wasted = (work.distances - work.accepted) * (100 + self.dimensions)
        return self.scaled(
            _step(coding, wasted, _WHOLE_POWER, self.whole / self.ideal_whole),
            _step(leading, refining, _LEAD_POWER, self.lead / self.ideal_lead),
        )


def _step(rising: float, falling: float, power: float, rounding: float) -> float:
    """Part of the factor on a width that minimises `rising * x + falling * x ** -power`."""
    best = rounding * (power * (falling + 1) / (rising + 1)) ** (1 / (power + 1))
    return float(np.clip(best, 0.5, 8)) ** _DAMPING
