"""The names of stored images. One image has as many as there were files and URLs with its bytes."""

import posixpath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import (
    first_rows,
    flags_in,
    id_keys,
    joined,
    lengths,
    split_at,
    take_rows,
    text_column,
)
from patchspark.corpus.schema import AMENDED

_COLUMNS = ["image_id", "name", "path", "metadata"]
_UNKNOWN = np.iinfo(np.int64).max


def image_names(catalog: pa.Table, records: pa.Table) -> pa.Table:
    """A row for each name of each image in `catalog`: in id order, and its first row's first.

    `records` are rows of `schema.NAMES`. The result has `image_id`, `name`, `path`, `metadata`,
    and `seen`: the end of the name that a relative pattern sees.
    """
    sources = catalog.select(["image_id", "source", "path", "metadata"]).rename_columns(_COLUMNS)
    others = records.select(_COLUMNS).filter(pc.is_in(records["image_id"], catalog["image_id"]))
    names = pa.concat_tables([sources, others])
    firsts = first_rows(names["image_id"], names["name"])
    is_first = firsts == np.arange(len(names))
    has_path = flags_in(names["path"].is_valid())
    kept = np.flatnonzero(is_first | has_path)
    names, is_guess = _with_paths(take_rows(names, kept), sources)
    # A name that came in through a folder and through its parent is seen from the parent.
    hidden = np.full(len(firsts), _UNKNOWN)
    np.minimum.at(hidden, firsts[kept], np.where(is_guess, _UNKNOWN, _hidden_bytes(names)))
    names = _with_seen(take_rows(names, np.flatnonzero(is_first[kept])), hidden[is_first])
    return take_rows(names, np.argsort(id_keys(names["image_id"]), kind="stable"))


def as_seen(files: pa.Table) -> pa.Table:
    """Rows with a `name` and a `path`, made ready for `globs.matches`."""
    return _with_seen(files, _hidden_bytes(files))


def called(rows: pa.Table, names: pa.Table) -> pa.Table:
    """Rows of the catalog, each with the source, path and metadata of its first among `names`."""
    first = names.select(_COLUMNS).take(pc.index_in(rows["image_id"], names["image_id"]))
    for column, given in (("source", "name"), ("path", "path"), ("metadata", "metadata")):
        values = pc.coalesce(first[given], rows[column])
        rows = rows.set_column(rows.schema.get_field_index(column), column, values)
    return rows


def amended(rows: pa.Table, name: str, records: pa.Table) -> pa.Table:
    """The rows, with any metadata that came later for their `image_id` and their column `name`."""
    later = records.filter(pc.is_in(records["reason"], text_column([AMENDED])))
    if not len(later):
        return rows
    later = later[::-1]
    keys = joined(later["image_id"], later["name"])
    newest = later["metadata"].take(pc.index_in(joined(rows["image_id"], rows[name]), keys))
    metadata = pc.coalesce(newest, rows["metadata"])
    return rows.set_column(rows.schema.get_field_index("metadata"), "metadata", metadata)


def _with_seen(names: pa.Table, hidden: np.ndarray) -> pa.Table:
    """A URL is seen whole, as is any other name that lies below no known folder."""
    _, seen = split_at(names["name"], np.where(hidden == _UNKNOWN, 0, hidden))
    return names.append_column("seen", seen)


def _hidden_bytes(names: pa.Table) -> np.ndarray:
    """How much of each name lies above the folder or archive that was ingested."""
    whole = names["name"].cast(pa.large_binary())
    places = np.maximum(lengths(whole) - lengths(names["path"]), 0)
    roots, tails = (half.cast(pa.large_binary()) for half in split_at(names["name"], places))
    is_below = pc.and_not(
        pc.equal(tails, names["path"].cast(pa.large_binary())),
        pc.match_substring_regex(names["name"], "(?i)^https?://"),
    )
    above = pc.replace_substring_regex(roots, "/?[^/]*/?$", "", max_replacements=1)
    return np.where(flags_in(is_below), lengths(above), _UNKNOWN)


def _with_paths(names: pa.Table, sources: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """Format 1 kept only the path of an image's first name, which tells what was ingested.

    Also gives which names lie below none of those folders, so that their paths are guesses.
    """
    lacking, is_guess = flags_in(names["path"].is_null()), np.zeros(len(names), bool)
    if not lacking.any():
        return names, is_guess
    pairs = zip(sources["name"].to_pylist(), sources["path"].to_pylist(), strict=True)
    roots = {name.removesuffix(f"/{path}") for name, path in pairs}
    paths = names["path"].to_pylist()
    for row in np.flatnonzero(lacking):
        name = names["name"][row].as_py()
        ends = (place for place, letter in enumerate(name) if letter == "/")
        end = next((place for place in ends if name[:place] in roots), None)
        paths[row] = posixpath.basename(name) if end is None else name[end + 1 :]
        is_guess[row] = end is None
    return names.set_column(2, "path", text_column(paths).cast(pa.large_string())), is_guess
