import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import patchspark
from patchspark import EngineOptions, InputError, Prior
from tests.pictures import save
from tests.restore.scenes import noisy, scene, shrunk

FIXTURES = Path(__file__).parents[1] / "fixtures"


def arrays_of(prior, file):
    prior.save(file)
    with np.load(file) as archive:
        return dict(archive)


@pytest.mark.parametrize("factor", [2, None])
def test_a_prior_does_not_depend_on_the_engine_or_the_workers(factor, engine, learn, tmp_path):
    alone = learn(factor, EngineOptions(engine="threads", workers=1))
    np.testing.assert_equal(
        arrays_of(learn(factor, engine), tmp_path / "a"), arrays_of(alone, tmp_path / "b")
    )


@pytest.mark.parametrize("name", ["doubling", "cleaning"])
def test_a_saved_prior_comes_back_whole(name, request, corpus, tmp_path):
    written = arrays_of(request.getfixturevalue(name), tmp_path / "first")
    loaded = Prior.load(tmp_path / "first")
    np.testing.assert_equal(arrays_of(loaded, tmp_path / "second"), written)
    assert (loaded.origin["corpus"], loaded.origin["images"]) == (str(corpus), 8)


@pytest.mark.parametrize("version", [1, 2])
def test_priors_of_every_format_still_restore(version):
    truth = scene(1)
    doubling, cleaning = (FIXTURES / f"{v}-prior-{version}.npz" for v in ("upscale", "denoise"))
    for result in (
        patchspark.upscale(shrunk(truth, 2), factor=2, truth=truth, prior=doubling),
        patchspark.denoise(noisy(truth, 20), truth=truth, prior=cleaning),
    ):
        assert result.summary["psnr"] > result.summary["baseline_psnr"] + 2


def test_a_prior_of_format_1_is_saved_again_whole_and_borrows_a_cascade_for_jpegs(tmp_path):
    old = Prior.load(FIXTURES / "upscale-prior-1.npz")
    old.save(tmp_path / "new.npz")
    stage = Prior.load(tmp_path / "new.npz").model.clean.stages[0]
    np.testing.assert_array_equal(
        stage.weights, np.load(FIXTURES / "upscale-prior-1.npz")["weights_0"]
    )
    Image.fromarray(scene(1)).save(tmp_path / "a.jpg", quality=50)
    borrowed, builtin = (
        patchspark.upscale(tmp_path / "a.jpg", factor=2, prior=prior).images[0].pixels
        for prior in (old, None)
    )
    np.testing.assert_array_equal(borrowed, builtin)


def test_a_changed_weight_is_found_even_in_a_sound_archive(doubling, tmp_path):
    arrays = arrays_of(doubling, tmp_path / "prior.npz")
    arrays["weights_0"][0, 1, 1] += 1
    np.savez(tmp_path / "prior.npz", **arrays)
    with pytest.raises(InputError, match="is damaged"):
        Prior.load(tmp_path / "prior.npz")


def test_the_built_in_priors_fit_in_twenty_megabytes():
    folder = Path(patchspark.__file__).parent / "core" / "restore" / "builtin"
    assert sum(file.stat().st_size for file in folder.iterdir()) < 20e6


def test_a_newer_format_is_refused_by_name(tmp_path):
    np.savez(tmp_path / "new.npz", record=json.dumps({"patchspark_prior": 3}))
    with pytest.raises(InputError, match="has format 3, from a newer patchspark"):
        Prior.load(tmp_path / "new.npz")


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: b"not a prior",
        lambda content: content[: len(content) // 2],
        lambda content: content[:5000] + bytes([content[5000] ^ 1]) + content[5001:],
    ],
)
def test_a_damaged_file_is_refused(damage, doubling, tmp_path):
    file = tmp_path / "prior.npz"
    doubling.save(file)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match="not a patchspark prior, or is damaged"):
        Prior.load(file)


@pytest.mark.parametrize("weights", [np.zeros((1, 2, 2), np.float32), np.array([{}], object)])
def test_arrays_of_the_wrong_shape_or_pickled_objects_are_refused(weights, tmp_path):
    file = tmp_path / "prior.npz"
    np.savez(file, **dict(np.load(FIXTURES / "upscale-prior-1.npz")) | {"weights_0": weights})
    with pytest.raises(InputError, match="not a patchspark prior"):
        Prior.load(file)


@pytest.mark.parametrize("factor", [4, None])
def test_large_thin_and_tiny_photos_may_share_a_corpus(factor, learn, tmp_path):
    save(np.tile(scene(1), (10, 10, 1)), tmp_path / "photos" / "large.jpg")
    save(np.tile(scene(2, 32, 130), (1, 100, 1)), tmp_path / "photos" / "thin.jpg")
    save(scene(3, 32, 32), tmp_path / "photos" / "smallest.jpg")
    save(scene(4, 31, 31), tmp_path / "photos" / "icon.png")
    patchspark.ingest(tmp_path / "photos", corpus=tmp_path / "corpus", engine="threads")
    assert learn(factor, corpus=tmp_path / "corpus").origin["images"] == 3


@pytest.mark.parametrize(("side", "reason"), [(16, "no image of 32x32"), (64, "are blank")])
@pytest.mark.parametrize("factor", [2, None])
def test_a_corpus_with_nothing_to_teach_is_refused(factor, side, reason, learn, tmp_path):
    save(np.full((side, side), 200, np.uint8), tmp_path / "blank.png")
    patchspark.ingest(tmp_path / "blank.png", corpus=tmp_path / "corpus", engine="threads")
    with pytest.raises(InputError, match=reason):
        learn(factor, corpus=tmp_path / "corpus")


def test_a_size_that_a_saved_prior_cannot_have_is_pointed_out(doubling, caplog):
    patchspark.upscale(scene(1), factor=2, prior=doubling)
    assert not caplog.text
    patchspark.upscale(
        scene(1), factor=2, prior=doubling, options=patchspark.UpscaleOptions(stages=7)
    )
    assert "--stages 7 has no effect" in caplog.text
