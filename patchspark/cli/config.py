"""Reads `--config`: a TOML file whose keys are the names of options."""

import argparse
import difflib
import tomllib
from collections.abc import Collection
from typing import Any

from patchspark.cli.parser import Arguments, Parser
from patchspark.errors import InputError
from patchspark.storage.location import Location
from patchspark.storage.text import read_text


def apply_config(parser: Parser, arguments: Arguments, known: Collection[str]) -> None:
    """Fill in what the command line left out.

    One file can serve several verbs, so a key that only another verb has is passed over.
    """
    name = arguments.config
    settings = _read(name)
    for written, value in settings.items():
        key = written.replace("_", "-")
        if key != written and key in settings:
            raise InputError(f"{name}: {key} is given twice, once as {written}; keep one")
        if key not in known or key in ("config", "help", "h"):
            close = difflib.get_close_matches(key, known, n=1)
            fix = f"did you mean {close[0]}?" if close else f"see `{parser.prog} --help`"
            raise InputError(f"{name}: unknown key {written!r}; {fix}")
        action = parser.flags.get(key)
        if action and getattr(arguments, action.dest) is None:
            try:
                setattr(arguments, action.dest, _convert(key, action, value))
            except (ValueError, argparse.ArgumentTypeError):
                raise InputError(
                    f"{name}: {value!r} is not a value for {key}; see `{parser.prog} --help`"
                ) from None


def _read(name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(Location.of(name)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{name} is not valid TOML: {error}") from None


def _convert(key: str, action: argparse.Action, value: Any) -> Any:
    if action.nargs == 0:
        if not isinstance(value, bool):
            raise ValueError(value)
        return value != key.startswith("no-")
    if isinstance(action, argparse._AppendAction):
        return [_parse(action, item) for item in (value if isinstance(value, list) else [value])]
    return _parse(action, value)


def _parse(action: argparse.Action, value: Any) -> Any:
    """Read a value as if it had been typed, so that both routes accept the same."""
    if isinstance(value, bool | dict) or (isinstance(value, list) and action.type in (None, str)):
        raise ValueError(value)
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return action.type(text) if callable(action.type) else text
