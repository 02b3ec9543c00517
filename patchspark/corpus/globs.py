"""Matches names against the patterns of `--include`, `--exclude` and `--source`."""

import functools
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.errors import InputError
from patchspark.storage.text import printable

_TOKEN = re.compile(r"\*\*|\[!?[^\]]+\]|.", re.DOTALL)


def matches(names: pa.ChunkedArray, globs: Sequence[str]) -> pa.ChunkedArray:
    """Which names match one of the patterns, as a whole or from after any slash."""
    return functools.reduce(pc.or_, (_matches(names, printable(glob)) for glob in globs))


def _matches(names: pa.ChunkedArray, glob: str) -> pa.ChunkedArray:
    # `a[1].jpg` means the file of that name if there is one, and `a1.jpg` only otherwise.
    found = pc.match_substring_regex(names, _expression(glob, classes=False))
    if "[" not in glob or pc.any(found).as_py():
        return found
    try:
        return pc.match_substring_regex(names, _expression(glob, classes=True))
    except pa.ArrowInvalid:
        raise InputError(f"{glob} is not a valid pattern: check what is in its brackets") from None


def _expression(glob: str, *, classes: bool) -> str:
    """In a tail, `*` stays within one part, or `cat*` would match all below /home/cathy."""
    glob = glob.removeprefix("./")
    tokens = _TOKEN.findall(glob + "*" if glob.endswith("/") else glob)
    whole = "".join(_translate(token, ".*", classes) for token in tokens)
    if tokens[-2:] == ["/", "*"]:
        tokens[-1] = "**"
    tail = "".join(_translate(token, "[^/]*", classes) for token in tokens)
    return f"(?s)(?:^{whole}|/{tail})$"


def _translate(token: str, star: str, classes: bool) -> str:
    if classes and len(token) > 2:
        members = re.sub(r"([\\\[^])", r"\\\1", token[1:-1].removeprefix("!"))
        return f"[^{members}]" if token[1] == "!" else f"[{members}]"
    return {"**": ".*", "*": star, "?": "."}.get(token) or re.sub(
        r"([!-/:-@[-`{-~])", r"\\\1", token
    )
