import csv
import os

import pytest
from PIL import Image

import patchspark
from patchspark.corpus.table import select
from patchspark.imaging.encode import encode
from tests.corpus.stock import (
    contents,
    counts,
    exported,
    id_of,
    ingest,
    jpeg,
    metadata,
    packed,
    photos,
    rows,
    write,
)
from tests.pictures import photo, save

NAMES = [
    "_DSC0001.JPG",
    "my photo.jpg",
    "my%20photo.jpg",
    "a[1].jpg",
    "12:30.jpg",
    "café (l'été), 1.jpg",
    ".hidden/<b>#?*.jpg",
]


def test_awkward_names_survive_the_round_trip(tmp_path, engine):
    files = {name: jpeg(number) for number, name in enumerate(NAMES)}
    folder, corpus, output = (tmp_path / f"_{n} a%20[1] 12:30 #é" for n in range(3))
    assert counts(ingest(write(folder, files), corpus, engine)) == (7, 0, 0, 0)
    assert contents(corpus) == {str(folder / name): content for name, content in files.items()}
    assert exported(corpus, output, engine) == files


def test_a_name_that_is_not_utf8_goes_in(tmp_path, corpus):
    folder = write(tmp_path / "in", {os.fsdecode(b"caf\xe9.jpg"): jpeg(0)})
    ingest(folder, corpus)
    assert contents(corpus) == {f"{folder}/caf\\xe9.jpg": jpeg(0)}


def test_rows_hold_the_true_format_and_the_upright_size(tmp_path, corpus):
    turned = Image.Exif()
    turned[0x0112] = 6
    save(photo(0, 40, 60), tmp_path / "in" / "A.JPG", exif=turned)
    write(tmp_path / "in", {"cat.jpg": encode(photo(1), "BMP"), "bare": encode(photo(2))})
    ingest(tmp_path / "in", corpus)
    found = {(r["source"][-4:], r["format"], r["width"], r["height"]) for r in rows(corpus)}
    assert found == {(".JPG", "JPEG", 40, 60), (".jpg", "BMP", 64, 48), ("bare", "PNG", 64, 48)}
    assert all(row["image_id"] == id_of(row["content"]) for row in rows(corpus))


def test_litter_is_ignored_and_bad_photos_fail_by_name(tmp_path, corpus):
    litter = [
        "__MACOSX/._a.jpg",
        "._b.jpg",
        ".DS_Store",
        "Thumbs.db",
        "notes.txt",
        "1.AAE",
        "1.xmp",
    ]
    folder = write(photos(tmp_path / "in", range(4)), dict.fromkeys(litter, b"\0\5\x16\7"))
    bad = {"half.jpg": jpeg(9)[:-100], "empty.png": b"", "1.NEF": encode(photo(0), "TIFF")}
    write(folder, bad | {"1.MOV": b"\0\0\0\x14ftypqt  " + bytes(40)})
    os.mkfifo(folder / "pipe")
    result = ingest(folder, corpus)
    assert counts(result) == (4, 0, 3, 9)
    with open(result.summary["failures"]) as file:
        reasons = {os.path.basename(row["source"]): row["reason"] for row in csv.DictReader(file)}
    assert "truncated" in reasons["half.jpg"]
    assert "empty" in reasons["empty.png"]
    assert "RAW" in reasons["1.NEF"]


def test_equal_bytes_are_stored_once_under_both_names(tmp_path, corpus, engine):
    folder = write(photos(tmp_path / "in", range(6)), {"z/copy.jpg": jpeg(0)})
    assert counts(ingest(folder, corpus, engine)) == (6, 1, 0, 0)
    assert sorted(contents(corpus)) == [f"{folder}/{number}.jpg" for number in range(6)]
    assert len(rows(corpus)) == 6
    for name in ("0.jpg", "copy.jpg"):
        found = select(corpus, patchspark.Subset(include=name)).catalog["image_id"]
        assert found.to_pylist() == [id_of(jpeg(0))]


def test_links_end_and_a_corpus_inside_its_source_is_passed_over(tmp_path):
    folder = photos(tmp_path / "in", range(2))
    (folder / "loop").symlink_to(folder)
    (folder / "self").symlink_to("self")
    (folder / "gone.jpg").symlink_to("nowhere")
    assert counts(ingest(folder, folder / "corpus")) == (2, 0, 1, 1)
    assert counts(ingest([folder, folder / "0.jpg"], folder / "corpus")) == (0, 3, 1, 1)


def test_a_rerun_reads_only_what_is_new_changed_or_failed(tmp_path, corpus, monkeypatch):
    folder = write(photos(tmp_path / "in", range(3)), {"bad.jpg": b"?", "notes.txt": b"?"})
    version = ingest(folder, corpus).summary["version"]
    read, real = [], patchspark.corpus.sources.files._read
    monkeypatch.setattr(
        "patchspark.corpus.sources.files._read",
        lambda item, opener: read.append(item.path) or real(item, opener),
    )
    again = ingest(folder, corpus)
    assert (counts(again), again.summary["version"], read) == ((0, 3, 1, 1), version, ["bad.jpg"])

    write(folder, {"1.jpg": jpeg(11), "bad.jpg": jpeg(12)})
    mended = ingest(folder, corpus)
    assert (counts(mended), sorted(read[1:])) == ((2, 2, 0, 1), ["1.jpg", "bad.jpg"])
    assert mended.summary["changed_names"] == [f"{folder}/1.jpg"]
    assert {jpeg(1), jpeg(11)} < {row["content"] for row in rows(corpus)}


