"""Matches names against the patterns of `--include`, `--exclude` and `--source`."""

import difflib
import re

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.errors import InputError
from patchspark.storage.location import Location
from patchspark.storage.text import printable

_TOKEN = re.compile(r"(?<![^/])\*\*/|\*\*|\[!?[^\]]+\]|.", re.DOTALL)
_LOCAL_PATH = re.compile(r"/|~/|\.\./|file://")
_SPELLINGS = 20_000
"""How many names of files and folders a misspelt one is compared with."""


def matches(names: pa.Table, glob: str, *, ignore_case: bool = False) -> pa.ChunkedArray:
    """Which rows of `names.image_names` match.

    An absolute pattern is matched against the whole name, and any other against the part that is
    `seen`, as a whole or from after any slash.
    """
    if not glob:
        raise InputError("a pattern is empty: give a name, a folder, or a pattern such as '*.png'")
    is_path = _LOCAL_PATH.match(glob)
    if is_path:
        glob = str(Location.of(glob)).rstrip("/") + "/" * glob.endswith("/")
    texts = names["name" if is_path or "://" in glob else "seen"]
    glob = printable(glob)
    if not glob.isascii():  # macOS stores an accent apart from its letter; a keyboard does not.
        texts = pc.utf8_normalize(texts, "NFD")
        glob = pc.utf8_normalize(pa.array([glob]), "NFD")[0].as_py()

    def search(classes: bool) -> pa.ChunkedArray:
        expression = _expression(glob, classes=classes)
        return pc.match_substring_regex(texts, expression, ignore_case=ignore_case)

    # `a[1].jpg` means the file of that name if there is one, and `a1.jpg` only otherwise.
    found = search(classes=False)
    if "[" not in glob or pc.any(found).as_py():
        return found
    try:
        return search(classes=True)
    except pa.ArrowInvalid:
        raise InputError(f"{glob} is not a valid pattern: check what is in its brackets") from None


def no_match(names: pa.Table, glob: str) -> str:
    """Says that the pattern matches no name, and what may have been meant."""
    said = f"no image has a name that matches {glob}"
    if not len(names):
        return said
    for guess in (glob + "/", _respelt(names, glob)):
        if pc.any(matches(names, guess)).as_py():
            return f"{said}: did you mean '{guess}'?"
    if len(alike := names.filter(matches(names, glob, ignore_case=True))):
        return f"{said}: {alike['name'][0]} differs from it in capitals"
    unhidden = pa.table({"name": names["name"], "seen": names["name"]})
    if len(above := names.filter(matches(unhidden, glob))):
        return (
            f"{said}: a relative pattern sees only {str(above['seen'][0])[1:]} of"
            f" {above['name'][0]}, so give an absolute path to name a folder above that"
        )
    return f"{said}: the names look like {names['name'][0]}"


def _respelt(names: pa.Table, glob: str) -> str:
    """The pattern with each plain part replaced by the nearest name of a folder or file."""
    texts = names["name" if _LOCAL_PATH.match(glob) or "://" in glob else "seen"]
    folders = pc.replace_substring_regex(texts, "/[^/]*$", "").unique()
    known = [*folders[:_SPELLINGS].to_pylist(), *texts[:_SPELLINGS].to_pylist()]
    parts = {part for name in known for part in name.split("/")}
    spellings = {part.casefold(): part for part in sorted(parts)}

    def nearest(part: str) -> str:
        if part in parts or "*" in part:
            return part
        close = difflib.get_close_matches(part.casefold(), spellings, 1, 0.75)
        return spellings[close[0]] if close else part

    return "/".join(map(nearest, glob.split("/")))


def _expression(glob: str, *, classes: bool) -> str:
    """In a tail, `*` stays within one part, or `cat*` would match all below `cathy`."""
    glob = glob.removeprefix("./")
    tokens = _TOKEN.findall(glob + "*" if glob.endswith("/") else glob)
    whole = "".join(_translate(token, ".*", classes) for token in tokens)
    if tokens[-2:] == ["/", "*"]:
        tokens[-1] = "**"
    tail = "".join(_translate(token, "[^/]*", classes) for token in tokens)
    contents = "" if "*" in glob.rpartition("/")[2] else "(?:/.*)?"
    return f"(?s)(?:^{whole}|/{tail}){contents}$"


def _translate(token: str, star: str, classes: bool) -> str:
    if token == "**/":  # Any number of folders, which may be none.
        return "(?:.*/)?"
    if classes and len(token) > 2:
        members = re.sub(r"([\\\[^])", r"\\\1", token[1:-1].removeprefix("!"))
        return f"[^{members}]" if token[1] == "!" else f"[{members}]"
    return {"**": ".*", "*": star, "?": "."}.get(token) or re.sub(
        r"([!-/:-@[-`{-~])", r"\\\1", token
    )
