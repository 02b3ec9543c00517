"""Lengths of time, for people."""

_UNITS = (("days", 86_400), ("hours", 3_600), ("minutes", 60))


def duration(seconds: float) -> str:
    for name, size in _UNITS:
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {name}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