def test_a_change_that_keeps_size_and_time_is_seen(tmp_path, corpus):
    file = save(photo(0), tmp_path / "a.bmp")
    before = file.stat()
    ingest(file, corpus)
    os.utime(save(photo(1), file), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ingest(file, corpus).summary["changed"] == 1


def test_moved_photos_are_not_decoded_again(tmp_path, corpus, monkeypatch):
    ingest(photos(tmp_path / "old", range(3)), corpus)
    monkeypatch.setattr("patchspark.corpus.ingestion.intake.validate", None)
    assert counts(ingest((tmp_path / "old").rename(tmp_path / "new"), corpus)) == (0, 3, 0, 0)


def test_the_longest_side_filter_can_be_lifted(tmp_path, corpus):
    folder = write(tmp_path / "in", {"fits.jpg": jpeg(0, 32, 32), "tall.jpg": jpeg(0, 33, 8)})
    assert [ingest(folder, corpus, longest_side=32).summary["filtered"] for _ in "12"] == [1, 1]
    assert counts(ingest(folder, corpus)) == (1, 1, 0, 0)


@pytest.mark.parametrize("kind", ["folder", "tar"])
def test_a_vocdevkit_gives_its_photos_with_their_notes(tmp_path, corpus, kind):
    box = b"<object><bndbox><xmin>1.5</xmin></bndbox><part><name>hand</name></part></object>"
    files = {
        "JPEGImages/a.jpg": jpeg(0),
        "JPEGImages/b.jpg": jpeg(1),
        "SegmentationClass/a.png": encode(photo(2)),
        "Annotations/a.xml": b"<annotation><size><width>0</width></size>%b</annotation>"
        % (2 * box),
        "Annotations/b.xml": b"<annotation",
        "ImageSets/Main/val.txt": b"a\r\n",
        "ImageSets/Main/trainval.txt": b"a\nb\n",
        "ImageSets/Main/cat_val.txt": b"a -1\n",
    }
    files = {f"VOCdevkit/VOC2007/{name}": content for name, content in files.items()}
    folder = write(tmp_path / "in", files if kind == "folder" else {"v.tar": packed(files, kind)})
    assert counts(ingest(folder, corpus)) == (2, 0, 0, 6)
    assert metadata(corpus) == {
        "a.jpg": {"year": 2007, "split": "val", "splits": ["trainval", "val"], "objects": 2},
        "b.jpg": {"year": 2007, "split": "trainval", "splits": ["trainval"]},
    }


def test_only_new_failures_set_the_exit_status(tmp_path, corpus, cli):
    folder = write(photos(tmp_path / "in", [0]), {"a.jpg": b"?", "b.jpg": b"?"})
    command = ["ingest", folder, "--engine", "threads", "--json", "--corpus"]
    first = cli(*command, corpus)
    assert (first.status, '"added": 1' in first.out) == (1, True)
    assert "2 of 3 new items failed" in first.err
    assert cli(*command, corpus).summary["failed"] == 2
    assert cli(*command, tmp_path / "lenient", "--max-failed", 0.7).summary["added"] == 1
    assert cli(*command, tmp_path / "counted", "--max-failed", 2).summary["added"] == 1


def test_an_ingest_that_gains_nothing_always_fails(tmp_path, corpus):
    folder = write(tmp_path / "in", {"a.jpg": b"?"})
    for _ in range(2):
        with pytest.raises(patchspark.IngestFailedError, match="no image went in"):
            ingest(folder, corpus, max_failed=1)


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("missing", "corpus", "does not exist"),
        ("empty", "corpus", "holds no images"),
        ("notes", "corpus", "holds no images"),
        ("notes/a.txt", "corpus", "lists no URLs"),
        ("notes/b.tar.txt", "corpus", "lists no URLs"),
        ("bad.zip", "corpus", "not a whole tar or zip"),
        ("in", "notes", "not a corpus"),
        ("in", "bad.zip/corpus", "is a file"),
    ],
)
def test_bad_input_is_refused_before_an_engine_starts(
    tmp_path, cli, monkeypatch, source, target, cause
):
    monkeypatch.setattr("patchspark.workflows.ingest.start_engine", None)
    (tmp_path / "empty").mkdir()
    files = {"in/0.jpg": jpeg(0), "notes/a.txt": b"milk", "notes/b.tar.txt": b"", "bad.zip": b"PK"}
    write(tmp_path, files)
    assert cause in cli("ingest", tmp_path / source, "--corpus", tmp_path / target).refusal
    assert not (tmp_path / "corpus").exists()


def test_a_systems_own_folders_are_ignored_unless_they_are_named(tmp_path, corpus):
    files = {"a.jpg": jpeg(0), "@eaDir/a.jpg/THUMB.jpg": jpeg(1), "#recycle/b.jpg": jpeg(2)}
    folder = write(tmp_path / "in", files)
    assert counts(ingest(folder, corpus)) == (1, 0, 0, 2)
    assert counts(ingest(folder / "#recycle", corpus)) == (1, 0, 0, 0)


def test_patterns_choose_among_files_and_members(tmp_path, corpus, cli):
    shard = packed({"private/c.jpg": jpeg(2), "d.jpg": jpeg(3), "e.png": jpeg(4)}, "zip")
    files = {"a.jpg": jpeg(0), "private/b.jpg": jpeg(1), "private/cut.zip": b"PK", "s.zip": shard}
    folder = write(tmp_path / "private" / "in", files | {"notes.txt": b"?"})
    patterns = ["--include", "*.jpg", "--exclude", "private", "--exclude", "D.jpg"]
    done = cli("ingest", folder, "--corpus", corpus, "--json", *patterns)
    assert [done.summary[name] for name in ("filtered", "ignored", "failed")] == [4, 1, 0]
    assert sorted(contents(corpus)) == [f"{folder}/a.jpg", f"{folder}/s.zip/d.jpg"]
    assert "did you mean 'd.jpg'" in done.err
