import json
import threading
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import patchspark
from patchspark import EngineOptions, QueryOptions, SearchOptions, Subset
from patchspark.core.search import queries
from tests.pictures import photo, save
from tests.search.reference import patches_of

FEW = QueryOptions(sample=40)


def read(path):
    return np.asarray(Image.open(path).convert("RGB"))


def search(images, corpus, patches=FEW, subset=None, engine="threads", **options):
    settings = {"options": SearchOptions(**{"k": 10, **options}), "subset": subset or Subset()}
    return patchspark.search(images, corpus=corpus, patches=patches, engine=engine, **settings)


@pytest.fixture
def run(cli, corpus, tmp_path):
    def search_command(*words):
        where = ["--corpus", corpus, "--output", tmp_path / "out"]
        return cli("search", *where, "--engine", "threads", "--json", *words)

    return search_command


def test_the_command_writes_true_matches_in_order(run, query, photos, tmp_path):
    summary = run(query, "--sample", 30, "-k", 7, "--patch-size", 5).summary
    table = pq.read_table(tmp_path / "out" / "matches.parquet")
    assert " ".join(table.column_names) == (
        "query_image query_row query_col rank distance image_id source row col scale"
    )
    options = SearchOptions(patch_size=5)
    wanted = patches_of(read(query), options)
    stored = {file.name: patches_of(read(file), options) for file in photos.iterdir()}
    everything = np.concatenate([patches.reshape(-1, 75) for patches in stored.values()])
    rows = table.to_pylist()
    for first in range(0, len(rows), 7):
        found = rows[first : first + 7]
        vector = wanted[found[0]["query_row"], found[0]["query_col"]]
        best = np.sort(np.linalg.norm(everything - vector, axis=1))[:7]
        for rank, row in enumerate(found):
            patch = stored[Path(row["source"]).name][row["row"], row["col"]]
            assert (row["rank"], row["scale"]) == (rank, 1)
            assert row["distance"] == pytest.approx(best[rank], abs=1e-4)
            assert row["distance"] == pytest.approx(np.linalg.norm(patch - vector), abs=1e-4)
        keys = [(row["distance"], row["image_id"], row["row"], row["col"]) for row in found]
        assert keys == sorted(keys)
    assert len({(row["query_row"], row["query_col"]) for row in rows}) == summary["queries"] == 30
    assert (summary["images_searched"], summary["patches_searched"]) == (11, len(everything))
    assert set(summary["seconds"]) == {"setup", "map", "reduce", "total"}
    assert json.loads((tmp_path / "out" / "run.json").read_text())["summary"] == summary


@pytest.mark.parametrize("method", ["exact", "adaptive-lsh"])
def test_engines_and_partitionings_give_identical_matches(
    monkeypatch, query, corpus, spark, method
):
    monkeypatch.setattr("patchspark.core.search.fold._POOLING_SECONDS", 0)
    engines = [spark, *(EngineOptions(engine="threads", workers=n) for n in (1, 3, 7))]
    first, *others = (search(query, corpus, engine=e, method=method).matches for e in engines)
    assert len(first) == 400
    assert all(first.equals(other) for other in others)


def test_blocks_of_queries_do_not_change_the_result(monkeypatch, query, photos, corpus):
    images = [query, photos / "photo-1.png"]
    whole = search(images, corpus)
    monkeypatch.setattr(queries, "_BLOCK_BYTES", 10_000)
    split = search(images, corpus)
    assert split.matches.equals(whole.matches)
    assert split.summary["patches_searched"] == whole.summary["patches_searched"]


def test_a_query_leaves_out_only_its_own_copy(photos, corpus):
    own, other = photos / "photo-1.png", photos / "photo-2.png"
    rows = search([own, other], corpus).matches.to_pylist()
    pairs = {(Path(row["query_image"]).name, Path(row["source"]).name) for row in rows}
    assert (own.name, own.name) not in pairs
    assert (other.name, own.name) in pairs
    for row in search(own, corpus, k=1, include_self=True).matches.to_pylist():
        assert (row["distance"], row["row"], row["col"]) == (0, row["query_row"], row["query_col"])


def test_k_beyond_the_corpus_gives_the_real_matches_and_a_notice(run, query):
    outcome = run(query, "--at", "0,0", "-k", 10**7, "--include", "screen-0.png")
    assert outcome.summary["matches"] == outcome.summary["patches_searched"] == 43 * 59
    assert "fewer than" in outcome.err


