"""Living with other Delta writers and readers."""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from patchspark import InputError, Subset
from patchspark.corpus.cleanup import sweep
from patchspark.corpus.snapshot import Snapshot
from patchspark.corpus.table import select
from tests.corpus.stock import (
    assert_holds_once,
    clean_up_log,
    compact,
    counts,
    exported,
    foreign_rows,
    held,
    id_of,
    ingest,
    jpeg,
    photos,
    remove,
    repair,
    write,
)


def test_another_delta_writers_changes_are_followed(tmp_path, stocked):
    DeltaTable(stocked).delete(f"image_id = '{id_of(jpeg(1))}'")
    DeltaTable(stocked).optimize.compact()
    files = exported(stocked, tmp_path / "out")
    assert files == {f"{seed}.jpg": jpeg(seed) for seed in range(8) if seed != 1}
    assert counts(ingest(tmp_path / "first", stocked)) == (1, 3, 0, 0)
    assert len(select(stocked, Subset())) == 8


def test_spark_reads_the_table_as_the_docs_show(stocked, spark):
    frame = spark.read.parquet(*DeltaTable(stocked).file_uris())
    assert frame.where("sha2(content, 256) = image_id").count() == 8


def seen_by_delta(corpus):
    return sorted(DeltaTable(corpus).to_pyarrow_dataset().to_table()["content"].to_pylist())


def test_rows_that_are_appended_again_break_nothing_and_are_all_removed(stocked, tmp_path):
    write_deltalake(stocked, foreign_rows([0, 1, 2, 3, 3]), mode="append")
    ingest(photos(tmp_path / "new", [8]), stocked)
    assert (held(stocked), len(seen_by_delta(stocked))) == (list(range(9)), 14)
    remove(stocked, ids=id_of(jpeg(3)))
    assert jpeg(3) not in seen_by_delta(stocked)
    DeltaTable(stocked).delete("source LIKE '%/first/%'")
    assert held(stocked) == [0, 1, 2, 4, 5, 6, 7, 8]


def test_an_ingest_is_no_vacuum(stocked, tmp_path):
    DeltaTable(stocked).delete(f"image_id = '{id_of(jpeg(1))}'")
    DeltaTable(stocked).optimize.compact()
    ingest(photos(tmp_path / "new", [8]), stocked)
    DeltaTable(stocked).restore(2)
    assert held(stocked) == list(range(8))


def test_remove_erases_its_image_from_dropped_files_and_spares_the_others(stocked, caplog):
    for seed in (1, 2):
        DeltaTable(stocked).optimize.compact()
        DeltaTable(stocked).delete(f"image_id = '{id_of(jpeg(seed))}'")
    pq.write_table(foreign_rows([3]), stocked / "uncommitted.parquet")
    remove(stocked, ids=id_of(jpeg(3)))
    assert "may remain in uncommitted.parquet" in caplog.text
    (stocked / "uncommitted.parquet").unlink()
    left = {
        row["content"] for f in stocked.glob("*.parquet") for row in pq.read_table(f).to_pylist()
    }
    assert left == {jpeg(seed) for seed in range(8) if seed != 3}


def test_a_file_that_another_writer_has_restored_meanwhile_is_not_erased(stocked):
    DeltaTable(stocked).optimize.compact()
    seen = Snapshot.open(stocked)
    DeltaTable(stocked).restore(2)
    sweep(seen, thorough=True)
    assert held(stocked) == list(range(8))


def test_an_old_file_that_another_writer_has_just_committed_is_no_stray(stocked):
    seen = Snapshot.open(stocked)
    write_deltalake(stocked, foreign_rows([0]), mode="append")
    for file in stocked.glob("*.parquet"):
        os.utime(file, (0, 0))
    sweep(seen, thorough=True)
    assert len(seen_by_delta(stocked)) == 9


def test_a_removed_photo_that_another_writer_appends_is_hidden_and_then_erased(stocked):
    remove(stocked, source="0.jpg")
    write_deltalake(stocked, foreign_rows([0, 8]), mode="append")
    assert (held(stocked), repair(stocked)["unerased"]) == (list(range(1, 9)), 1)
    compact(stocked)
    assert_holds_once(stocked, range(1, 9))


