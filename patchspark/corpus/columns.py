"""Quick operations on Arrow columns.

`pa.array` and `to_numpy` import pandas if that is installed, which takes longer than a small
search does. These functions do without it.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def take_rows(table: pa.Table, rows: np.ndarray) -> pa.Table:
    return table.take(integers(rows))


def integers(values: np.ndarray) -> pa.Array:
    return number_column(values, np.int64)


def number_column(values: np.ndarray, dtype: type) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values, dtype))
    return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(values), [None, buffer])


def text_column(texts: list[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = pa.py_buffer(np.cumsum([0, *map(len, encoded)], dtype=np.int32))
    return pa.StringArray.from_buffers(len(texts), offsets, pa.py_buffer(b"".join(encoded)))


def numbers_in(column: pa.ChunkedArray) -> np.ndarray:
    """A numeric column without nulls."""
    chunks = [np.from_dlpack(chunk) for chunk in column.chunks if len(chunk)]
    return np.concatenate(chunks) if chunks else np.zeros(0, np.int64)


def flags_in(column: pa.ChunkedArray) -> np.ndarray:
    """A boolean column without nulls."""
    return numbers_in(column.cast(pa.int8())).astype(bool)


def no_rows(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def id_prefixes(ids: pa.ChunkedArray, size: int) -> bytes:
    """The first `size` bytes of each hexadecimal id, end to end."""
    prefixes = []
    for chunk in filter(len, ids.chunks):
        digits = chunk.cast(pa.binary(64))
        text = np.frombuffer(digits.buffers()[1], np.uint8, 64 * len(digits), 64 * digits.offset)
        prefixes.append(bytes.fromhex(text.reshape(-1, 64)[:, : 2 * size].tobytes().decode()))
    return b"".join(prefixes)


def id_keys(ids: pa.ChunkedArray) -> np.ndarray:
    """The first 64 bits of each id, which sort as the ids do."""
    return np.frombuffer(id_prefixes(ids, 8), ">u8").astype(np.uint64)


def last_row_of_each_id(ids: pa.ChunkedArray) -> np.ndarray:
    """Row numbers, in id order."""
    keys = id_keys(ids)
    order = np.argsort(keys, kind="stable")
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    # Sorting 64 bits is several times quicker, and right unless two different ids share them.
    if len(repeats):
        earlier, later = (ids.take(integers(order[repeats + step])) for step in (0, 1))
        if not earlier.equals(later):
            digests = np.frombuffer(id_prefixes(ids, 32), "S32")
            return len(ids) - 1 - np.unique(digests[::-1], return_index=True)[1]
    return np.delete(order, repeats)


def first_row_of_each_id(ids: pa.ChunkedArray) -> np.ndarray:
    """Row numbers, in id order."""
    backwards = ids.take(integers(np.arange(len(ids))[::-1]))
    return len(ids) - 1 - last_row_of_each_id(backwards)


def first_rows(*columns: pa.ChunkedArray) -> np.ndarray:
    """For each row, the number of the first row that has the same texts in all the columns."""
    keys = joined(*columns)
    return numbers_in(pc.index_in(keys, keys))


def joined(*columns: pa.ChunkedArray) -> pa.ChunkedArray:
    """One key for each row's texts."""
    parts = [column.cast(pa.large_string()) for column in columns]
    return pc.binary_join_element_wise(*parts, text_column(["\0"]).cast(pa.large_string())[0])


def lengths(texts: pa.ChunkedArray) -> np.ndarray:
    """In bytes, of a column without nulls."""
    return numbers_in(pc.binary_length(texts)).astype(np.int64)


def split_at(texts: pa.ChunkedArray, places: np.ndarray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Each text's bytes before its own place, and those from there on."""
    if not len(texts):
        return texts, texts
    whole = texts.cast(pa.large_string()).combine_chunks()
    _, offsets, data = whole.buffers()
    edges = np.frombuffer(offsets, np.int64, len(whole) + 1, 8 * whole.offset).repeat(2)[:-1]
    edges[1::2] += places
    halves = pa.LargeStringArray.from_buffers(2 * len(whole), pa.py_buffer(edges), data)
    heads, tails = (halves.take(integers(np.arange(n, len(halves), 2))) for n in (0, 1))
    return pa.chunked_array([heads]), pa.chunked_array([tails])