def test_a_corpus_with_no_patch_gives_no_rows(run, query):
    assert run(query, "--include", "dot.png").summary["matches"] == 0


def test_a_cut_from_a_12_megapixel_photo_is_found_at_its_place(tmp_path):
    large = np.random.default_rng(0).integers(0, 32, (3000, 4000, 3), np.uint8)
    large += np.tile(photo(0, 300, 400) // 2, (10, 10, 1))
    patchspark.ingest(save(large, tmp_path / "large.bmp"), corpus=tmp_path / "c", engine="threads")
    # The cut lies across the corner of four tiles.
    middle = QueryOptions(stride=5, region=(16, 16, 64, 64))
    for row in search(large[1160:1240, 1240:1320], tmp_path / "c", middle, k=1).matches.to_pylist():
        assert (row["row"] - row["query_row"], row["col"] - row["query_col"]) == (1160, 1240)
        assert row["distance"] == 0


def test_queries_with_the_same_name_are_told_apart(corpus, tmp_path):
    names = ["100APPLE/IMG_0001.JPG", "101APPLE/IMG_0001.JPG", "IMG_0001.png"]
    for seed, name in enumerate(names):
        save(photo(50 + seed), tmp_path / "phone" / name)
    labels = set(search(tmp_path / "phone", corpus).matches["query_image"].to_pylist())
    assert labels == {str(tmp_path / "phone" / name) for name in names}


@pytest.mark.parametrize(
    ("patches", "corners"),
    [
        (QueryOptions(at=(3, 4)), [(3, 4)]),
        (QueryOptions(at=[(3, 4), (42, 58), (3, 4)]), [(3, 4), (42, 58)]),
        (QueryOptions(stride=40), [(0, 0), (0, 40), (40, 0), (40, 40)]),
        (QueryOptions(region=(10, 20, 16, 27)), [(10, 20), (10, 21)]),
    ],
)
def test_chosen_patches(query, corpus, patches, corners):
    rows = search(query, corpus, patches, k=1).matches.to_pylist()
    assert [(row["query_row"], row["query_col"]) for row in rows] == corners


def test_the_seed_decides_the_sample(query, corpus):
    first, again, other = (search(query, corpus, seed=seed).matches for seed in (0, 0, 1))
    assert first.equals(again)
    assert first["query_col"] != other["query_col"]


def test_a_subset_still_gives_k_matches(query, corpus):
    found = search(query, corpus, subset=Subset(images=2, exclude="dot*"))
    assert (found.summary["images_searched"], len(found.matches)) == (2, 400)


def test_max_side_searches_the_reduced_image(photos, corpus):
    reduced = np.asarray(Image.open(photos / "photo-0.png").resize((35, 20), Image.LANCZOS))
    found = search(reduced, corpus, k=1, max_side=35).matches
    assert found["row"] == found["query_row"]
    assert set(found["scale"].to_pylist()) == {0.5}
    assert set(found["distance"].to_pylist()) == {0}


def test_arrays_of_patches_go_in_and_pixels_come_out(photos, corpus, engine):
    pixels = read(photos / "photo-3.png")
    patches = np.stack([pixels[5:13, 9:17], pixels[20:28, 30:38]])
    options = SearchOptions(k=1, patch_size=8)
    found = patchspark.search_patches(patches, corpus=corpus, options=options, engine=engine)
    assert found.select(["query", "row", "col"]).to_pydict() == {
        "query": [0, 1],
        "row": [5, 20],
        "col": [9, 30],
    }
    fetched = patchspark.fetch_patches(found, corpus=corpus, options=options, engine=engine)
    np.testing.assert_allclose(fetched, patches / 255, atol=1e-6)


def test_patches_of_a_feature_are_searched_as_that_feature(photos, corpus):
    patch = patchspark.feature_planes(photos / "photo-3.png")[None, 5:11, 9:15]
    best = patchspark.search_patches(patch, corpus=corpus, feature="highband", engine="threads")
    assert best.select(["row", "col", "distance"]).to_pylist()[0] == {
        "row": 5,
        "col": 9,
        "distance": 0,
    }


released = threading.Event()


def stuck_on_the_dot(pixels):
    if pixels.shape[0] == 1:
        released.wait(60)
    return pixels


def broken_on_the_dot(pixels):
    return pixels * (1 // (pixels.shape[0] - 1) + 1)


def test_a_stuck_image_fails_by_name_and_leaves_no_result(run, query, tmp_path):
    outcome = run(query, "--feature", f"{__name__}:stuck_on_the_dot", "--image-timeout", 1)
    released.set()
    assert (outcome.status, "dot.png" in outcome.err) == (1, True)
    assert not list((tmp_path / "out").glob("[!.]*"))


def test_a_failing_feature_names_the_image(run, query):
    assert "dot.png" in run(query, "--feature", f"{__name__}:broken_on_the_dot").refusal


def test_an_output_is_replaced_only_on_request_and_only_our_files(run, query, tmp_path):
    assert run(query, "--sample", 5, "-k", 1).summary["matches"] == 5
    (tmp_path / "out" / "notes.txt").write_text("mine")
    assert "--overwrite" in run(query).refusal
    assert run(query, "--sample", 6, "-k", 1, "--overwrite").summary["matches"] == 6
    assert pq.read_metadata(tmp_path / "out" / "matches.parquet").num_rows == 6
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("query.png --corpus nowhere", "no corpus"),
        ("empty", "holds no images"),
        ("missing.png", "does not exist"),
        ("half.jpg", "cannot read half.jpg"),
        ("query.png -k 0", "-k must be at least 1"),
        ("query.png --patch-size 33", "at most 32"),
        ("tiny.png", "5x4, smaller than the 6x6 patch"),
        ("query.png --at 43,0", "row from 0 to 42"),
        ("query.png --at 3", "ROW,COL"),
        ("query.png --region 0,0,5,5", "holds no 6x6 patch"),
        ("query.png --sample 5 --stride 2", "exclude each other"),
        ("query.png --feature sharpness", "module:function"),
        ("query.png --feature nowhere:at_all", "cannot load"),
        ("query.png --eps nan", "finite"),
        ("query.png --output query.png", "must be a folder"),
        ("query.png --colour", "unrecognized"),
        ("big.png --stride 1 -k 20000", "past the limit"),
    ],
)
def test_bad_input_is_refused_before_spark_starts(monkeypatch, cli, corpus, query, words, cause):
    monkeypatch.chdir(query.parent)
    monkeypatch.setattr("patchspark.engines.start._start", None)
    Path("empty").mkdir()
    save(photo(0, 4, 5), Path("tiny.png"))
    save(np.zeros((400, 400), np.uint8), Path("big.png"))
    Path("half.jpg").write_bytes(save(photo(0), Path("whole.jpg")).read_bytes()[:900])
    assert cause in cli("search", "--corpus", corpus, "--output", "out", *words.split()).refusal
    assert not Path("out").exists()


