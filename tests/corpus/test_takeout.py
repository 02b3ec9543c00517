import json

import pytest

import patchspark
from tests.corpus.stock import (
    compact,
    counts,
    ingest,
    jpeg,
    metadata,
    on_disk,
    packed,
    remove,
    repair,
    write,
)

LONG = "Screenshot_20240101-120000_Samsung Internet Beta.jpg"
SIDECARS = {
    "a.jpg": "a.jpg.json",
    "a-edited.jpg": "a.jpg.json",
    "a(1).jpg": "a.jpg(1).json",
    "b.JPG": "b.JPG.supplemental-metadata.json",
    "b(2).JPG": "b.JPG.supplemental-metadata(2).json",
    "c (3).jpg": "c (3).jpg.json",
    "d.jpg": "d.json",
    "PXL_20240101_120000000.MP.jpg": "PXL_20240101_120000000.MP.jpg.supplemental-met.json",
    f"{LONG[:47]}.jpg": f"{LONG[:46]}.json",
}


def notes(name):
    return {"description": f"été, {name}", "photoTakenTime": {"timestamp": "1704110400"}}


@pytest.mark.parametrize("form", ["folder", "zip", "two zips"])
def test_takeouts_sidecars_are_the_metadata_of_their_photos(tmp_path, corpus, form):
    photos = {f"Takeout/2024/{n}": jpeg(seed) for seed, n in enumerate([*SIDECARS, "a(2).jpg"])}
    sidecars = {f"Takeout/2024/{n}": json.dumps(notes(n)).encode() for n in SIDECARS.values()}
    files = {
        "folder": photos | sidecars,
        "zip": {"1.zip": packed(photos | sidecars, "zip")},
        "two zips": {"1.zip": packed(photos, "zip"), "2.zip": packed(sidecars, "zip")},
    }[form]
    assert counts(ingest(write(tmp_path / "in", files), corpus)) == (10, 0, 0, 8)
    expected = {photo: notes(name) for photo, name in SIDECARS.items()}
    assert metadata(corpus) == expected | {"a(2).jpg": {}}
    for other in ("a.txt", "b.txt"):  # The second time, the archives are known from the cache.
        folder = write(tmp_path / "in", {other: b"?"})
        assert patchspark.open(folder).catalog == patchspark.open(corpus).catalog


def test_a_sidecar_that_is_no_use_does_not_cost_the_photo(tmp_path, corpus, caplog):
    files = {"a.jpg": jpeg(0), "a.jpg.json": b"[" * 99_999, "b.jpg": jpeg(1), "b.json": b'{"x":1}'}
    ingest(write(tmp_path / "in", files), corpus)
    assert metadata(corpus) == {"a.jpg": {}, "b.jpg": {}}
    assert "a.jpg.json is not valid JSON" in caplog.text


def test_a_sidecar_that_comes_later_is_picked_up(tmp_path, corpus):
    def seen():
        catalog = patchspark.open(corpus).catalog.sort_by("source")
        return [json.loads(text) for text in catalog["metadata"].to_pylist()]

    folder = write(tmp_path / "in", {"a.jpg": jpeg(0), "b.jpg": jpeg(1)})
    ingest(folder, corpus)
    write(folder, {"a.jpg.json": json.dumps(notes("first") | {"rare": "kept"}).encode()})
    assert ingest(folder, corpus).summary["amended"] == 1
    write(folder, {"a.jpg.json": json.dumps(notes("second")).encode(), "a.jpg": jpeg(0)})
    version = ingest(folder, corpus).summary["version"]
    expected = notes("second") | {"rare": "kept"}
    assert seen() == [expected, {}]
    assert ingest(folder, corpus).summary["version"] == version
    next(corpus.glob("_index/catalog-*")).write_bytes(b"")
    repair(corpus)
    assert seen() == [expected, {}]
    compact(corpus)
    assert metadata(corpus) == {"a.jpg": expected, "b.jpg": {}}
    remove(corpus, source="a.jpg", purge=True)
    assert b"kept" not in on_disk(corpus)
