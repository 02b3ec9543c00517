import csv
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

import patchspark
from patchspark import BenchmarkOptions, QueryOptions, SearchOptions, Subset
from patchspark.core.benchmark.settings import settings_of
from tests.pictures import photo, save

SIDE, K, SAMPLE = 40, 5, 12
SMALL = ("--side", SIDE, "-k", K, "--sample", SAMPLE, "--engine", "threads")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A corpus of photos, and one of the same photos as the benchmark should resize them."""
    folder = tmp_path_factory.mktemp("benchmark")
    for seed in range(4):
        square = Image.fromarray(photo(seed)).resize((SIDE, SIDE), Image.Resampling.LANCZOS)
        save(photo(seed), folder / "photos" / f"{seed}.png")
        save(np.asarray(square), folder / "squares" / f"{seed}.png")
    for name in ("photos", "squares"):
        patchspark.ingest(folder / name, corpus=folder / f"{name}-corpus", engine="threads")
    save(photo(99), folder / "query.png")
    return folder


def patches_of(path):
    pixels = np.asarray(Image.open(path)) / 255
    band = pixels - gaussian_filter(pixels, (4, 4, 0), mode="reflect", truncate=4)
    return sliding_window_view(band, (6, 6, 3))[:, :, 0]


def measures_by_brute_force(folder, options, names):
    """From a separate search of the named squares: match accuracy and region difference."""
    matches = patchspark.search(
        folder / "query.png",
        corpus=folder / "squares-corpus",
        options=options,
        patches=QueryOptions(sample=SAMPLE),
        subset=Subset(include=names),
        engine="threads",
    ).matches
    rows, cols = (matches[name].to_numpy()[::K] for name in ("query_row", "query_col"))
    queries = patches_of(folder / "query.png")[rows, cols].reshape(SAMPLE, -1)
    stored = np.concatenate([patches_of(folder / "squares" / name) for name in names])
    radius = np.sort(cdist(queries, stored.reshape(-1, 108)))[:, K - 1]
    found = matches["distance"].to_numpy().reshape(SAMPLE, K)
    return 100 * np.mean(found <= radius[:, None] + 1e-5), 100 * np.mean(found[:, -1] / radius - 1)


def test_measures_equal_those_of_separate_searches_against_brute_force(folder, engine):
    options = SearchOptions(k=K, method="adaptive-lsh", budget=40)
    protocol = BenchmarkOptions(
        patch_sizes=[6], methods=[options.method], deadlines=[], budgets=[40], sample=SAMPLE
    )
    exact, _, row = patchspark.benchmark(
        folder / "query.png",
        corpus=folder / "photos-corpus",
        protocol=replace(protocol, side=SIDE),
        options=SearchOptions(k=K),
        engine=engine,
    ).rows
    names = [f"{seed}.png" for seed in range(4)]
    alone = np.mean([measures_by_brute_force(folder, options, [name]) for name in names], axis=0)
    merged = measures_by_brute_force(folder, options, names)
    assert (row["match_accuracy"], row["region_difference"]) == pytest.approx(alone, abs=0.01)
    assert (row["merged_match_accuracy"], row["merged_region_difference"]) == pytest.approx(
        merged, abs=0.01
    )
    assert row["match_accuracy"] < exact["match_accuracy"] == exact["merged_match_accuracy"] == 100
    assert 0 < row["distance_computations"] <= 40 * SAMPLE


def test_the_command_writes_a_row_for_every_method_and_setting(folder, cli, tmp_path):
    queries = folder / "query.png", folder / "photos" / "0.png"
    outcome = cli(
        "benchmark", *queries, "--corpus", folder / "photos-corpus", "--output", tmp_path,
        "--patch-size", 4, 6, "--eps", 0, 1, "--deadline", 5, "--budget", 50, *SMALL,
        "--kdtree-images", 2, "--kdtree-sample", 3,
    )  # fmt: skip
    assert outcome.status == 0, outcome.err
    with (tmp_path / "results.csv").open() as stream:
        rows = {(r["patch_size"], r["method"], r["setting"]): r for r in csv.DictReader(stream)}
    assert len(rows) == 20
    for (_, method, setting), row in rows.items():
        # The second query is one of the four corpus images, and leaves itself out.
        assert int(row["image_searches"]) == (4 if method == "kdtree" else 7)
        assert float(row["scaled_by"]) == (SAMPLE / 3 if method == "kdtree" else 1)
        assert min(float(row[name]) for name in ("build_seconds", "peak_megabytes")) > 0
        if method in ("exact", "kdtree"):
            bound = 100 if setting == "eps 1" else 1e-3
            assert 0 <= float(row["region_difference"]) <= bound
            assert 0 <= float(row["merged_region_difference"]) <= bound
    report = (tmp_path / "report.html").read_text()
    assert "6×6 adaptive-lsh, deadline 5 s" in report and "SciPy does not count" in report
    assert outcome.out.count("adaptive-lsh") == 6
    assert "multiplied by 4" in outcome.err and "2 of the 4 images" in report


def test_the_defaults_are_the_papers_protocol_and_include_adaptive_lsh_as_search_runs_it():
    protocol = BenchmarkOptions()
    assert (protocol.sample, protocol.images, protocol.side) == (1216, 100, 512)
    swept = [setting.options for setting in settings_of(protocol, SearchOptions(), 6)]
    assert swept[0] == SearchOptions()
    assert SearchOptions(method="adaptive-lsh") in swept
    assert len(set(swept)) == len(swept)


def test_widths_go_to_the_method_that_they_suit():
    swept = settings_of(BenchmarkOptions(), SearchOptions(widths=(2, 8)), 6)
    widths = {setting.options.method: setting.options.widths for setting in swept}
    assert (widths["lsh"], widths["adaptive-lsh"]) == (None, (2, 8))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--method", "faiss"), "--method must be one of"),
        (("--side", 8), "no corpus image holds a 12x12 patch"),
        (("--include", "0.png"), "the only image is the query itself"),
        (("--deadline", 0), "--deadline must be above 0"),
    ],
)
def test_what_cannot_be_measured_is_refused(folder, cli, tmp_path, words, cause):
    where = "--corpus", folder / "photos-corpus", "--output", tmp_path / "out"
    assert cause in cli("benchmark", folder / "photos" / "0.png", *where, *words).refusal
    assert not (tmp_path / "out").exists()
