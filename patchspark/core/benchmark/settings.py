"""The rows of a benchmark: each method, at each degree of approximation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from patchspark.core.search.methods.base import UNLIMITED
from patchspark.options.benchmark import USUAL_EPS, BenchmarkOptions
from patchspark.options.search import SearchOptions

DEFAULT = "default"


@dataclass(frozen=True)
class Setting:
    name: str
    """How it differs from its method's defaults."""
    options: SearchOptions


def settings_of(protocol: BenchmarkOptions, options: SearchOptions, size: int) -> list[Setting]:
    """The first is exact search, which the others are judged by."""
    exact = replace(options, patch_size=size, method="exact", eps=0.0, deadline=None, budget=None)
    swept = (setting for method in protocol.methods for setting in _sweep(protocol, exact, method))
    return list(dict.fromkeys([Setting(DEFAULT, exact), *swept]))


def _sweep(protocol: BenchmarkOptions, exact: SearchOptions, method: str) -> Iterator[Setting]:
    # One width is meant for lsh and several for adaptive-lsh; the other keeps its default.
    suits = exact.widths and (len(exact.widths) == 1) == (method == "lsh")
    base = replace(exact, method=method, widths=exact.widths if suits else None)
    if not base.uses_lsh:
        for eps in sorted(protocol.eps_values or USUAL_EPS[method]):
            if eps or method != "exact":
                yield Setting(f"eps {eps:g}" if eps else DEFAULT, replace(base, eps=eps))
        return
    yield Setting(DEFAULT, base)
    for budget in sorted(protocol.budgets):
        yield Setting(f"budget {budget}", replace(base, budget=budget))
    for seconds in sorted(protocol.deadlines):
        yield Setting(f"deadline {seconds:g} s", replace(base, deadline=seconds, budget=UNLIMITED))
