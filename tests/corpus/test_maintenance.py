"""`info`, `export`, `remove` and `compact`."""

import csv
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import table

import patchspark
from patchspark import DamagedCorpusError, InputError, Subset
from patchspark.corpus.cleanup import sweep_foreign
from patchspark.corpus.export_names import export_names
from patchspark.corpus.table import Snapshot, select
from patchspark.storage.location import Location
from patchspark.storage.walk import walk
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
from tests.pictures import photo

FIXTURE = Path(__file__).parents[1] / "fixtures" / "corpus-1"
FIXTURE_IDS = {"copy.png": "dea67fd0", "a.png": "dea67fd0", "b/b.png": "ea9a10dd"}


@pytest.fixture
def stocked(tmp_path, corpus):
    """Photos 0 to 3 in version 1, and 4 to 7 in version 2."""
    ingest(photos(tmp_path / "first", range(4)), corpus)
    ingest(photos(tmp_path / "second", range(4, 8)), corpus)
    return corpus


def file_holding(corpus, seed):
    files = (Path(file.path) for file in live_files(corpus))
    return next(file for file in files if jpeg(seed) in file.read_bytes())


def flip_a_byte_of(corpus, seed):
    file = file_holding(corpus, seed)
    content = bytearray(file.read_bytes())
    content[content.index(jpeg(seed)) + len(jpeg(seed)) - 9] ^= 1
    file.write_bytes(content)
    return file


def test_info_tells_totals_and_history_without_the_data_files(stocked, cli):
    for file in live_files(stocked):
        file.remove()
    summary = cli("info", "--corpus", stocked, "--json").summary
    assert (summary["images"], summary["version"], summary["formats"]) == (8, 2, {"JPEG": 8})
    assert summary["megapixels"] == 8 * 24 * 32 / 1e6
    assert summary["bytes"] == sum(len(jpeg(seed)) for seed in range(8))
    history = [(commit["operation"], commit["counts"]) for commit in summary["history"]]
    assert history == [("ingest", {"added": 4}), ("ingest", {"added": 4}), ("create", {})]
    assert "8 images" in cli("info", "--corpus", stocked).out
    assert "no corpus" in cli("info", "--corpus", stocked / "missing").refusal


def test_names_stay_text_in_the_contact_sheet_and_the_manifest(tmp_path, corpus, engine):
    ingest(write(tmp_path / "in", {"<b>.jpg": jpeg(0), "=1+1.jpg": jpeg(1)}), corpus)
    report = patchspark.info(corpus=corpus, output=tmp_path / "sheet", engine=engine)
    page = Path(report.summary["report"]).read_text()
    assert (page.count("data:image/jpeg"), "<b>.jpg" in page, "&lt;b&gt;.jpg" in page) == (2, 0, 1)
    patchspark.export(corpus=corpus, output=tmp_path / "out", manifest=True, engine=engine)
    with open(tmp_path / "out" / "manifest.csv") as file:
        listed = {row["file"]: row["image_id"] for row in csv.DictReader(file)}
    assert listed == {"<b>.jpg": id_of(jpeg(0)), "'=1+1.jpg": id_of(jpeg(1))}


def test_export_stays_inside_its_folder_and_overwrites_nothing(tmp_path, corpus):
    names = [
        "../x.jpg",
        "/x.jpg",
        "X.JPG",
        "0001.jpg",
        "run.json",
        "d",
        "d/e.jpg",
        "n" * 300 + ".jpg",
    ]
    first = packed({name: jpeg(number) for number, name in enumerate(names)}, "tar")
    write(tmp_path, {"a.tar": first, "b.tar": packed({"0001.jpg": jpeg(8)}, "tar")})
    ingest([tmp_path / "a.tar", tmp_path / "b.tar"], corpus)
    files = exported(corpus, tmp_path / "deep" / "out")
    assert sorted(files.values()) == sorted(map(jpeg, range(9)))
    assert (files["a.tar/0001.jpg"], files["b.tar/0001.jpg"]) == (jpeg(3), jpeg(8))
    written = {found.relative for found in walk(Location.of(tmp_path / "deep"))}
    assert written == {f"out/{name}" for name in [*files, "run.json"]}


