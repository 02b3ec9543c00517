import json
import math
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import skimage.data
import torch
from PIL import Image, ImageDraw, ImageOps

import patchspark
from patchspark import AspectPrior
from patchspark.core.aspect import views
from tests.pictures import photo, save

DEFAULT_MODEL = Path(patchspark.__file__).parent / "core" / "aspect" / "default_model"
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def astronaut():
    """A 4:3 photo that no model here has trained on."""
    return Image.fromarray(skimage.data.astronaut()[:384])


def restore(cli, *words):
    return cli("aspect", "restore", *words, "--json").summary


@pytest.mark.parametrize("size", [(900, 400), (300, 400), (2250, 3000), (120, 160)])
def test_a_squashed_photo_gets_its_shape_back_at_any_size(cli, astronaut, tmp_path, size):
    astronaut.resize(size).save(tmp_path / "in.jpg", quality=90)
    [image] = restore(cli, tmp_path / "in.jpg", "--output", tmp_path / "out")["images"]
    assert image["changed"]
    assert image["low"] <= 4 / 3 <= image["high"]
    assert abs(math.log(image["ratio"] * 3 / 4)) < 0.15
    with Image.open(tmp_path / "out" / "in.jpg") as result:
        assert result.size == (image["width"], image["height"])
        assert result.width / result.height == pytest.approx(image["ratio"], rel=0.01)
        assert result.width == size[0] or result.height == size[1]
        assert result.width >= size[0] and result.height >= size[1]


def test_good_photos_panoramas_and_animations_are_copied_as_they_are(cli, astronaut, tmp_path):
    given = tmp_path / "in"
    given.mkdir()
    astronaut.save(given / "good.jpg")
    astronaut.crop((0, 60, 512, 200)).save(given / "panorama.jpg")
    tall = astronaut.resize((300, 400))
    tall.save(given / "moving.png", save_all=True, append_images=[tall.rotate(3)])
    summary = restore(cli, given, "--output", tmp_path / "out")
    assert [image["reason"] for image in summary["images"]] == [
        "its shape is plausible",
        "it has several frames",
        "its shape is outside the model's range",
    ]
    assert all(image["ratio"] > 0 and not image["changed"] for image in summary["images"])
    for file in given.iterdir():
        assert (tmp_path / "out" / file.name).read_bytes() == file.read_bytes()


def test_a_photo_stored_sideways_is_judged_upright(astronaut, tmp_path):
    wide = astronaut.resize((500, 300))
    exif = Image.Exif()
    exif[0x0112] = 6
    wide.save(tmp_path / "a.png")
    wide.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "b.png", exif=exif)
    upright, sideways = patchspark.restore_aspect(
        tmp_path, options=AspectPrior(ratios="any")
    ).images
    assert upright.ratio == sideways.ratio
    assert np.array_equal(upright.pixels, sideways.pixels)


def test_outputs_mirror_the_folder_and_never_collide(cli, tmp_path):
    names = ["100APPLE/IMG_0001.JPG", "101APPLE/IMG_0001.JPG", "café (l'été), a[1].jpg"]
    for seed, name in enumerate(names):
        save(photo(seed), tmp_path / "in" / name)
    save(photo(9, 1, 1), tmp_path / "in" / "one pixel.png")
    (tmp_path / "in" / "notes.txt").write_text("not a photo")
    summary = restore(cli, tmp_path / "in", "--output", tmp_path / "out")
    written = [Path(image["file"]) for image in summary["images"]]
    assert [str(file.relative_to(tmp_path / "out")) for file in written] == [
        *names,
        "one pixel.png",
    ]
    assert all(file.is_file() for file in written)


def test_an_array_comes_back_as_an_array_or_a_png(astronaut, tmp_path):
    squashed = np.asarray(astronaut.resize((220, 300)))
    [result] = patchspark.restore_aspect(squashed / 255).images
    assert result.pixels.shape == (300, result.width, 3)
    assert 340 < result.width <= 460
    [written] = patchspark.restore_aspect(squashed, output=tmp_path).images
    assert Image.open(tmp_path / "array-0.png").size == (written.width, written.height)


def test_half_a_jpeg_is_named_and_nothing_is_published(cli, astronaut, tmp_path):
    file = tmp_path / "half.jpg"
    astronaut.save(file)
    file.write_bytes(file.read_bytes()[:9000])
    assert "half.jpg" in cli("aspect", "restore", file, "--output", tmp_path / "out").refusal
    assert not (tmp_path / "out").exists()


def test_an_unreadable_file_is_listed_and_the_rest_are_restored(cli, astronaut, tmp_path):
    (given := tmp_path / "in").mkdir()
    astronaut.resize((300, 300)).save(given / "<b>.jpg")
    (given / "half.jpg").write_bytes((given / "<b>.jpg").read_bytes()[:5000])
    summary = restore(cli, given, "--output", tmp_path / "out")
    assert (summary["restored"], summary["failed"]) == (1, 1)
    assert summary["failures"][0]["source"].endswith("half.jpg")
    report = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;b&gt;.jpg" in report and "half.jpg" in report and "After, 4:3" in report
    assert str(tmp_path) not in report


