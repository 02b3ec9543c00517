"""`export`: which files are written, and what they are called."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pyarrow import table

import patchspark
from patchspark import InputError, Subset
from patchspark.corpus.export_names import export_names
from patchspark.corpus.table import select
from patchspark.imaging.encode import encode
from patchspark.storage.location import Location
from patchspark.storage.output import Output
from patchspark.storage.walk import walk
from tests.corpus.stock import (
    THREADS,
    exported,
    id_of,
    ingest,
    jpeg,
    packed,
    photos,
    remove,
    write,
)
from tests.pictures import photo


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
    catalog = catalog.append_column("format", pa.repeat("PNG", len(paths)))
    names = [name.lower() for name in export_names(catalog, [], colons=False)]
    assert len(set(names)) == len(paths)
    assert not any(other.startswith(f"{name}/") for name in names for other in names)
    assert not {"", ".."} & {part for name in names for part in name.split("/")}


def export(corpus, output, **keywords):
    patchspark.export(corpus=corpus, output=output, engine=THREADS, **keywords)
    return sorted(str(file.relative_to(output)) for file in output.rglob("*.jpg"))


@pytest.fixture
def pictures(tmp_path, corpus):
    folder = tmp_path / "private" / "Pictures"
    files = {"Private/deep/secret.jpg": 0, "train/a.jpg": 1, "test/c.jpg": 1, "Cafe\u0301/d.jpg": 2}
    ingest(write(folder, {name: jpeg(seed) for name, seed in files.items()}), corpus)
    return folder


@pytest.mark.parametrize(
    "glob",
    [
        "Private",
        "Private/",
        "Private/*",
        "./Private",
        "Pictures/Private",
        "deep",
        "{}/Private",
        "{}/Private/",
        "file://{}/Private",
        "{}/test/../Private",
    ],
)
def test_a_folders_name_excludes_its_contents(pictures, corpus, tmp_path, glob):
    files = export(corpus, tmp_path / "out", exclude=glob.format(pictures))
    assert files == ["Cafe\u0301/d.jpg", "test/c.jpg", "train/a.jpg"]


def test_an_accent_matches_however_it_is_stored(pictures, corpus, tmp_path):
    assert export(corpus, tmp_path / "out", include="Caf\u00e9") == ["Cafe\u0301/d.jpg"]


@pytest.mark.parametrize(
    ("glob", "hint"),
    [
        ("private/*", "did you mean 'Private/*'"),
        ("Privat", "did you mean 'Private'"),
        ("Priv*", "did you mean 'Priv*/'"),
        ("*.JPG", "differs from it in capitals"),
        ("private/Pictures", "give an absolute path"),
        ("zebra", "the names look like"),
    ],
)
def test_a_pattern_that_matches_nothing_stops_an_export(
    pictures, corpus, tmp_path, cli, glob, hint
):
    words = ["--corpus", corpus, "--exclude", "d.jpg", "--exclude", glob]
    assert hint in cli("export", *words, "--output", tmp_path / "out").refusal
    assert not (tmp_path / "out").exists()
    others = cli("info", *words, "--json")
    assert (others.summary["images"], hint in others.err) == (2, True)


def test_a_folder_that_is_ingested_later_is_seen_above_its_known_parts(tmp_path, corpus):
    ingest(photos(tmp_path / "all" / "part", [0]), corpus)
    ingest([photos(tmp_path / "all", [1]), photos(tmp_path / "other", [2])], corpus)
    assert export(corpus, tmp_path / "out", exclude="all") == ["2.jpg"]


def test_the_selected_names_are_written_and_the_manifest_shows_all(pictures, corpus, tmp_path):
    assert export(corpus, tmp_path / "out", include="train/*", manifest=True) == ["train/a.jpg"]
    (row,) = csv.DictReader((tmp_path / "out" / "manifest.csv").read_text().splitlines())
    assert (row["file"], row["source"]) == ("train/a.jpg", f"{pictures}/train/a.jpg")
    assert json.loads(row["names"]) == [f"{pictures}/test/c.jpg", f"{pictures}/train/a.jpg"]
    assert select(corpus, Subset(include="train")).catalog["source"].to_pylist() == [row["source"]]


def test_a_folder_that_was_moved_and_ingested_again_is_written_once(tmp_path, corpus):
    ingest([photos(tmp_path / name, range(2)) for name in ("here", "there")], corpus)
    assert export(corpus, tmp_path / "out") == ["0.jpg", "1.jpg"]


def test_rows_of_a_table_get_an_extension_also_from_a_plain_folder(tmp_path, corpus):
    folder = photos(tmp_path / "in", [0])
    pq.write_table(table({"image": [jpeg(0), jpeg(1), jpeg(1)]}), folder / "t.parquet")
    ingest(folder, corpus)
    assert len(files := export(corpus, tmp_path / "out")) == 4
    assert export(folder, tmp_path / "plain") == files


def test_without_follows_a_real_dedup_run(cli, tmp_path):
    def saved(seed, side):
        return encode(
            np.asarray(Image.fromarray(photo(seed, 240, 240)).resize((side, side))), "JPEG"
        )

    files = {"a.jpg": saved(0, 240), "small.jpg": saved(0, 180), "b.jpg": saved(1, 240)}
    train = write(tmp_path / "train", files | {"twin.jpg": files["b.jpg"]})
    test = write(tmp_path / "test", {"leak.jpg": files["b.jpg"]})
    patchspark.dedup(corpus=train, output=tmp_path / "copies", engine=THREADS)
    patchspark.dedup(corpus=train, against=test, output=tmp_path / "leaks", engine=THREADS)
    assert export(train, tmp_path / "one", without=tmp_path / "copies") == ["a.jpg", "b.jpg"]
    assert export(train, tmp_path / "two", without=tmp_path / "leaks") == ["a.jpg", "small.jpg"]
    both = "--without", tmp_path / "leaks", "--without", tmp_path / "copies"
    cli("export", "--corpus", train, *both, "--output", tmp_path / "both")
    assert [file.name for file in tmp_path.glob("both/*.jpg")] == ["a.jpg"]


def test_without_leaks_keeps_a_test_set_that_lies_inside_the_folder(tmp_path):
    folder = write(tmp_path / "in", {"test/a.jpg": jpeg(0), "a.jpg": jpeg(0), "b.jpg": jpeg(1)})
    row = {"group": 0, "image_id": id_of(jpeg(0))}
    listed = [
        row | {"source": str(folder / "test/a.jpg"), "keep": True, "collection": "against"},
        row | {"source": str(folder / "a.jpg"), "keep": False, "collection": "corpus"},
    ]
    leaks = Output(tmp_path / "leaks")
    with leaks.file("groups.parquet").create() as stream:
        pq.write_table(pa.Table.from_pylist(listed), stream)
    leaks.finish("dedup", {"summary": {"leaked": 1}})
    assert export(folder, tmp_path / "out", without=tmp_path / "leaks") == ["b.jpg", "test/a.jpg"]


def test_without_leaves_out_the_copies_but_never_the_last(tmp_path, corpus, caplog):
    files = {"big.jpg": jpeg(0, 48, 64), "same.jpg": jpeg(0, 48, 64), "mid.jpg": jpeg(0, 36, 48)}
    files |= {"a-small.jpg": jpeg(0), "alone.jpg": jpeg(1)}
    folder = write(tmp_path / "in", files)
    ingest(folder, corpus)
    listed = [
        {"group": 0, "image_id": id_of(content), "source": str(folder / name)}
        | {"keep": name == "same.jpg", "collection": "corpus"}
        for name, content in files.items()
        if name != "alone.jpg"
    ]
    result = Output(tmp_path / "copies")
    with result.file("groups.parquet").create() as stream:
        pq.write_table(pa.Table.from_pylist(listed), stream)
    result.finish("dedup", {"corpus": str(corpus), "summary": {}})

    def left(name, **keywords):
        return export(corpus, tmp_path / name, without=tmp_path / "copies", **keywords)

    assert left("all") == ["alone.jpg", "same.jpg"]
    assert left("other name", include=["big.jpg", "mid.jpg"]) == ["big.jpg"]
    assert not caplog.text
    remove(corpus, ids=id_of(files["big.jpg"]))
    assert left("no keeper") == ["alone.jpg", "mid.jpg"]
    assert "keeper is not among" in caplog.text
    with pytest.raises(InputError, match="about other images"):
        export(photos(tmp_path / "other", [5]), tmp_path / "out", without=tmp_path / "copies")
    with pytest.raises(InputError, match="a result of `export`"):
        export(corpus, tmp_path / "out", without=tmp_path / "all")


def test_what_a_plain_folder_cannot_give_is_counted(tmp_path, cli):
    folder = write(tmp_path / "in", {"a.jpg": jpeg(0), "a.nef": b"raw"})
    said = cli("export", "--corpus", folder, "--output", tmp_path / "out").out
    assert "Left out as unreadable: 1 file" in said
