"""A file of image ids, by which a result remembers the images that it covered."""

import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.storage.location import Location


def write_ids(file: Location, ids: pa.ChunkedArray) -> None:
    with file.create() as stream:
        pq.write_table(pa.Table.from_arrays([ids], ["image_id"]), stream, use_dictionary=False)


def read_ids(file: Location) -> pa.ChunkedArray:
    with file.open() as stream:
        return pq.ParquetFile(stream).read(["image_id"])["image_id"]