def test_the_commonest_squash_is_mended_and_its_probability_printed(cli, astronaut, tmp_path):
    astronaut.crop((0, 0, 512, 288)).resize((640, 480)).save(tmp_path / "a.jpg")
    printed = cli("aspect", "restore", tmp_path / "a.jpg", "--output", tmp_path / "out").out
    assert re.search(r"restored from 4:3 to 16:9, 853x480 \(9\d% that it was squashed", printed)


def test_screenshots_and_drawings_are_left_but_a_letterboxed_photo_is_mended(astronaut):
    screen = Image.new("RGB", (500, 1080), "white")
    for line in range(50):
        words = "The quick brown fox jumps over the lazy dog, and then rests"[line % 9 :]
        ImageDraw.Draw(screen).text((10, 20 * line + 10), words, "black", font_size=16)
    letterboxed = ImageOps.expand(astronaut.crop((0, 0, 512, 220)), (0, 82)).resize((400, 400))
    given = [screen, skimage.data.shepp_logan_phantom(), letterboxed]
    assert [each.changed for each in patchspark.restore_aspect(given).images] == [
        False,
        False,
        True,
    ]


def test_frames_of_one_size_share_a_decision(astronaut):
    wide = [astronaut.crop((0, top, 512, top + 288)).resize((400, 300)) for top in (0, 40)]
    frames = [*wide, Image.new("RGB", (400, 300)), astronaut]
    results = patchspark.restore_aspect(frames, together=True, ratios="4:3,16:9").images
    assert [result.pixels.shape[:2] for result in results] == [(300, 533)] * 3 + [(384, 512)]
    assert len({result.probability for result in results[:3]}) == 1


@pytest.mark.parametrize(
    ("size", "dpi", "changed"),
    [
        ((256, 384), (100, 200), False),
        ((512, 384), (200, 100), True),
        ((192, 384), (50, 100), True),
    ],
    ids=["right", "stale", "squashed too"],
)
def test_a_photo_shows_in_its_true_shape_whatever_its_density(
    astronaut, tmp_path, size, dpi, changed
):
    astronaut.resize(size).save(tmp_path / "a.jpg", dpi=dpi, quality=90)
    [result] = patchspark.restore_aspect(tmp_path / "a.jpg", output=tmp_path / "out").images
    with Image.open(result.file) as written:
        width, height = np.divide(written.size, written.info["dpi"])
    assert (result.changed, width / height) == (changed, pytest.approx(4 / 3, rel=0.01))


def test_the_originals_are_never_replaced(cli, tmp_path):
    file = save(photo(0), tmp_path / "a.jpg")
    outcome = cli("aspect", "restore", file, "--output", tmp_path, "--overwrite")
    assert "own input" in outcome.refusal


@pytest.mark.parametrize("capabilities", [{}, {"avx512_bf16": True}])
def test_hardware_without_int8_agrees(built_in_model, astronaut, monkeypatch, capabilities):
    square = views.squash(astronaut.crop((0, 0, 512, 340)))
    expected, real = built_in_model.network.estimate(square), torch.cpu.get_capabilities()
    has = {name: real.get(name) for name in capabilities}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: has)
    assert replace(built_in_model).network.estimate(square) == pytest.approx(expected, abs=0.025)


def flip_a_bit(folder):
    content = bytearray((file := folder / "model.safetensors").read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def describe(folder, **changes):
    file = folder / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (shutil.rmtree, "there is no model at"),
        (lambda folder: describe(folder, patchspark_aspect_format=4), "has format 4: upgrade"),
        (lambda folder: describe(folder, calibration={"factor": 9, "views": 9}), "checksum"),
        (flip_a_bit, "checksum"),
        (lambda folder: (folder / "model.json").write_text("{"), "is damaged"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"\x80\x04."), "is damaged"),
    ],
)
def test_a_bad_model_is_refused_in_one_line(cli, tmp_path, spoil, cause):
    spoil(shutil.copytree(DEFAULT_MODEL, tmp_path / "model"))
    file, options = save(photo(0), tmp_path / "a.jpg"), ["--model", tmp_path / "model"]
    assert cause in cli("aspect", "restore", file, "--output", tmp_path / "out", *options).refusal


@pytest.mark.parametrize("bias", [-2.5, 1e30, math.nan])
def test_a_damaged_model_with_no_checksum_writes_no_absurd_shape(cli, astronaut, tmp_path, bias):
    model = shutil.copytree(FIXTURES / "aspect-dinov2-1", tmp_path / "model")
    weights = safetensors.torch.load_file(model / "model.safetensors")
    weights["votes.bias"][0] = bias
    safetensors.torch.save_file(weights, model / "damaged")
    (model / "damaged").replace(model / "model.safetensors")
    astronaut.resize((300, 300)).save(file := tmp_path / "a.jpg")
    words = ["--output", tmp_path / "out", "--model", model, "--ratios", "any", "--json"]
    outcome = cli("aspect", "restore", file, *words)
    if bias == -2.5:
        assert (tmp_path / "out" / "a.jpg").read_bytes() == file.read_bytes()
    else:
        assert "is damaged" in outcome.refusal