@given(
    st.lists(st.lists(st.sampled_from(["a", "A", "..", "", "a:", "a_"]), max_size=3), max_size=9)
)
def test_export_names_never_collide(parts):
    paths = ["/".join(each) for each in parts]
    ids = [id_of(bytes([number])) for number in range(len(paths))]
    catalog = table({"path": paths, "name": [f"/a/{path}" for path in paths], "image_id": ids})
    names = [name.lower() for name in export_names(catalog, [], colons=False)]
    assert len(set(names)) == len(paths)
    assert not any(other.startswith(f"{name}/") for name in names for other in names)
    assert not {"", ".."} & {part for name in names for part in name.split("/")}


def test_removed_bytes_leave_the_disk_and_stay_away_until_asked(tmp_path, stocked, engine):
    assert patchspark.remove(corpus=stocked, ids=id_of(jpeg(5))[:8], engine=engine).image_ids == [
        id_of(jpeg(5))
    ]
    assert not any(jpeg(5) in found.location.read_bytes() for found in walk(Location.of(stocked)))
    renamed = write(tmp_path / "renamed", {"copy.jpg": jpeg(5)})
    again = ingest([tmp_path / "second", renamed], stocked)
    assert (counts(again), again.summary["removed"]) == ((0, 3, 0, 0), 2)
    assert_holds_once(stocked, [0, 1, 2, 3, 4, 6, 7])
    assert counts(ingest(tmp_path / "second", stocked, readd_removed=True)) == (1, 3, 0, 0)


def test_remove_takes_globs_and_refuses_what_matches_nothing(stocked, cli):
    remove = ["remove", "--corpus", stocked, "--engine", "threads", "--json"]
    assert "either --id or --source" in cli(*remove).refusal
    assert "matches third/*" in cli(*remove, "--source", "first/*", "--source", "third/*").refusal
    assert "has the id" in cli(*remove, "--id", id_of(jpeg(0)), "0" * 8).refusal
    assert cli(*remove, "--source", "*", "--dry-run").summary["removed"] == 8
    assert cli(*remove, "--source", "first/*").summary["removed"] == 4
    assert cli(*remove, "--source", "first/*").summary["removed"] == 0
    assert_holds_once(stocked, range(4, 8))
    cli(*remove, "--source", "*")
    assert cli("info", "--corpus", stocked, "--json").summary["images"] == 0
    assert cli("compact", *remove[1:]).summary["files_after"] == 0
    with pytest.raises(InputError, match="holds no images"):
        select(stocked, Subset())


def test_a_version_can_be_pinned_until_its_files_are_gone(stocked):
    patchspark.remove(corpus=stocked, source="5.jpg", engine=THREADS)
    pinned = select(stocked, Subset(corpus_version=1))
    read = [image.content for partition in pinned.partitions(2) for image in partition.read()]
    assert (pinned.version, sorted(read)) == (1, sorted(map(jpeg, range(4))))
    with pytest.raises(InputError, match="version 2 of .* can no longer be read"):
        select(stocked, Subset(corpus_version=2))
    with pytest.raises(InputError, match="no version 9"):
        select(stocked, Subset(corpus_version=9))


def test_compact_merges_files_and_changes_no_image(tmp_path, stocked, engine):
    before = select(stocked, Subset()).catalog.drop_columns(["file", "row_group", "row"])
    summary = patchspark.compact(corpus=stocked, engine=engine).summary
    assert (summary["files_before"], summary["files_after"]) == (4, 1)
    assert select(stocked, Subset()).catalog.select(before.column_names).equals(before)
    assert_holds_once(stocked, range(8))
    assert patchspark.compact(corpus=stocked, engine=THREADS).summary["version"] == 3
    assert ingest(tmp_path / "first", stocked).summary["unchanged"] == 4


def test_full_files_are_split_and_left_alone(tmp_path, corpus, monkeypatch):
    monkeypatch.setattr("patchspark.corpus.writer.ROW_GROUP_BYTES", 2500)
    for module in ("corpus.writer", "workflows.compact"):
        monkeypatch.setattr(f"patchspark.{module}.FILE_BYTES", 5000)
    ingest(photos(tmp_path / "in", range(30)), corpus)
    files = set(live_files(corpus))
    patchspark.compact(corpus=corpus, engine=THREADS)
    assert len(files & set(live_files(corpus))) >= 4
    assert_holds_once(corpus, range(30))


@pytest.mark.parametrize("verb", ["search", "export", "compact"])
def test_one_flipped_byte_stops_the_job_with_the_files_name(tmp_path, stocked, engine, verb):
    file, output = flip_a_byte_of(stocked, 6), tmp_path / "out"
    queries = [photo(0)] if verb == "search" else []
    outputs = {} if verb == "compact" else {"output": output}
    with pytest.raises(DamagedCorpusError, match=file.name):
        getattr(patchspark, verb)(*queries, corpus=stocked, engine=engine, **outputs)
    assert not (output / "run.json").exists()
    assert patchspark.info(corpus=stocked).summary["version"] == 2


