"""A small table as bytes that prove themselves whole: an Arrow stream, then its SHA-256."""

import hashlib

import pyarrow as pa

_DIGEST_BYTES = 32


def seal(table: pa.Table) -> bytes:
    sink, options = (
        pa.BufferOutputStream(),
        pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False),
    )
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table.combine_chunks())
    body = sink.getvalue().to_pybytes()
    return body + hashlib.sha256(body).digest()


def unseal(content: bytes) -> pa.Table | None:
    """None if the bytes are damaged."""
    body = memoryview(content)[:-_DIGEST_BYTES]
    if hashlib.sha256(body).digest() != content[-_DIGEST_BYTES:]:
        return None
    options = pa.ipc.IpcReadOptions(use_threads=False)
    return pa.ipc.open_stream(pa.py_buffer(body), options=options).read_all()
