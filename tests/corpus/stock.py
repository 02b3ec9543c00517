"""Small files to ingest, and an independent view of what a corpus holds."""

import hashlib
import io
import json
import tarfile
import zipfile
from functools import cache
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

import patchspark
from patchspark.imaging.encode import encode
from patchspark.storage.location import Location
from patchspark.storage.walk import walk
from tests.pictures import photo

THREADS = patchspark.EngineOptions(engine="threads", workers=2)


@cache
def jpeg(seed, height=24, width=32):
    return encode(photo(seed, height, width), "JPEG")


def id_of(content):
    return hashlib.sha256(content).hexdigest()


def write(folder, files):
    for name, content in files.items():
        (Location.of(folder) / name).write_bytes(content)
    return folder


def photos(folder, seeds):
    return write(folder, {f"{seed}.jpg": jpeg(seed) for seed in seeds})


def packed(files, kind):
    """The bytes of a "zip", a "tar", or a tar with a compression such as "tar.gz"."""
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    else:
        with tarfile.open(fileobj=buffer, mode=f"w:{kind[4:]}") as archive:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def ingest(sources, corpus, engine=THREADS, **options):
    options = patchspark.IngestOptions(**options)
    return patchspark.ingest(sources, corpus=corpus, options=options, engine=engine)


def counts(result):
    """Added, duplicates, failed, ignored."""
    return tuple(result.summary[name] for name in ("added", "duplicates", "failed", "ignored"))


def live_files(corpus):
    actions = pa.table(DeltaTable(Location.of(corpus).uri).get_add_actions())
    return [Location.of(corpus) / unquote(path) for path in actions["path"].to_pylist()]


def rows(corpus):
    """Every row, as any Delta reader sees it: through the log, without patchspark's index."""
    tables = (pq.read_table(io.BytesIO(file.read_bytes())) for file in live_files(corpus))
    return [row for table in tables for row in table.to_pylist()]


def contents(corpus):
    return {row["source"]: row["content"] for row in rows(corpus)}


def metadata(corpus):
    return {row["source"].rpartition("/")[2]: json.loads(row["metadata"]) for row in rows(corpus)}


def exported(corpus, folder, engine=THREADS):
    patchspark.export(corpus=corpus, output=folder, engine=engine)
    files = (found for found in walk(Location.of(folder)) if found.relative != "run.json")
    return {found.relative: found.location.read_bytes() for found in files}


def assert_holds_once(corpus, seeds):
    """By the Delta log and by export; and no other data file is left on the disk."""
    expected = sorted(map(jpeg, seeds))
    assert sorted(row["content"] for row in rows(corpus)) == expected
    assert sorted(set(exported(corpus, f"{corpus}-export").values())) == expected
    on_disk = [file for file in Location.of(corpus).children() if not file.name.startswith("_")]
    assert on_disk == sorted(live_files(corpus))
