"""`remove` takes what was meant and no more, and that stays away."""

import io
import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from imagecodecs import jpegxl_encode
from PIL import Image

import patchspark
from patchspark import InputError, Subset
from patchspark.corpus.table import select
from patchspark.storage.location import Location
from patchspark.storage.walk import walk
from tests.corpus.stock import (
    assert_holds_once,
    counts,
    exported,
    held,
    id_of,
    ingest,
    jpeg,
    on_disk,
    packed,
    remove,
    repair,
    rows,
    write,
)
from tests.pictures import photo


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
    cli(*remove, "--source", "*", "--purge")
    assert "no image has a name" in cli(*remove, "--source", "*").refusal
    assert cli("info", "--corpus", stocked, "--json").summary["images"] == 0
    assert cli("compact", *remove[1:]).summary["files_after"] == 0
    with pytest.raises(InputError, match="holds no images"):
        select(stocked, Subset())


@pytest.fixture
def split(tmp_path, corpus):
    """Photo 0 is in both halves, and was first seen as test/c.jpg."""
    files = {"test/c.jpg": jpeg(0), "train/a.jpg": jpeg(0), "test/d.jpg": jpeg(1)}
    folder = write(tmp_path / "private" / "vacation", files | {"train/cat.jpg": jpeg(2)})
    ingest(folder, corpus)
    return folder


def test_a_relative_pattern_does_not_see_above_the_ingested_folder(split, corpus):
    with pytest.raises(InputError, match="sees only vacation/.*absolute path"):
        remove(corpus, source="private/*")
    with pytest.raises(InputError, match="every image"):
        remove(corpus, source="*cat*")
    assert remove(corpus, source=str(split.parent))["removed"] == 3


def test_an_image_with_names_outside_the_pattern_stops_it(split, corpus, cli):
    words = ["remove", "--corpus", corpus, "--source", "test/*"]
    assert f"{split}/train/a.jpg" in cli(*words).refusal
    assert held(corpus) == [0, 1, 2]
    assert "train/a.jpg" in cli(*words, "--shared", "remove").out
    assert held(corpus) == [2]


def test_a_shared_image_can_stay_under_its_other_name(split, corpus, tmp_path):
    summary = remove(corpus, source="test", shared="keep", purge=True)
    assert (summary["removed"], summary["unnamed_sources"]) == (1, [f"{split}/test/c.jpg"])
    assert ingest(split, corpus).summary["removed"] == 2
    assert sorted(exported(corpus, tmp_path / "out")) == ["train/a.jpg", "train/cat.jpg"]
    assert {Path(row["source"]).name for row in rows(corpus)} == {"a.jpg", "cat.jpg"}
    ingest(split, corpus, readd_removed=True)
    assert len(exported(corpus, tmp_path / "again")) == 4


def test_removing_a_name_twice_does_not_take_its_image(split, corpus):
    remove(corpus, source="test", shared="keep")
    assert remove(corpus, source="test", shared="remove")["removed"] == 0
    assert held(corpus) == [0, 2]


@pytest.mark.parametrize(
    ("typed", "flags", "left"), [("\n", [], 8), ("y\n", [], 4), ("", ["--yes"], 4)]
)
def test_on_a_terminal_it_shows_what_will_go_and_asks(
    stocked, cli, monkeypatch, typed, flags, left
):
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        keys.write(typed.encode())
        monkeypatch.setattr("sys.stdin", stdin)
        outcome = cli("remove", "--corpus", stocked, "--source", "first", *flags)
    assert ("first/3.jpg" in outcome.err) == ("[y/N]" in outcome.err) == (not flags)
    assert (len(held(stocked)), outcome.status) == (left, int(left == 8))


def tagged(seed, format, caption, orientation):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif.update({0x010E: caption, 0x0112: orientation})
    Image.fromarray(photo(seed)).save(buffer, format, exif=exif, comment=caption, progressive=True)
    return buffer.getvalue()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_removed_photo_does_not_return_under_other_tags(tmp_path, corpus, format):
    ingest(write(tmp_path / "in", {"a": tagged(0, format, "before", 1)}), corpus)
    remove(corpus, source="a")
    files = {"a": tagged(0, format, "edited since", 6), "b": tagged(1, format, "before", 1)}
    summary = ingest(write(tmp_path / "in", files), corpus).summary
    assert (summary["added"], summary["removed"]) == (1, 1)
    assert [row["content"] for row in rows(corpus)] == [files["b"]]
    assert ingest(tmp_path / "in", corpus, readd_removed=True).summary["added"] == 1


def test_a_removed_jpeg_xl_stays_out_in_another_container(tmp_path, corpus):
    bare, boxed = (jpegxl_encode(photo(0), usecontainer=flag) for flag in (False, True))
    ingest(write(tmp_path / "in", {"a": bare}), corpus)
    remove(corpus, source="a")
    summary = ingest(write(tmp_path / "in", {"a": boxed, "b": jpeg(1)}), corpus).summary
    assert bare != boxed
    assert (summary["added"], summary["removed"]) == (1, 1)


def test_the_mirror_image_of_a_removed_picture_is_another(corpus):
    ingest(photo(0), corpus)
    remove(corpus, source="*")
    assert ingest(photo(0)[:, ::-1], corpus).summary["added"] == 1


def test_a_purge_erases_names_and_metadata_and_still_keeps_the_photo_out(tmp_path, corpus):
    shard = {"Zelda.jpg": jpeg(0), "Zelda.txt": b"Quixotic caption", "1.jpg": jpeg(1)}
    folder = write(tmp_path / "in", {"Zelda again.jpg": b"", "a.tar": packed(shard, "tar")})
    ingest(folder, corpus)
    ingest(write(folder, {"Zelda again.jpg": jpeg(0)}), corpus)

    def traces():
        tables = [pq.read_table(file).to_pylist() for file in corpus.glob("_index/*.parquet")]
        everything = on_disk(corpus) + str(tables).encode()
        return [word for word in (b"Zelda", b"Quixotic") if word in everything]

    remove(corpus, source="Zelda*")
    assert len(traces()) == 2
    remove(corpus, purge=True)
    assert ingest(folder, corpus).summary["removed"] == 2
    assert (traces(), held(corpus), repair(corpus)["rebuilt"]) == ([], [1], [])
    with pytest.raises(InputError, match="can no longer be read"):
        select(corpus, Subset(corpus_version=2))