def test_no_damage_to_a_data_file_goes_unnamed_or_changes_an_image(tmp_path, corpus):
    ingest(photos(tmp_path / "in", range(4)), corpus)
    file = file_holding(corpus, 0)
    whole, (partition,) = file.read_bytes(), select(corpus, Subset()).partitions(1)
    flipped = [
        whole[:n] + bytes([whole[n] ^ 0x15]) + whole[n + 1 :] for n in range(0, len(whole), 3)
    ]
    for damaged in [b"", whole[:-1], *flipped]:
        file.write_bytes(damaged)
        try:
            assert sorted(image.content for image in partition.read()) == sorted(
                map(jpeg, range(4))
            )
        except DamagedCorpusError as error:
            assert file.name in str(error)


@pytest.mark.parametrize("pattern", ["_index/catalog-*", "_delta_log/*2.json"])
def test_a_damaged_index_or_log_is_named(stocked, pattern):
    file = next(stocked.glob(pattern))
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(DamagedCorpusError, match=file.name):
        select(stocked, Subset())


def test_damaged_images_can_be_dropped_and_ingested_again(tmp_path, stocked):
    flip_a_byte_of(stocked, 6)
    file_holding(stocked, 0).unlink()
    dropped = patchspark.compact(corpus=stocked, drop_damaged=True, engine=THREADS).summary
    assert sorted(Path(source).stem for source in dropped["dropped"]) == ["0", "1", "6"]
    assert counts(ingest([tmp_path / "first", tmp_path / "second"], stocked)) == (3, 5, 0, 0)
    assert_holds_once(stocked, range(8))


def test_another_delta_writers_changes_are_followed(tmp_path, stocked):
    DeltaTable(stocked).delete(f"image_id = '{id_of(jpeg(1))}'")
    DeltaTable(stocked).optimize.compact()
    files = exported(stocked, tmp_path / "out")
    assert files == {f"{seed}.jpg": jpeg(seed) for seed in range(8) if seed != 1}
    assert counts(ingest(tmp_path / "first", stocked)) == (1, 3, 0, 0)
    assert len(select(stocked, Subset())) == 8


def test_remove_also_erases_the_copies_that_another_delta_writer_dropped(stocked, caplog):
    for seed in (1, 2):
        DeltaTable(stocked).optimize.compact()
        DeltaTable(stocked).delete(f"image_id = '{id_of(jpeg(seed))}'")
    (stocked / "uncommitted.parquet").touch()

    def copies():
        files = [file for file in stocked.glob("*.parquet") if file.stat().st_size]
        return sum(pq.read_table(file)["content"].to_pylist().count(jpeg(3)) for file in files)

    assert copies() > 2
    patchspark.remove(corpus=stocked, ids=id_of(jpeg(3)), engine=THREADS)
    assert (copies(), len(select(stocked, Subset()))) == (0, 5)
    assert "has not committed: 1." in caplog.text


def test_a_file_that_another_writer_has_restored_meanwhile_is_not_erased(stocked):
    DeltaTable(stocked).optimize.compact()
    whole = DeltaTable(stocked).version()
    DeltaTable(stocked).delete(f"image_id = '{id_of(jpeg(1))}'")
    seen = Snapshot.open(stocked)
    assert len(seen.catalog) == 7
    DeltaTable(stocked).restore(whole)
    sweep_foreign(seen)
    assert patchspark.compact(corpus=stocked, engine=THREADS).summary["images"] == 8


def test_spark_reads_the_table_as_the_docs_show(stocked, spark):
    frame = spark.read.parquet(*DeltaTable(stocked).file_uris())
    assert frame.where("sha2(content, 256) = image_id").count() == 8


def test_a_corpus_of_format_1_opens_and_a_newer_one_is_refused(tmp_path, corpus):
    shutil.copytree(FIXTURE, corpus)
    files = exported(corpus, tmp_path / "out")
    assert {name: id_of(content)[:8] for name, content in files.items()} == FIXTURE_IDS
    assert len(select(corpus, Subset(include="copy.png"))) == 1
    newest = max(corpus.glob("_delta_log/*.json"))
    newest.write_text(newest.read_text().replace('"format":1', '"format":2'))
    with pytest.raises(InputError, match="format 2, from a newer patchspark"):
        select(corpus, Subset())