def test_names_and_removals_outlive_a_log_cleanup(stocked, tmp_path):
    ingest(write(tmp_path / "first", {"sub/alias.jpg": jpeg(1)}), stocked)
    remove(stocked, source="0.jpg")
    clean_up_log(stocked)
    assert len(list(stocked.glob("_delta_log/*.json"))) == 1
    summary = ingest(tmp_path / "first", stocked).summary
    assert (summary["added"], summary["removed"], summary["unchanged"]) == (0, 1, 4)
    assert "sub/alias.jpg" in exported(stocked, tmp_path / "out")


def test_our_checkpoints_serve_other_readers_and_us(stocked, tmp_path, monkeypatch):
    monkeypatch.setattr("patchspark.corpus.commit.CHECKPOINT_INTERVAL", 1)
    DeltaTable(stocked).delete(f"image_id = '{id_of(jpeg(7))}'")
    remove(stocked, source="0.jpg")
    (checkpoint,) = stocked.glob("_delta_log/*.checkpoint.parquet")
    whole = checkpoint.read_bytes()
    checkpoint.write_bytes(whole.replace(b"part-", b"port-"))
    assert held(stocked) == list(range(1, 7))
    checkpoint.write_bytes(whole)
    for file in sorted(stocked.glob("_delta_log/*.json"))[:-1]:
        file.unlink()
    assert seen_by_delta(stocked) == sorted(map(jpeg, range(1, 7)))
    assert ingest(tmp_path / "second", stocked).summary["unchanged"] == 3


def test_an_added_column_and_rows_that_are_no_images_are_carried_along(stocked, tmp_path):
    theirs = foreign_rows([8, 9, 10], label=["eight", "nine", "ten"]).to_pylist()
    theirs += [{"content": jpeg(11), "label": "bare"}, {"content": b"text", "label": "no image"}]
    schema = foreign_rows([0], label=[""]).schema
    write_deltalake(
        stocked, pa.Table.from_pylist(theirs, schema), mode="append", schema_mode="merge"
    )
    ingest(photos(tmp_path / "new", [12]), stocked)
    remove(stocked, source="9.jpg")
    assert compact(stocked)["files_after"] == 1
    assert held(stocked) == [seed for seed in range(13) if seed != 9]
    labelled = (
        DeltaTable(stocked).to_pyarrow_dataset().to_table(columns=["label", "content"]).drop_null()
    )
    expected = {row["label"]: row["content"] for row in theirs if row["label"] != "nine"}
    assert dict(zip(*labelled.to_pydict().values(), strict=True)) == expected


def test_append_only_allows_all_but_removal(stocked, tmp_path):
    DeltaTable(stocked).alter.set_table_properties({"delta.appendOnly": "true"})
    ingest(photos(tmp_path / "new", [8]), stocked)
    compact(stocked)
    with pytest.raises(InputError, match="delta.appendOnly"):
        remove(stocked, source="0.jpg")
    assert held(stocked) == list(range(9))


def test_a_constraint_stops_only_new_rows(stocked, tmp_path):
    DeltaTable(stocked).alter.add_constraint({"wide": "width > 10"})
    with pytest.raises(InputError, match=r"the constraint wide \(width > 10\)"):
        ingest(photos(tmp_path / "new", [8]), stocked)
    assert remove(stocked, source="0.jpg")["removed"] == 1


@pytest.mark.parametrize(
    ("reader", "writer", "said"),
    [
        ([], ["rowTracking"], "feature rowTracking"),
        (["v2Checkpoint"],) * 2 + ("uses v2Checkpoint",),
    ],
)
def test_an_unknown_feature_is_refused_by_name(stocked, reader, writer, said):
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol |= {"readerFeatures": reader, "writerFeatures": writer}
    (stocked / "_delta_log" / f"{3:020}.json").write_text(json.dumps({"protocol": protocol}))
    with pytest.raises(InputError, match=said):
        compact(stocked)
    assert reader or len(held(stocked)) == 8
