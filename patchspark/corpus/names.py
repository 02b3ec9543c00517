"""The names of stored images. One image has as many as there were files and URLs with its bytes."""

import posixpath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import (
    first_rows,
    flags_in,
    id_keys,
    lengths,
    split_at,
    take_rows,
    text_column,
)

_COLUMNS = ["image_id", "name", "path", "metadata"]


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
    names = _with_paths(take_rows(names, kept), sources)
    # A name that came in through a folder and through its parent is seen from the parent.
    hidden = np.full(len(firsts), np.iinfo(np.int64).max)
    np.minimum.at(hidden, firsts[kept], _hidden_bytes(names))
    names = take_rows(names, np.flatnonzero(is_first[kept]))
    names = names.append_column("seen", split_at(names["name"], hidden[is_first])[1])
    return take_rows(names, np.argsort(id_keys(names["image_id"]), kind="stable"))


def as_seen(files: pa.Table) -> pa.Table:
    """Rows with a `name` and a `path`, made ready for `globs.matches`."""
    return files.append_column("seen", split_at(files["name"], _hidden_bytes(files))[1])


def called(rows: pa.Table, names: pa.Table) -> pa.Table:
    """Rows of the catalog, each with the source, path and metadata of its first among `names`."""
    first = names.select(_COLUMNS).take(pc.index_in(rows["image_id"], names["image_id"]))
    for column, given in (("source", "name"), ("path", "path"), ("metadata", "metadata")):
        values = pc.coalesce(first[given], rows[column])
        rows = rows.set_column(rows.schema.get_field_index(column), column, values)
    return rows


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
    return lengths(above) * flags_in(is_below)


def _with_paths(names: pa.Table, sources: pa.Table) -> pa.Table:
    """Format 1 kept the path of an image's first name alone. Those tell what was ingested."""
    lacking = names["path"].is_null().combine_chunks()
    if not lacking.true_count:
        return names
    pairs = zip(sources["name"].to_pylist(), sources["path"].to_pylist(), strict=True)
    roots = {name.removesuffix(f"/{path}") for name, path in pairs}

    def path_of(name: str) -> str:
        ends = (place for place, letter in enumerate(name) if letter == "/")
        end = next((place for place in ends if name[:place] in roots), None)
        return posixpath.basename(name) if end is None else name[end + 1 :]

    found = text_column([path_of(name) for name in names["name"].filter(lacking).to_pylist()])
    paths = names["path"].combine_chunks()
    return names.set_column(2, "path", pc.replace_with_mask(paths, lacking, found.cast(paths.type)))
