"""A plain folder as `--corpus`."""

import os
from pathlib import Path

import pytest

import patchspark
from patchspark import InputError, PatchsparkError, Subset
from patchspark.corpus import folder_scan as plain
from patchspark.corpus.table import select
from patchspark.storage.location import Location
from patchspark.storage.walk import walk
from tests.corpus.stock import THREADS, exported, id_of, ingest, jpeg, packed, photos, write
from tests.pictures import photo


@pytest.fixture
def album(tmp_path):
    shard = {"4.jpg": jpeg(4), "4.txt": b"a caption", "again.jpg": jpeg(0)}
    files = {
        "z/copy.jpg": jpeg(1),
        "Private/no extension": jpeg(3),
        "a.tar.gz": packed(shard, "tar.gz"),
        "b.zip": packed({"é/5.jpg": jpeg(5), "in.tar": packed({"6.jpg": jpeg(6)}, "tar")}, "zip"),
        "cut.jpg": jpeg(7)[:-200],
        "notes.md": b"# Not a photo",
    }
    return write(photos(tmp_path / "album", range(3)), files)


@pytest.fixture
def examined(monkeypatch):
    """The bytes of each file that is read in order to be indexed."""
    seen, validate = [], plain.validate
    monkeypatch.setattr(
        plain, "validate", lambda content: seen.append(content) or validate(content)
    )
    return seen


def ids(corpus):
    return set(select(corpus, Subset()).catalog["image_id"].to_pylist())


@pytest.mark.parametrize(
    "subset",
    [{}, {"images": 3, "seed": 1}, {"include": ["z", "a.tar.gz"]}, {"exclude": "album/Private"}],
)
def test_the_selection_is_that_of_an_ingested_corpus(album, corpus, subset):
    ingest(album, corpus)
    ours, theirs = (select(each, Subset(**subset)) for each in (album, corpus))
    described = ["image_id", "source", "path", "format", "width", "height", "bytes", "metadata"]
    assert ours.catalog.select(described).equals(theirs.catalog.select(described))
    assert ours.names("path").equals(theirs.names("path"))


def test_matches_and_exports_are_equal_and_nothing_is_written_there(album, corpus, engine):
    before = list(walk(Location.of(album)))
    ingest(album, corpus)
    ours, theirs = (patchspark.search(photo(9), corpus=c, engine=engine) for c in (album, corpus))
    assert ours.matches.to_pylist() == theirs.matches.to_pylist()
    files = exported(album, f"{album}-out", engine)
    assert files == exported(corpus, f"{corpus}-out")
    assert (len(files), files["b.zip/in.tar/6.jpg"]) == (9, jpeg(6))
    assert list(walk(Location.of(album))) == before


def test_unreadable_files_are_skipped_and_named_on_every_run(album, cli):
    (album / "gone.jpg").symlink_to("nowhere")
    for _ in range(2):
        outcome = cli("info", "--corpus", album, "--json")
        failed = [Path(failure["source"]).name for failure in outcome.summary["failures"]]
        assert (outcome.summary["images"], failed) == (7, ["cut.jpg", "gone.jpg"])
        assert "cut.jpg" in outcome.err


def test_only_changed_files_are_read_again(album, examined):
    before, status = ids(album), os.stat(album / "2.jpg")
    examined.clear()
    assert (ids(album), examined) == (before, [])
    disguised = jpeg(2)[:-9] + b"\0" + jpeg(2)[-8:]
    write(album, {"2.jpg": disguised, "a.tar.gz": packed({"8.jpg": jpeg(8)}, "tar.gz")})
    os.utime(album / "2.jpg", ns=(status.st_atime_ns, status.st_mtime_ns))
    (album / "b.zip").unlink()
    assert ids(album) == set(map(id_of, [jpeg(0), jpeg(1), disguised, jpeg(3), jpeg(8)]))
    assert sorted(examined) == sorted([disguised, jpeg(8)])


def test_an_unchanged_folder_is_not_listed_in_earnest_again(tmp_path, monkeypatch):
    album = write(photos(tmp_path / "album", range(2)), {"cut.jpg": b"", "raw.nef": b"II*\0"})
    (album / "gone.jpg").symlink_to("nowhere")
    first = select(album, Subset())
    monkeypatch.delattr(plain, "scan_folder")
    again = select(album, Subset())
    assert (again.catalog.equals(first.catalog), len(again.failures)) == (True, 3)


def test_a_change_that_the_stamp_hides_stops_one_job_and_not_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr("patchspark.storage.walk._local_state", lambda path: (1, "frozen"))
    album = photos(tmp_path / "album", range(2))
    ids(album)
    write(album, {"1.jpg": jpeg(2)})
    with pytest.raises(PatchsparkError, match="1.jpg has changed or gone"):
        exported(album, tmp_path / "first")
    assert exported(album, tmp_path / "second") == {"0.jpg": jpeg(0), "1.jpg": jpeg(2)}


def test_a_damaged_or_unwritable_cache_changes_nothing(album, folder_cache, monkeypatch):
    expected = ids(album)
    for file in folder_cache.glob("*/*"):
        file.write_bytes(file.read_bytes().replace(b"\0", b"\1", 40))
    assert ids(album) == expected
    monkeypatch.setattr("patchspark.corpus.folder_cache._user_cache", lambda: album / "0.jpg")
    assert ids(album) == expected


def test_a_result_inside_the_folder_does_not_join_it(tmp_path):
    album = photos(tmp_path / "album", range(2))
    patchspark.export(corpus=album, output=album / "out", engine=THREADS)
    patchspark.reconstruct(photo(9), corpus=album, output=album / "mosaic", engine=THREADS)
    assert len(select(album, Subset()).names()) == 2
    assert ids(album / "out") == ids(album)
    photos(album / "out", [5])
    assert ids(album) == {id_of(jpeg(seed)) for seed in (0, 1, 5)}


def test_what_was_exported_from_elsewhere_is_a_corpus(tmp_path):
    patchspark.export(corpus=photos(tmp_path / "a", [0]), output=tmp_path / "b/c", engine=THREADS)
    assert ids(tmp_path / "b") == ids(tmp_path / "b/c") == {id_of(jpeg(0))}


def test_export_never_replaces_an_original(album):
    with pytest.raises(InputError, match="its own input"):
        patchspark.export(corpus=album, output=album, overwrite=True, engine=THREADS)


def test_what_a_plain_folder_cannot_do_is_refused(album, cli, tmp_path):
    for words in (["remove", "--source", "0.jpg"], ["compact"], ["ingest", album / "z"]):
        assert "plain folder" in cli(*words, "--corpus", album).refusal
    assert "no versions" in cli("info", "--corpus", album, "--corpus-version", 1).refusal
    bad = write(tmp_path / "bad", {"a.jpg": b""})
    assert "a.jpg: the file is empty" in cli("info", "--corpus", bad).refusal
