import io
import json
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

import patchspark
from patchspark.storage.location import Location
from tests.corpus.stock import (
    THREADS,
    assert_holds_once,
    counts,
    exported,
    id_of,
    ingest,
    jpeg,
    live_files,
    packed,
    photos,
    write,
)


@pytest.fixture
def remote(hdfs):
    return f"{hdfs}/{uuid.uuid4().hex}/a [1]%20é#?"


def test_ingest_search_and_export(remote, site, engine):
    urls = site.add("/12:30.jpg", jpeg(6)).encode()
    shards = {
        "a.tar.gz": packed({"4.jpg": jpeg(4)}, "tar.gz"),
        "b.zip": packed({"5": jpeg(5)}, "zip"),
    }
    write(
        photos(f"{remote}/in", range(4)), shards | {"urls.txt": urls, "bad.jpg": b"", "c.tar": b""}
    )
    sources, corpus = [f"{remote}/in", f"{remote}/in/urls.txt"], f"{remote}/corpus"
    result = ingest(sources, corpus, engine, allow_private_urls=True)
    assert counts(result) == (7, 0, 2, 1)
    assert b"bad.jpg" in Location.of(result.summary["failures"]).read_bytes()
    assert ingest(sources, corpus).summary["unchanged"] == 7

    query = write(remote, {"query.jpg": jpeg(4) + b"\0"}) + "/query.jpg"
    patchspark.search(query, corpus=corpus, output=f"{remote}/found", engine=engine)
    found = pq.read_table(io.BytesIO(Location.of(f"{remote}/found/matches.parquet").read_bytes()))
    best = {(row["image_id"], row["distance"]) for row in found.to_pylist() if row["rank"] == 0}
    assert best == {(id_of(jpeg(4)), 0)}

    files = exported(corpus, f"{remote}/out", engine)
    assert sorted(files.values()) == sorted(map(jpeg, range(7)))
    assert files["127.0.0.1/12_30.jpg"] == jpeg(6)


def test_racing_writers_removal_compaction_and_damage(hdfs, tmp_path):
    corpus, folder = f"{hdfs}/{uuid.uuid4().hex}", photos(tmp_path / "in", range(6))
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(ingest, folder, corpus) for _ in range(2)]
    assert sum(run.result().summary["added"] for run in runs) == 6
    patchspark.remove(corpus=corpus, source="0.jpg", engine=THREADS)
    patchspark.compact(corpus=corpus, engine=THREADS)
    assert_holds_once(corpus, range(1, 6))
    (file,) = live_files(corpus)
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(patchspark.DamagedCorpusError, match=file.name):
        exported(corpus, tmp_path / "out")


def test_a_fork_that_would_hang_on_hdfs_is_told_to_spawn(remote):
    script = """if True:
        import multiprocessing, sys
        from patchspark.storage.location import Location
        Location.of(sys.argv[1]).exists()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(Location.of(sys.argv[1]).exists)
    """
    command = ["timeout", "60", sys.executable, "-c", script, remote]
    assert (
        'get_context("spawn")'
        in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()[-1]
    )


def test_local_spark_starts_in_a_process_that_has_already_opened_hdfs(remote):
    """Spark forks to start Java, and an HDFS client that is dropped in the child never returns."""
    photos(f"{remote}/in", range(2))
    words = ["ingest", f"{remote}/in", "--corpus", f"{remote}/corpus", "--workers", "1", "--json"]
    printed = subprocess.check_output(
        ["timeout", "120", sys.executable, "-m", "patchspark", *words]
    )
    assert json.loads(printed)["added"] == 2
