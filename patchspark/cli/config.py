"""Reads `--config`: a TOML file whose keys are the names of options."""

import argparse
import difflib
import tomllib
from collections.abc import Collection
from typing import Any

from patchspark.cli.parser import Parser
from patchspark.errors import InputError
from patchspark.storage.location import Location
from patchspark.storage.text import read_text

_RIVALS = [{"sample", "stride", "at"}, {"id", "source"}, {"corpus", "prior"}]


def apply_config(parser: Parser, arguments: argparse.Namespace, known: Collection[str]) -> None:
    """Fill in what the command line left out.

    One file can serve several verbs, so a key that only another verb has is passed over.
    """
    name = arguments.config
    settings, overruled = _read(name), _overruled(parser, arguments)
    for written, value in settings.items():
        key = written.replace("_", "-")
        if key != written and key in settings:
            raise InputError(f"{name}: {key} is given twice, once as {written}; keep one")
        if key not in known or key == "config":
            close = difflib.get_close_matches(key, known, n=1)
            fix = f"did you mean {close[0]}?" if close else f"see `{parser.prog} --help`"
            raise InputError(f"{name}: unknown key {written!r}; {fix}")
        action = parser.flags.get(key)
        if action and key not in overruled and getattr(arguments, action.dest) is None:
            try:
                setattr(arguments, action.dest, _convert(key, action, value, key in parser.lists))
            except (ValueError, argparse.ArgumentTypeError):
                raise InputError(
                    f"{name}: {value!r} is not a value for {key}; see `{parser.prog} --help`"
                ) from None


def _overruled(parser: Parser, arguments: argparse.Namespace) -> set[str]:
    """The keys that would clash with what was typed."""
    typed = {key for key, flag in parser.flags.items() if getattr(arguments, flag.dest, None)}
    overruled = {key for rivals in _RIVALS if rivals & typed for key in rivals}
    if arguments.engine == "threads":
        overruled.add("master")
    if str(getattr(arguments, "method", "")).endswith("lsh"):
        overruled.add("eps")
    if "quality" in typed and typed & {"patches", "images"}:
        overruled.add("patch-size")
    return overruled


def _read(name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(Location.of(name)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{name} is not valid TOML: {error}") from None


def _convert(key: str, action: argparse.Action, value: Any, is_list: bool) -> Any:
    if action.nargs == 0:
        if not isinstance(value, bool):
            raise ValueError(value)
        return value != key.startswith("no-")
    if is_list:
        is_one = not isinstance(value, list) or (key == "at" and int in map(type, value))
        return [_parse(action, item) for item in ([value] if is_one else value)]
    return _parse(action, value)


def _parse(action: argparse.Action, value: Any) -> Any:
    """Read a value as if it had been typed, so that both routes accept the same."""
    if isinstance(value, bool | dict) or (isinstance(value, list) and action.type in (None, str)):
        raise ValueError(value)
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return action.type(text) if callable(action.type) else text
