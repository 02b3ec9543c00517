import time
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import patchspark
from patchspark import PatchsparkError, Subset
from patchspark.core.aspect.loader import Shard
from patchspark.core.aspect.rows import prepare_rows
from patchspark.core.aspect.splits import image_ids
from patchspark.corpus.reader import ImageRecord
from patchspark.corpus.table import select
from patchspark.engines.start import start_engine
from patchspark.storage.location import Location
from tests.pictures import photo, save


def rows_of(corpus, folder, engine="threads"):
    with start_engine(engine) as running:
        return prepare_rows(running, select(corpus, Subset()), Location.of(folder), "Rows")


@pytest.fixture(scope="module")
def rows(made_up_corpus):
    return rows_of(made_up_corpus, made_up_corpus.parent / "rows")


def ids_of(shard, seed=(0, 1)):
    return [row.image_id for batch in shard.row_batches(seed) for row in batch]


@pytest.mark.parametrize("ranks", [1, 2, 3, 5])
def test_each_image_reaches_exactly_one_rank_however_uneven_the_shards(made_up_corpus, rows, ranks):
    assert rows.group_sizes == [8, 8, 5]
    shards = [Shard(rows, rank, ranks, batch_size=4) for rank in range(ranks)]
    seen = [image_id for shard in shards for image_id in ids_of(shard)]
    assert sorted(seen) == image_ids(select(made_up_corpus, Subset()))
    assert len({shard.steps for shard in shards}) == 1


def test_an_image_that_cannot_be_decoded_is_left_out_and_named(
    made_up_corpus, tmp_path, monkeypatch, caplog
):
    bad, pixels = select(made_up_corpus, Subset()).catalog.to_pylist()[3], ImageRecord.pixels

    def cut_short(image):
        is_bad = image.image_id == bad["image_id"]
        return pixels(replace(image, content=image.content[:40]) if is_bad else image)

    monkeypatch.setattr(ImageRecord, "pixels", cut_short)
    seen = ids_of(Shard(rows_of(made_up_corpus, tmp_path), 0, 1, 4))
    assert len(seen) == 20 and bad["image_id"] not in seen
    assert bad["source"] in caplog.text


def test_the_last_batch_is_not_left_with_one_image(rows):
    assert [len(batch) for batch in Shard(rows, 0, 1, 10).row_batches((0,))] == [7, 7, 7]


def test_the_order_follows_the_seed_even_when_it_is_zero(rows):
    shard = Shard(rows, 0, 1, 4)
    assert ids_of(shard, (0, 0)) == ids_of(shard, (0, 0)) != ids_of(shard, (0, 1))


def test_batches_do_not_depend_on_the_number_of_decoding_threads(rows):
    def make(photos, ratios, random):
        assert [picture.width / picture.height for picture in photos] == ratios
        return [picture.tobytes() for picture in photos], random.random()

    one, three = (list(Shard(rows, 0, 1, 4).batches(make, (0,), threads)) for threads in (1, 3))
    assert len(one) == 6
    assert one == three


def test_both_engines_write_the_same_rows(made_up_corpus, rows, tmp_path, engine):
    again = rows_of(made_up_corpus, tmp_path, engine)
    name = rows.files[0].name
    assert (again.folder / name).read_bytes() == (rows.folder / name).read_bytes()


def test_the_label_is_the_upright_ratio(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(photo(0, 40, 60), tmp_path / "turned.jpg", exif=exif)
    patchspark.ingest(tmp_path / "turned.jpg", corpus=tmp_path / "corpus", engine="threads")
    shard = Shard(rows_of(tmp_path / "corpus", tmp_path / "rows"), 0, 1, 2)
    [seen] = shard.batches(lambda photos, ratios, _: (photos[0].size, ratios[0]), (0,), 1)
    assert seen == ((40, 60), 40 / 60)


def test_rows_survive_the_race_in_petastorms_thread_pool(rows, monkeypatch):
    """The reader finds nothing in flight, and all row groups go out before its next check."""
    shard = Shard(rows, 0, 1, 4)
    expected = ids_of(shard)
    from petastorm.workers_pool.ventilator import ConcurrentVentilator

    start, completed = ConcurrentVentilator.start, ConcurrentVentilator.completed
    waiting = []

    def start_late(ventilator):
        if ventilator in waiting:
            waiting.remove(ventilator)
            start(ventilator)
            while not completed(ventilator):
                time.sleep(0.001)
        return completed(ventilator)

    monkeypatch.setattr(
        ConcurrentVentilator, "start", lambda ventilator: waiting.append(ventilator)
    )
    monkeypatch.setattr(ConcurrentVentilator, "completed", start_late)
    assert ids_of(shard) == expected


def test_a_shortened_row_file_is_an_error(made_up_corpus, tmp_path):
    rows = rows_of(made_up_corpus, tmp_path)
    file = tmp_path / rows.files[0].name
    pq.write_table(pq.read_table(file)[:16], file)
    with pytest.raises(PatchsparkError, match="rows are missing"):
        ids_of(Shard(rows, 0, 1, 4))


def test_the_adapter_leaves_numpy_and_pyarrow_as_they_are(rows):
    ids_of(Shard(rows, 0, 1, 4))
    assert not hasattr(np, "unicode_")
    assert not hasattr(pq, "ParquetDatasetPiece")
