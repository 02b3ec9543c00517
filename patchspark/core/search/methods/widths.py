"""Chooses the length of the exact search's codes, from what the last tile cost.

Widths decide the speed and never the result. Longer codes cost more and reject more: small
patches of smooth photos need short ones. Costs are rough counts of cycles.
"""

from dataclasses import dataclass, replace

from patchspark.core.search.kernels.sweep import Work
from patchspark.core.search.methods.basis import LONGEST_CODE, RESIDUALS, basis_length
from patchspark.jit.system import round_up

# On photos, the pairs that pass a test fall about as these powers of its width.
_LEAD_POWER, _WHOLE_POWER = 3.4, 2.2
_DAMPING = 0.4


@dataclass(frozen=True)
class Widths:
    size: int
    channels: int
    ideal_whole: float
    ideal_lead: float

    @classmethod
    def first(cls, size: int, channels: int) -> "Widths":
        dimensions = min(size * size * channels, 400)
        return cls(size, channels, 16 + dimensions / 3.5, 12 + dimensions / 10).scaled(1, 1)

    @property
    def whole(self) -> int:
        """The slots in a code: whole cache lines."""
        return 32 * max(1, round(self.ideal_whole / 32))

    @property
    def lead(self) -> int:
        """The slots on which every nearby pair is tested."""
        return min(4 * round(self.ideal_lead / 4), self.whole - 2)

    @property
    def is_complete(self) -> bool:
        """Whether the code holds the whole basis, so that only ties are measured in vain."""
        return self.whole >= basis_length(self.size, self.channels) + RESIDUALS

    @property
    def distance_cost(self) -> float:
        return 100 + self.size**2 * self.channels

    def scaled(self, whole: float, lead: float) -> "Widths":
        length = min(basis_length(self.size, self.channels), LONGEST_CODE - RESIDUALS)
        ideal_lead = min(max(self.ideal_lead * lead, 8), round_up(length + 2, 4))
        ideal_whole = max(self.ideal_whole * whole, ideal_lead, 24)
        longest = round_up(length + RESIDUALS, 32)
        return replace(self, ideal_whole=min(ideal_whole, longest), ideal_lead=ideal_lead)

    def widened(self) -> "Widths":
        return self.scaled(3, 3)

    def _costs(self, work: Work, patches: int) -> tuple[float, float, float]:
        """Of coding, of the test on the leads, and of the test on whole codes."""
        return (
            (patches * (0.6 + self.size / 16) + work.code_tests / 8) * self.whole,
            work.lead_tests * self.lead / 60,
            work.code_tests * (20 + self.whole / 8),
        )

    def cost(self, work: Work, patches: int) -> float:
        """Of a sweep, less the distances that any method would have measured."""
        wasted = 0 if self.is_complete else work.wasted
        return 50 * patches + sum(self._costs(work, patches)) + wasted * self.distance_cost

    def adjusted(self, work: Work, patches: int) -> "Widths":
        """A step toward the least total cost."""
        coding, leading, refining = self._costs(work, patches)
        wasted = (work.distances - work.accepted) * self.distance_cost
        return self.scaled(
            _step(coding, wasted, _WHOLE_POWER, self.whole / self.ideal_whole),
            _step(leading, refining, _LEAD_POWER, self.lead / self.ideal_lead),
        )


def _step(rising: float, falling: float, power: float, rounding: float) -> float:
    """Part of the factor on a width that minimises `rising * x + falling * x ** -power`."""
    best = rounding * (power * (falling + 1) / (rising + 1)) ** (1 / (power + 1))
    return min(max(best, 0.5), 8) ** _DAMPING
