"""Tables and arrays give what the same photos in a folder give."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import patchspark
from patchspark.imaging.decode import decode, to_float
from tests.corpus.stock import THREADS, contents, counts, exported, ingest, jpeg, metadata, write
from tests.pictures import photo, save

FILES = {f"{seed}.jpg": jpeg(seed) for seed in range(5)}
PAIRS = [{"bytes": content, "path": name} for name, content in FILES.items()]
HUGGING_FACE = pa.table({"image": PAIRS, "label": range(5)})


def parquet(table, **settings):
    buffer = io.BytesIO()
    pq.write_table(table, buffer, **settings)
    return buffer.getvalue()


def assert_holds_the_files(corpus, tmp_path):
    assert exported(corpus, tmp_path / "out") == FILES
    assert metadata(corpus) == {f"{seed}.jpg": {"label": seed} for seed in range(5)}


def test_a_hugging_face_folder_goes_in_once(tmp_path, corpus, engine, small_rounds):
    files = {"data/train.parquet": parquet(HUGGING_FACE, row_group_size=3), "README.md": b"#"}
    folder = write(tmp_path / "in", files)
    assert counts(ingest(folder, corpus, engine)) == (5, 0, 0, 1)
    assert contents(corpus) == {f"{folder}/data/train.parquet/{n}": c for n, c in FILES.items()}
    assert metadata(corpus)["3.jpg"] == {"label": 3}
    assert ingest(folder, corpus).summary["unchanged"] == 5


def test_a_folder_of_tables_is_read_in_place(tmp_path):
    folders = write(tmp_path / "a", FILES), write(tmp_path / "b", {"0.pq": parquet(HUGGING_FACE)})
    files, rows = map(patchspark.open, folders)
    assert files.catalog["image_id"] == rows.catalog["image_id"]
    for image_id in files.catalog["image_id"]:
        assert np.array_equal(files.pixels(image_id), rows.pixels(image_id))


def test_img2dataset_rows_are_read_and_not_fetched_again(tmp_path, corpus):
    table = {
        "url": ["http://a.test/1?token=abc", "http://a.test/2", "http://a.test/3"],
        "key": ["000", "001", "002"],
        "status": ["success", "failed_to_download", "success"],
        "license": ["cc0", "cc0", "mine"],
        "jpg": [jpeg(0), None, jpeg(2)],
    }
    file = write(tmp_path, {"0.parquet": parquet(pa.table(table))}) / "0.parquet"
    result = ingest(file, corpus, licence="cc0")
    assert result.failures == [(f"{file}/001.jpg", "the row holds no image bytes")]
    assert contents(corpus) == {f"{file}/000.jpg": jpeg(0)}
    assert metadata(corpus)["000.jpg"]["url"].startswith("http://a.test/1?token=~")


def test_the_column_is_known_by_its_bytes_or_chosen(tmp_path, corpus):
    columns = {"hash": [b"\1"] * 2, "before": [jpeg(0), b"?"], "score": [[float("nan"), 1]] * 2}
    write(tmp_path, {"a.parquet": parquet(pa.table(columns))})
    assert counts(ingest(tmp_path / "a.parquet", corpus)) == (1, 0, 1, 0)
    assert exported(corpus, tmp_path / "out") == {"row-0.jpg": jpeg(0)}
    assert metadata(corpus) == {"row-0": {"score": [None, 1]}}
    both = pa.table(columns | {"after": [jpeg(1), jpeg(2)]})
    with pytest.raises(patchspark.InputError, match="images in 'before', 'after': choose"):
        ingest(both, corpus)
    assert counts(ingest(both, corpus, image_column="after")) == (2, 0, 0, 0)


def test_a_damaged_table_in_a_folder_fails_by_name(tmp_path, corpus):
    whole = parquet(HUGGING_FACE)
    result = ingest(write(tmp_path / "in", {"a.parquet": whole, "b.parquet": whole[:-9]}), corpus)
    assert result.summary["added"] == 5
    assert "not a readable Parquet" in dict(result.failures)[f"{tmp_path}/in/b.parquet"]


def test_another_corpus_in_the_folder_is_not_read(tmp_path, corpus):
    ingest(write(tmp_path / "theirs", {"a.jpg": jpeg(9)}), tmp_path / "in" / "other")
    ingest(write(tmp_path / "in", FILES), corpus)
    assert sorted(contents(corpus).values()) == sorted(FILES.values())


@pytest.mark.parametrize(
    "convert", [lambda table: table, pa.Table.to_pandas, pa.Table.to_reader], ids=range(3)
)
def test_a_table_in_memory_goes_in_once(tmp_path, corpus, convert):
    assert counts(ingest(convert(HUGGING_FACE), corpus)) == (5, 0, 0, 0)
    assert_holds_the_files(corpus, tmp_path)
    assert ingest(convert(HUGGING_FACE), corpus).summary["unchanged"] == 5
    assert not list((corpus / "_staging").iterdir())


def test_a_spark_frame_stays_on_the_executors(tmp_path, corpus, spark, monkeypatch):
    frame = spark.read.format("binaryFile").load(str(write(tmp_path / "in", FILES)))
    frame = frame.selectExpr("path", "content", "modificationTime").repartition(3)
    monkeypatch.setattr("patchspark.corpus.ingestion.intake.validate", None)  # In the driver.
    assert counts(patchspark.ingest(frame, corpus=corpus)) == (5, 0, 0, 0)
    assert exported(corpus, tmp_path / "out") == {f"in/{n}": c for n, c in FILES.items()}


@pytest.mark.parametrize("root", ["/home/ann/", "file:/ann/", "C:\\ann\\", "https://host/ann/"])
def test_absolute_paths_keep_the_folders_that_tell_rows_apart(tmp_path, corpus, root):
    files = {"train/cat/1.jpg": jpeg(0), "train/dog/1.jpg": jpeg(1), "test/cat/1.jpg": jpeg(2)}
    pairs = [{"bytes": content, "path": root + name} for name, content in files.items()]
    ingest(write(tmp_path, {"0.pq": parquet(pa.table({"image": pairs}))}) / "0.pq", corpus)
    assert exported(corpus, tmp_path / "out") == files
    assert len(patchspark.info(corpus=corpus, exclude="test").catalog) == 2


def test_pandas_cells_may_be_images_or_of_mixed_types(corpus):
    cells = {"picture": [photo(0), Image.fromarray(photo(1)), None], "note": [1, "two", None]}
    frame = pd.DataFrame(cells, pd.Index(["a", "b", "c"], name="key"))
    assert counts(ingest(frame, corpus)) == (2, 0, 1, 0)
    assert metadata(corpus) == {"a": {"key": "a", "note": "1"}, "b": {"key": "b", "note": "two"}}


def test_columns_that_parquet_cannot_hold_are_metadata_too(corpus):
    cells = {"image": [jpeg(0)], "exif": [{}], "age": pd.cut([3], [0, 5]), "key": ["a"]}
    assert counts(ingest(pd.DataFrame(cells), corpus)) == (1, 0, 0, 0)
    assert metadata(corpus) == {"a": {"exif": {}, "age": {"left": 0, "right": 5}, "key": "a"}}


@pytest.mark.parametrize("as_file", [False, True])
def test_a_date_that_python_cannot_hold_costs_no_image(tmp_path, corpus, as_file):
    table = pa.table({"image": PAIRS[:2], "taken": pa.array([0, -719_500], pa.date32())})
    ingest(write(tmp_path / "in", {"0.parquet": parquet(table)}) if as_file else table, corpus)
    assert metadata(corpus) == {"0.jpg": {"taken": "1970-01-01"}, "1.jpg": {"taken": "0000-01-29"}}


def test_a_bytearray_is_an_image_file(corpus):
    ingest([bytearray(jpeg(0))], corpus)
    assert list(contents(corpus).values()) == [jpeg(0)]


def test_a_frame_may_list_urls(corpus, site):
    frame = pd.DataFrame({"url": [site.add("/a.jpg", jpeg(0))], "caption": ["a cat"]})
    ingest(frame, corpus, allow_private_urls=True)
    assert metadata(corpus) == {"a.jpg": {"caption": "a cat"}}


def test_arrays_lose_nothing(tmp_path, corpus):
    deep = np.random.default_rng(0).integers(0, 65536, (9, 8, 3), np.uint16)
    batch = np.stack([photo(0), photo(1)])
    assert counts(ingest([batch, deep, deep[::-1] / 65535], corpus)) == (4, 0, 0, 0)
    files = exported(corpus, tmp_path / "out")
    for number, expected in enumerate([*batch, deep, deep[::-1]]):
        assert np.array_equal(to_float(decode(files[f"{number}.png"])), to_float(expected))
    assert counts(ingest(save(photo(0), tmp_path / "a.png"), corpus)) == (0, 1, 0, 0)


def test_a_pil_image_is_its_file_until_it_is_changed(tmp_path, corpus):
    write(tmp_path, FILES)
    with Image.open(tmp_path / "0.jpg") as same, Image.open(tmp_path / "1.jpg") as changed:
        changed.paste("red", (0, 0, 4, 4))
        ingest([same, changed, Image.open(io.BytesIO(jpeg(2))), jpeg(3)], corpus)
        files = exported(corpus, tmp_path / "out")
        assert np.array_equal(decode(files.pop("1.jpg.png")), changed)
    assert files == {name: FILES[name] for name in ("0.jpg", "2.jpg", "3.jpg")}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (pa.table({"path": ["a.jpg"]}), r"holds no images.*'path' \(string\)"),
        (HUGGING_FACE[:0], "no rows"),
        ([photo(0), np.zeros((3, 9, 9), np.uint8)], "image 1 has shape"),
        ({"image": jpeg(0)}, "not dict"),
        (7, "not int"),
    ],
)
def test_what_holds_no_images_is_refused(corpus, source, cause):
    with pytest.raises(patchspark.InputError, match=cause):
        patchspark.ingest(source, corpus=corpus, engine=THREADS)
    assert not corpus.exists()
