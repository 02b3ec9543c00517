from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import patchspark
from patchspark import EngineOptions, InputError, UpscaleOptions
from patchspark.core.restore.cascade import Upscaler
from patchspark.core.restore.enlarger import enlarged
from patchspark.core.restore.prior import Prior
from patchspark.core.restore.reduction import reduction_odds
from tests.pictures import photo, save
from tests.restore.scenes import scene, shrunk


def doubled(samples, prior, **settings):
    return patchspark.upscale(samples, factor=2, prior=prior, **settings).images[0].pixels


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_each_stage_improves_on_bicubic_and_on_the_stage_before(factor, learn):
    truth, prior = scene(1), learn(factor)
    small, cascade = shrunk(truth, factor), prior.model.clean
    scores = [
        patchspark.upscale(
            small,
            factor=factor,
            truth=truth,
            prior=Prior(Upscaler(replace(cascade, stages=cascade.stages[:count])), prior.origin),
        ).summary
        for count in range(3)
    ]
    assert scores[0]["baseline_psnr"] < scores[0]["psnr"] < scores[1]["psnr"] < scores[2]["psnr"]
    assert scores[2]["psnr"] > scores[0]["psnr"] + 1


def test_a_corpus_of_the_same_kind_beats_one_of_another_kind(doubling, learn, tmp_path):
    for seed in range(8):
        save(photo(seed, 96, 120), tmp_path / "blobs" / f"{seed}.png")
    patchspark.ingest(tmp_path / "blobs", corpus=tmp_path / "corpus", engine="threads")
    truth = scene(1)
    own, foreign = (
        peak_signal_noise_ratio(truth, doubled(shrunk(truth, 2), prior))
        for prior in (doubling, learn(2, corpus=tmp_path / "corpus"))
    )
    assert own > foreign + 0.5


def test_tiles_leave_no_seam_and_do_not_depend_on_the_cores(doubling):
    small = scene(2, 400, 410)[..., 0].astype(np.float32) / 255
    tiled = doubled(small, doubling, engine=EngineOptions(workers=2))
    odds = reduction_odds(small[..., None], None, 2)
    difference = np.abs(tiled - enlarged(doubling.model, None, odds, small[..., None])[..., 0])
    seams = np.concatenate([difference[412:420].ravel(), difference[:, 412:420].ravel()])
    assert seams.max() < 0.5 / 255
    np.testing.assert_array_equal(tiled, doubled(small, doubling, engine=EngineOptions(workers=1)))


@pytest.mark.parametrize("shape", [(1, 1), (1, 9, 1), (5, 2, 2), (3, 4, 3), (6, 6, 4)])
@pytest.mark.parametrize("value", [np.uint8(77), np.uint16(30001), np.float32(0.3)])
def test_an_array_keeps_its_channels_its_type_and_its_tone(shape, value, doubling):
    result = doubled(np.full(shape, value), doubling)
    assert (result.shape, result.dtype) == ((2 * shape[0], 2 * shape[1], *shape[2:]), value.dtype)
    white = 1 if value.dtype.kind == "f" else np.iinfo(value.dtype).max
    np.testing.assert_allclose(result, value, atol=0.4 / 255 * white)


def test_colours_hidden_by_alpha_do_not_bleed_out(doubling):
    first = np.dstack([scene(3), np.full((60, 72), 255, np.uint8)])
    first[:, 30:, 3] = 0
    second = first.copy()
    second[:, 30:, :3] = (255, 0, 255)
    result = doubled(first, doubling)
    np.testing.assert_array_equal(result, doubled(second, doubling))
    assert (result[:, :56, 3] == 255).all()
    assert (result[:, 64:, 3] == 0).all()


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "I;16"])
def test_a_file_keeps_its_mode(mode, doubling, tmp_path):
    image = Image.fromarray(scene(4))
    deep = Image.fromarray(scene(4)[..., 0].astype(np.uint16) * 257)
    (deep if mode == "I;16" else image.convert(mode)).save(tmp_path / "in.png")
    patchspark.upscale(tmp_path / "in.png", factor=2, prior=doubling, output=tmp_path / "out")
    with Image.open(tmp_path / "out" / "in.png") as result:
        assert (result.mode, result.size) == (mode, (144, 120))


def test_a_result_past_the_size_limit_is_refused(doubling):
    with pytest.raises(InputError, match="past the limit of 1,000 megapixels"):
        doubled(np.broadcast_to(np.uint8(0), (16000, 16000)), doubling)


def test_bicubic_scores_as_published_and_a_dozen_photos_gain_two_decibels(shared_data, tmp_path):
    photos = sorted((shared_data / "bsds500" / "train").glob("*.jpg"))[:12]
    patchspark.ingest(photos, corpus=tmp_path / "corpus", engine="threads")
    summary = patchspark.upscale(
        shared_data / "set5" / "x3" / "low",
        truth=shared_data / "set5" / "x3" / "high",
        factor=3,
        corpus=tmp_path / "corpus",
        options=UpscaleOptions(stages=2, anchors=64),
        engine="threads",
    ).summary
    # The figure that the super-resolution literature gives for bicubic on Set5 at factor 3.
    assert summary["baseline_psnr"] == pytest.approx(30.39, abs=0.005)
    assert summary["psnr"] > 32.39
