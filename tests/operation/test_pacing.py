from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import patchspark
from patchspark.corpus.selection import Selection
from patchspark.engines.base import one_ahead
from patchspark.scan.pacing import Pacer
from patchspark.storage.location import Location
from tests.pictures import save


def paced(sides, workers, guess, seconds_per_megapixel=0.1):
    """The batches of a pretended scan of square images."""
    count = len(sides)
    names = [f"{number:06}" for number in range(count)]
    stored = {"file": ["a"] * count, "row_group": [0] * count, "row": np.arange(count)[::-1]}
    catalog = {"image_id": names, "source": names, "width": sides, "height": sides, **stored}
    selection = Selection(Location.of("corpus"), 0, pa.table(catalog))
    pacer = Pacer(
        SimpleNamespace(workers=workers, name="spark"), selection, np.arange(count), guess
    )
    batches, finished = [], []
    for batch in one_ahead(pacer.batches()):
        batches.append([part.megapixels * seconds_per_megapixel for part in batch])
        finished += pacer.finish_batch(sum(batches[-1])).tolist()
        numbers = [number for part in batch for number in part.entries["number"].to_pylist()]
        assert finished[-len(numbers) :] == numbers
    assert sorted(finished) == list(range(count))
    return batches


def test_a_short_scan_is_one_batch():
    assert len(paced([500] * 30, workers=2, guess=1e-7)) == 1


def test_parts_are_balanced_by_pixels_and_not_by_count():
    for parts in paced([1000] * 400 + [100] * 20_000, workers=4, guess=1e-7):
        assert max(parts) - min(parts) <= 0.2001


def test_parts_settle_at_some_seconds_whatever_the_guess_and_shorten_at_the_end():
    for guess in (None, 1e-7, 1e-5):
        longest = [max(parts) for parts in paced([1000] * 5000, workers=4, guess=guess)]
        assert 2.5 < np.median(longest) <= max(longest) < 3.5
        assert longest[-1] < 1


@pytest.mark.parametrize("options", [{}, {"per_source": 1}, {"metric": "l1"}, {"method": "kdtree"}])
def test_thresholds_shared_between_batches_do_not_change_the_result(
    library, engine, options, monkeypatch
):
    for name, level in (("flat", 90), ("flatter", 91), ("flattest", 92)):
        flat = save(np.full((30, 40, 3), level, np.uint8), library.folder / f"{name}.png")
        patchspark.ingest(flat, corpus=library.corpus, engine="threads")
    queries = [library.query, np.zeros((20, 20, 3), np.uint8)]
    whole = library.search(queries=queries, **options).matches
    monkeypatch.setattr(Pacer, "_batch_work", lambda *_: 0)
    assert library.search(queries=queries, engine=engine, **options).matches == whole


def test_many_tiny_images_are_not_one_batch():
    assert len(paced([8] * 100_000, workers=2, guess=5e-8, seconds_per_megapixel=20)) > 10
