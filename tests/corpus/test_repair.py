"""No data file goes on a guess, and `repair` mends all that holds no image."""

import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import patchspark
from patchspark import DamagedCorpusError
from tests.corpus.stock import (
    assert_holds_once,
    compact,
    exported,
    file_holding,
    flip_a_byte_of,
    held,
    ingest,
    jpeg,
    on_disk,
    photos,
    put_back,
    remove,
    repair,
    write,
)


@pytest.fixture
def rolled_back(tmp_path, corpus):
    """The log has forgotten photos 2 to 19, of which 7 has two names."""
    ingest(photos(tmp_path / "in", range(2)), corpus)
    shutil.copytree(corpus / "_delta_log", tmp_path / "backup")
    ingest(write(photos(tmp_path / "in" / "sub", range(2, 20)), {"x.jpg": jpeg(7)}).parent, corpus)
    put_back(tmp_path / "backup", corpus)
    return corpus


def test_photos_that_the_log_has_forgotten_stay_and_can_be_adopted(rolled_back, tmp_path, cli):
    added = cli("ingest", photos(tmp_path / "new", [20, 21]), "--corpus", rolled_back)
    assert "Images in them that the corpus lacks: 18" in added.err
    remove(rolled_back, source="21.jpg")
    compact(rolled_back)
    assert sum(stray["images"] for stray in repair(rolled_back)["strays"]) == 18
    assert "Took 18 images" in cli("repair", "--corpus", rolled_back, "--adopt").out
    assert_holds_once(rolled_back, range(21))
    assert {"sub/7.jpg", "sub/x.jpg"} < set(exported(rolled_back, tmp_path / "out"))


def test_the_files_of_a_writer_that_has_exited_are_adopted_in_place(rolled_back, monkeypatch):
    monkeypatch.setattr("patchspark.corpus.files.has_exited", lambda host, process: True)
    files = set(rolled_back.glob("*.parquet"))
    repair(rolled_back, adopt=True)
    assert set(rolled_back.glob("*.parquet")) == files
    assert_holds_once(rolled_back, range(20))


def test_strays_are_discarded_only_when_asked(rolled_back, engine):
    summary = patchspark.repair(corpus=rolled_back, discard=True, engine=engine).summary
    assert sum(stray["images"] for stray in summary["discarded"]) == 18
    assert_holds_once(rolled_back, range(2))


def test_a_stray_is_kept_while_the_tables_copy_is_damaged(rolled_back, tmp_path):
    ingest(tmp_path / "in", rolled_back)
    flip_a_byte_of(rolled_back, 5)
    remove(rolled_back, source="0.jpg")
    compact(rolled_back, drop_damaged=True)
    assert repair(rolled_back, adopt=True)["adopted"] == 1
    assert_holds_once(rolled_back, range(1, 20))


def test_the_only_data_file_outlives_the_loss_of_its_commit(stocked, tmp_path):
    compact(stocked)
    max(stocked.glob("_delta_log/*.json")).unlink()
    for verb in (compact, lambda corpus: ingest(tmp_path / "first", corpus)):
        with pytest.raises(DamagedCorpusError, match="patchspark repair"):
            verb(stocked)
    assert (repair(stocked)["lost"], held(stocked)) == ([], list(range(8)))
    compact(stocked)
    assert_holds_once(stocked, range(8))


def test_a_removal_outlives_a_rollback(stocked, tmp_path):
    for name in ("_delta_log", "_index"):
        shutil.copytree(stocked / name, tmp_path / name)
    remove(stocked, source="0.jpg")
    for name in ("_delta_log", "_index"):
        put_back(tmp_path / name, stocked, name)
    repair(stocked)
    assert ingest(tmp_path / "first", stocked).summary["removed"] == 1
    assert held(stocked) == list(range(1, 8))


def test_a_file_that_was_missing_can_be_adopted_when_it_is_back(stocked, tmp_path):
    file = file_holding(stocked, 0)
    file.rename(tmp_path / "aside")
    assert [Path(name).name for name in repair(stocked)["lost"]] == ["0.jpg", "1.jpg"]
    (tmp_path / "aside").rename(file)
    compact(stocked)
    repair(stocked, adopt=True)
    assert held(stocked) == list(range(8))


def test_a_torn_file_goes_and_a_damaged_one_stays(stocked):
    torn, damaged = (stocked / f"part-0-abcdef-1-{digit * 12}.parquet" for digit in "01")
    for file in (torn, damaged):
        file.write_bytes(file_holding(stocked, 7).read_bytes()[:-50])
    (stocked / f".{torn.name}.writing").touch()
    remove(stocked, source="0.jpg")
    assert not list(stocked.glob(f"*{torn.name}*"))
    assert repair(stocked)["strays"] == [{"file": damaged.name, "images": None, "example": None}]


@pytest.mark.parametrize("harm", ["flip", "delete"])
@pytest.mark.parametrize(
    "pattern",
    [
        "_index/catalog-*",
        "_index/names-*",
        "_index/manifest-*",
        "_index/*",
        "_removed/*",
        "_delta_log/*0.json",
        "_delta_log/*1.json",
        "_delta_log/*",
    ],
)
def test_damage_to_what_holds_no_image_is_named_and_mended(stocked, tmp_path, pattern, harm):
    remove(stocked, source="0.jpg")
    for file in stocked.glob(pattern):
        content = file.read_bytes()
        file.write_bytes(bytes([content[0] ^ 1]) + content[1:]) if harm == "flip" else file.unlink()
    with pytest.raises(DamagedCorpusError, match="patchspark repair"):
        compact(stocked)
    data = set(stocked.glob("*.parquet"))
    assert repair(stocked)["rebuilt"]
    assert data <= set(stocked.glob("*.parquet"))
    assert held(stocked) == list(range(1, 8))
    assert ingest(tmp_path / "first", stocked).summary["removed"] == 1
    assert_holds_once(stocked, range(1, 8))
    assert patchspark.info(corpus=stocked).summary["images"] == 7


def test_mending_the_list_of_removals_never_condemns_what_was_added_again(stocked, tmp_path):
    remove(stocked, source="first")
    ingest(photos(tmp_path / "again", [0]), stocked, readd_removed=True)
    max(stocked.glob("_removed/*")).write_bytes(b"")
    repair(stocked)
    compact(stocked)
    assert ingest(tmp_path / "first", stocked).summary["removed"] == 3
    assert_holds_once(stocked, [0, 4, 5, 6, 7])


def test_a_sound_corpus_is_left_as_it_is(stocked, cli):
    before = on_disk(stocked)
    assert "Nothing needed repair" in cli("repair", "--corpus", stocked).out
    assert on_disk(stocked) == before
    assert "plain folder" in cli("repair", "--corpus", stocked.parent / "first").refusal


@pytest.mark.parametrize("without", [[], ["content"]])
def test_a_users_own_table_in_the_folder_stays(stocked, without):
    labels = pq.read_table(file_holding(stocked, 0)).drop_columns(without)
    file = stocked / "labels.parquet"
    pq.write_table(labels.append_column("label", [["cat"] * len(labels)]), file)
    os.utime(file, (0, 0))
    compact(stocked)
    remove(stocked, source="7.jpg")
    assert file.exists()
