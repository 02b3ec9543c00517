import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import patchspark
from patchspark import SearchOptions, StudyOptions, Subset
from patchspark.core.search import queries
from patchspark.core.search.fold import SearchFold
from patchspark.core.study.tiers import Rebuilder
from patchspark.scan import checkpoint
from tests.pictures import photo, save

IMAGES = 14
PLAN = StudyOptions(patch_sizes=[6])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for seed in range(IMAGES):
        save(photo(seed, 40 + seed, 48), folder / "photos" / f"{seed}.png")
    patchspark.ingest(folder / "photos", corpus=folder / "corpus", engine="threads")
    save(photo(100), folder / "queries" / "first.png")
    save(photo(101, 33, 41), folder / "queries" / "$second$ <b>.png")
    return folder


def study(folder, **keywords):
    usual = {"corpus": folder / "corpus", "plan": PLAN, "engine": "threads"}
    return patchspark.study(folder / "queries", **usual | keywords)


def test_every_tier_of_every_repeat_equals_a_separate_reconstruction(folder, engine, tmp_path):
    plan = replace(PLAN, repeats=2, save_pictures=True)
    result = study(folder, plan=plan, subset=Subset(seed=5), output=tmp_path, engine=engine)
    assert result.summary["tiers"] == [1, 10, IMAGES]
    assert len(result.measurements) == 2 * 3 * 2
    for row in result.measurements:
        separate = patchspark.reconstruct(
            row.query_image,
            corpus=folder / "corpus",
            subset=Subset(images=row.images, seed=row.seed),
            engine="threads",
        )
        for name in ("psnr", "ssim", "low_band_psnr", "low_band_ssim"):
            assert getattr(row, name) == separate.summary[name]
        assert row.patches == separate.summary["patches_searched"]
        if row.seed == 5 and row.query_image.endswith("first.png"):
            saved = Image.open(tmp_path / "reconstructions" / f"first-6x6-{row.images}.png")
            assert np.array_equal(saved, separate.pixels)


def test_each_image_is_searched_once_for_each_patch_size(folder):
    summary = study(folder, plan=StudyOptions(patch_sizes=[4, 6])).summary
    patches = [(41 + seed - size) * (49 - size) for seed in range(IMAGES) for size in (4, 6)]
    assert summary["patches_searched"] == sum(patches)


def test_blocks_that_cut_through_the_queries_change_nothing(folder, monkeypatch):
    whole = study(folder).measurements
    monkeypatch.setattr(queries, "_BLOCK_BYTES", 50 * 448)
    cut = study(folder).measurements
    assert [row.ssim for row in cut] == pytest.approx([row.ssim for row in whole], abs=1e-5)


def test_a_mirrored_turned_or_rescaled_crop_is_a_near_copy(folder, tmp_path):
    query = Image.fromarray(photo(100, 90, 110))
    copies = {
        "mirrored.png": query.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        "turned.png": query.rotate(20, Image.Resampling.BICUBIC),
        "zoomed.png": query.crop((20, 10, 100, 80)).resize((120, 105)),
    }
    for name, copy in copies.items():
        save(np.asarray(copy), tmp_path / "copies" / name)
    patchspark.ingest([folder / "photos", tmp_path / "copies"], corpus=tmp_path / "corpus")
    summary = patchspark.study(query, corpus=tmp_path / "corpus", plan=PLAN).summary
    assert sorted(copy["source"].split("/")[-1] for copy in summary["near_copies"]) == [*copies]
    assert summary["images"] == IMAGES


def test_near_copies_are_left_out_and_reported(folder, tmp_path):
    save(photo(100), tmp_path / "copies" / "recoded.jpg", quality=90)
    save(photo(100)[3:, 5:], tmp_path / "copies" / "burst.png")
    sources = [folder / "photos", tmp_path / "copies", folder / "queries" / "first.png"]
    patchspark.ingest(sources, corpus=tmp_path / "corpus", engine="threads")
    result = study(folder, corpus=tmp_path / "corpus", output=tmp_path / "out")
    names = sorted(copy["source"].split("/")[-1] for copy in result.summary["near_copies"])
    assert names == ["burst.png", "first.png", "recoded.jpg"]
    assert "recoded.jpg" in (tmp_path / "out" / "report.html").read_text()
    assert result.measurements == study(folder).measurements
    kept = study(folder, corpus=tmp_path / "corpus", plan=replace(PLAN, include_self=True))
    assert max(row.ssim for row in kept.measurements) == pytest.approx(1)


def test_an_interrupted_study_resumes_only_under_the_same_settings(folder, tmp_path, monkeypatch):
    plan, search = StudyOptions(patch_sizes=[4, 6]), Rebuilder.search
    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 0)

    def interrupted(rebuilder, *arguments):
        if rebuilder.space.options.patch_size == 6:
            raise KeyboardInterrupt
        return search(rebuilder, *arguments)

    for name in ("same", "other"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Rebuilder, "search", interrupted)
            study(folder, plan=plan, output=tmp_path / name)
    fresh, add, searched = study(folder, plan=plan), SearchFold.add, []
    monkeypatch.setattr(SearchFold, "add", lambda *given: searched.append(1) or add(*given))
    assert study(folder, plan=plan, output=tmp_path / "same").measurements == fresh.measurements
    assert len(searched) == IMAGES
    study(folder, plan=plan, output=tmp_path / "other", options=SearchOptions(max_side=50))
    assert len(searched) == IMAGES + 2 * IMAGES


def test_the_command_writes_measurements_a_model_that_predict_reads_and_a_report(
    folder, cli, tmp_path
):
    where = "--corpus", folder / "corpus", "--output", tmp_path, "--engine", "threads"
    outcome = cli("study", folder / "queries", *where, "--tiers", 1, 4, 1000)
    assert outcome.status == 0, outcome.err
    assert "10x10  a = " in outcome.out
    with (tmp_path / "measurements.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert len(rows) == 2 * 4 * 3
    largest = [row for row in rows if (row["patch_size"], row["images"]) == ("8", str(IMAGES))]
    asked = "--patch-size", 8, "--patches", largest[0]["patches"], "--json"
    predicted = cli("predict", *asked, "--model", tmp_path / "model.json").summary
    measured = np.mean([float(row["ssim"]) for row in largest])
    assert predicted["quality"] == pytest.approx(measured, abs=0.01)
    assert predicted["images"] == pytest.approx(IMAGES, rel=0.1)
    assert "$second$ &lt;b&gt;.png" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--images", 10), "at least three tiers, and 10 images give 2"),
        (("--tiers", 1, 50, 100), "at least three tiers"),
        (("--max-side", 8), "as large as the 10x10 patch"),
        (("--patch-size", 1), "--patch-size must be at least 2"),
    ],
)
def test_a_study_that_cannot_be_fitted_is_refused(folder, cli, tmp_path, words, cause):
    where = "--corpus", folder / "corpus", "--output", tmp_path / "out"
    assert cause in cli("study", folder / "queries", *where, *words).refusal
    assert not (tmp_path / "out").exists()


def test_queries_that_are_the_whole_corpus_are_refused(folder):
    with pytest.raises(patchspark.InputError, match="without the 14 near-copies"):
        patchspark.study(folder / "photos", corpus=folder / "corpus", plan=PLAN, engine="threads")