def test_the_command_line_wins_over_a_rival_in_the_config(run, query, tmp_path):
    (tmp_path / "settings.toml").write_text('sample = 7\neps = 0.2\nmaster = "local[1]"')
    words = ["--config", tmp_path / "settings.toml", "--at", "1,1", "--method", "lsh"]
    assert run(*words, "--", query).summary["queries"] == 1


def test_an_empty_output_path_is_refused(run, query):
    assert "path is empty" in run(query, "--output", "").refusal


def test_options_take_lists_and_refuse_other_types():
    assert QueryOptions(region=np.array([0, 0, 9, 9])) == QueryOptions(region=[0, 0, 9, 9])
    for wrong in ({"k": 5.0}, {"metric": len}, {"eps": "1"}):
        with pytest.raises(patchspark.InputError, match="must be a"):
            SearchOptions(**wrong)


def test_a_result_finds_its_pixels_after_the_corpus_was_rewritten(photos, query, tmp_path):
    corpus = tmp_path / "own"
    for file in sorted(photos.iterdir()):
        patchspark.ingest(file, corpus=corpus)
    result = search(query, corpus)
    before, files = result.patches(), set(corpus.glob("*.parquet"))
    patchspark.compact(corpus=corpus)
    assert not files & set(corpus.glob("*.parquet"))
    assert np.array_equal(result.patches(), before)


def test_a_report_names_only_what_there_is(photos, query):
    page = search(query, photos)._repr_html_()
    assert "result.matches" in page
    assert "matches.parquet" not in page and "corpus version" not in page
