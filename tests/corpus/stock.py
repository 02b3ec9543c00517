"""Small files to ingest, and an independent view of what a corpus holds."""

import hashlib
import io
import json
import shutil
import tarfile
import zipfile
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

import patchspark
from patchspark.corpus.reader import read_contents
from patchspark.corpus.schema import DATA
from patchspark.corpus.snapshot import Snapshot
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


def file_holding(corpus, seed):
    files = (Path(file.path) for file in live_files(corpus))
    return next(file for file in files if jpeg(seed) in file.read_bytes())


def flip_a_byte_of(corpus, seed):
    file = file_holding(corpus, seed)
    content = bytearray(file.read_bytes())
    content[content.index(jpeg(seed)) + len(jpeg(seed)) - 9] ^= 1
    file.write_bytes(content)
    return file


def on_disk(corpus):
    """Every byte below the folder."""
    return b"".join(found.location.read_bytes() for found in walk(Location.of(corpus)))


def held(corpus):
    """The seeds of the photos that patchspark reads, of those below 40."""
    catalog = Snapshot.open(corpus).catalog
    read = read_contents(Location.of(corpus), catalog)
    seeds = {jpeg(seed): seed for seed in range(40)}
    return sorted(seeds[content] for _, content in read)


def remove(corpus, **keywords):
    return patchspark.remove(corpus=corpus, engine=THREADS, **keywords).summary


def repair(corpus, **keywords):
    return patchspark.repair(corpus=corpus, engine=THREADS, **keywords).summary


def compact(corpus, **keywords):
    return patchspark.compact(corpus=corpus, engine=THREADS, **keywords).summary


def foreign_rows(seeds, **more):
    """Rows as another Delta writer would append them."""
    described = {"format": "JPEG", "width": 32, "height": 24, "metadata": "{}"}
    table = pa.Table.from_pylist(
        [
            {"image_id": id_of(jpeg(n)), "source": f"/theirs/{n}.jpg", "content": jpeg(n)}
            | {"bytes": len(jpeg(n)), **described}
            for n in seeds
        ],
        DATA,
    )
    for name, values in more.items():
        table = table.append_column(name, [values])
    return table


def clean_up_log(corpus):
    """As another writer does: a checkpoint of its own, and no commit before it."""
    DeltaTable(corpus).alter.set_table_properties({"delta.logRetentionDuration": "interval 0 days"})
    DeltaTable(corpus).create_checkpoint()
    DeltaTable(corpus).cleanup_metadata()


def put_back(backup, corpus, name="_delta_log"):
    shutil.rmtree(corpus / name)
    shutil.copytree(backup, corpus / name)
