"""`info`, `compact`, versions and damage."""

import csv
from pathlib import Path

import pytest

import patchspark
from patchspark import DamagedCorpusError, InputError, Subset
from patchspark.corpus.table import select
from tests.corpus.stock import (
    THREADS,
    assert_holds_once,
    counts,
    file_holding,
    flip_a_byte_of,
    id_of,
    ingest,
    jpeg,
    live_files,
    photos,
    write,
)
from tests.pictures import photo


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
