"""Declares an option once: its default, its help, and the values that it accepts."""

import math
import os
from collections.abc import Callable, Collection
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from patchspark.errors import InputError, naming_keywords


@dataclass(frozen=True)
class Spec:
    """What the command line and the validation know of one option."""

    help: str
    metavar: str | None = None
    flag: str | None = None
    """The flag, where it is not the field's name with dashes."""
    parse: Callable[[str], Any] | None = None
    """Reads one typed value, where the field's own type cannot."""
    choices: Collection[str] | None = None
    minimum: float | None = None
    above: float | None = None
    maximum: float | None = None
    several: bool = False
    """For a tuple field: one flag takes several values, as well as being repeatable."""
    needs_one: bool = False
    """For a tuple field: it may not be empty."""
    advice: str = ""
    """What to do instead, for a value above the maximum."""


def option(default: Any, help: str, **spec: Any) -> Any:
    """A dataclass field that is also a flag. `spec` holds the other fields of `Spec`."""
    return field(default=default, metadata={"spec": Spec(help, **spec)})


def flag_of(declared: Field[Any]) -> str:
    return declared.metadata["spec"].flag or "--" + declared.name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Options:
    """The base of every option group: a value outside its `Spec` is refused at construction."""

    def __init_subclass__(cls) -> None:
        cls.__post_init__ = naming_keywords()(cls.__post_init__)  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if value is None:
                continue
            if isinstance(declared.default, tuple) and isinstance(value, str | Real | os.PathLike):
                value = (value,)
            if hasattr(value, "__len__") and not (isinstance(value, str) or callable(value)):
                value = tuple(os.fspath(v) if isinstance(v, os.PathLike) else v for v in value)
                object.__setattr__(self, declared.name, value)
            if declared.metadata["spec"].needs_one and value == ():
                raise InputError(f"{flag_of(declared)} needs at least one value")
            for item in value if isinstance(value, tuple) else (value,):
                _check(item, declared)

    def record(self) -> dict[str, Any]:
        """The values, for `run.json`. A function is given by its name."""
        values = {declared.name: getattr(self, declared.name) for declared in fields(self)}
        return {
            name: name_of(value) if callable(value) else value for name, value in values.items()
        }


def name_of(function: Callable[..., Any]) -> str:
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def _check(value: Any, declared: Field[Any]) -> None:
    spec: Spec = declared.metadata["spec"]
    kind, advice = declared.type, ""
    if kind in (int, int | None) and not isinstance(value, Integral):
        wanted = "a whole number"
    elif kind in (float, float | None) and not isinstance(value, Real):
        wanted = "a number"
    elif kind is str and not isinstance(value, str):
        wanted = "a string"
    elif isinstance(value, float) and not math.isfinite(value):
        wanted = "a finite number"
    elif spec.choices is not None and value not in spec.choices:
        wanted = "one of " + ", ".join(spec.choices)
    elif spec.minimum is not None and value < spec.minimum:
        wanted = f"at least {spec.minimum:,}"
    elif spec.above is not None and value <= spec.above:
        wanted = f"above {spec.above:,}"
    elif spec.maximum is not None and value > spec.maximum:
        wanted = f"at most {spec.maximum:,}"
        advice = spec.advice and f": {spec.advice}"
    else:
        return
    raise InputError(f"{flag_of(declared)} must be {wanted}, not {value!r}{advice}")
