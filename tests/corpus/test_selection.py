import math
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchspark import InputError, Subset
from patchspark.corpus.columns import last_row_of_each_id
from patchspark.corpus.globs import matches
from patchspark.corpus.index import SegmentStore
from patchspark.corpus.table import Opened, open_corpus, select
from patchspark.storage.location import Location
from tests.corpus.stock import ingest, photos

NAMES = ["/cathy/a1.jpg", "/cathy/a[1].jpg", "/cathy/val/cat.png", "/cathy/val/x/b2.jpg"]


@pytest.fixture(scope="module")
def forty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forty")
    ingest(photos(folder / "in", range(40)), folder / "corpus")
    return folder / "corpus"


def ids(corpus, **subset):
    return select(corpus, Subset(**subset)).catalog["image_id"].to_pylist()


@pytest.mark.parametrize(
    ("glob", "rows"),
    [
        ("*.jpg", [0, 1, 3]),
        ("cat*", [2]),
        ("val/*", [2, 3]),
        ("./val/", [2, 3]),
        ("val/*.jpg", []),
        ("val/**.jpg", [3]),
        ("val/**/*.*", [2, 3]),
        ("val/**/*", [2, 3]),
        ("/cathy/**/a1.jpg", [0]),
        ("**/at.png", []),
        ("*val*", [2, 3]),
        ("/cathy/a?.jpg", [0]),
        ("a[1].jpg", [1]),
        ("[a-b][!1].jpg", [3]),
        ("1.jpg", []),
        ("(", []),
    ],
)
def test_globs(glob, rows):
    assert np.flatnonzero(matches(pa.table({"name": NAMES, "seen": NAMES}), glob)).tolist() == rows


def test_filters_combine_and_an_empty_choice_is_refused(forty):
    chosen = select(forty, Subset(include=["1?.jpg", "2.jpg"], exclude="1[1-9].jpg"))
    names = sorted(name.rpartition("/")[2] for name in chosen.catalog["source"].to_pylist())
    assert names == ["10.jpg", "2.jpg"]
    with pytest.raises(InputError, match="leaves no image"):
        ids(forty, include="*.png")


def test_an_opened_corpus_is_read_again_only_after_a_change(tmp_path, corpus):
    ingest(photos(tmp_path / "in", range(2)), corpus)
    opened = Opened(Location.of(corpus))
    assert open_corpus(opened) is open_corpus(opened)
    ingest(photos(tmp_path / "in", range(3)), corpus)
    assert (len(ids(opened)), len(ids(opened, corpus_version=1))) == (3, 2)


def test_subsets_are_nested_seeded_and_independent_of_storage(forty, tmp_path, small_rounds):
    assert ids(forty) == sorted(ids(forty, images=99))
    assert set(ids(forty, images=5)) < set(ids(forty, images=20))
    assert len({tuple(ids(forty, images=5, seed=seed)) for seed in range(10)}) == 10
    ingest(photos(tmp_path / "in", range(40)), tmp_path / "other")
    assert ids(tmp_path / "other", images=7) == ids(forty, images=7)


@pytest.mark.parametrize("count", [1, 3, 64])
def test_partitions_hold_each_image_once_under_its_number(forty, count):
    selection = select(forty, Subset())
    partitions = selection.partitions(count, np.arange(0, 40, 2))
    read = sorted((image.number, image.image_id) for part in partitions for image in part.read())
    assert read == list(enumerate(ids(forty)))[::2]
    assert len(partitions) == min(count, 20)


@given(st.lists(st.tuples(st.sampled_from("0af"), st.sampled_from("01")), max_size=12))
def test_the_last_row_of_an_id_counts_even_among_ids_that_start_alike(pairs):
    listed = [start * 63 + end for start, end in pairs]
    column = pa.chunked_array([listed[:3], listed[3:]], pa.string())
    last = {image_id: row for row, image_id in enumerate(listed)}
    assert last_row_of_each_id(column).tolist() == [last[key] for key in sorted(last)]


def test_the_index_stays_a_few_files_however_many_commits_it_has(tmp_path):
    index, segments = SegmentStore(Location.of(tmp_path)), ()
    for number in range(200):
        segments = index.append(segments, pa.table({"n": [number]}), "names")
        assert len(segments) <= 3 * math.log(200, 4)
    schema = pa.schema([("n", pa.int64())])
    assert SegmentStore(Location.of(tmp_path)).read(segments, schema)["n"].to_pylist() == list(
        range(200)
    )
    assert len(list(tmp_path.rglob("*.parquet"))) == 200


def test_selecting_and_reading_import_nothing_heavy(forty):
    program = f"""
import sys
from patchspark.corpus.table import Subset, select
for partition in select({str(forty)!r}, Subset(images=3, include="*.jpg")).partitions(2):
    [image.pixels() for image in partition.read()]
print(*{{"pandas", "pyarrow.dataset", "aiohttp", "deltalake", "pillow_heif"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
