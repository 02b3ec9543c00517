"""Folders of real files: metadata, bad files, resuming, engines and estimates."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

import patchspark
from patchspark.core.restore.jobs import Worker
from patchspark.imaging.encode import to_uint8
from tests.pictures import save
from tests.restore.scenes import SMALL_CASCADE, noisy, scene

DYING = """
import os, signal, sys
import numpy, patchspark
from patchspark.core.restore.learning import _StageFold
from patchspark.scan import checkpoint

checkpoint.SAVE_SECONDS, add = 0, _StageFold.add
def dying(fold, total, image):
    if fold.draw.scan == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return add(fold, total, image)
_StageFold.add = dying
blank = numpy.zeros((8, 8), "u1")
patchspark.upscale(
    blank, factor=2, corpus=sys.argv[1], output=sys.argv[2], stages=2, anchors=16
)
"""


@pytest.fixture
def folder(tmp_path):
    for seed in range(4):
        save(to_uint8(noisy(scene(seed), 15)), tmp_path / "in" / f"{seed}.png")
    return tmp_path / "in"


def contents(output):
    return {file.name: file.read_bytes() for file in output.glob("*.png")}


@pytest.mark.parametrize("factor", [None, 3])
def test_a_result_keeps_the_date_the_camera_the_profile_and_the_print_size(factor, tmp_path):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Model: "Box", ExifTags.Base.Orientation: 6})
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2001:02:03 04:05:06"
    # sRGB with red and green exchanged, so that a conversion could not go unnoticed.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"????").replace(b"gXYZ", b"rXYZ").replace(b"????", b"gXYZ")
    file = tmp_path / "a.jpg"
    Image.new("RGB", (40, 24), "red").save(file, exif=exif, icc_profile=profile, dpi=(100, 100))
    if factor:
        patchspark.upscale(file, factor=factor, output=tmp_path / "out")
    else:
        patchspark.denoise(file, noise=5, output=tmp_path / "out")
    with Image.open(tmp_path / "out" / "a.png") as result:
        kept = result.getexif()
        assert (kept[ExifTags.Base.Model], kept.get(ExifTags.Base.Orientation, 1)) == ("Box", 1)
        assert kept.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal].startswith("2001")
        assert result.info["icc_profile"] == profile
        assert result.getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=3)
        assert np.divide(result.size, result.info["dpi"]) == pytest.approx([0.24, 0.4], rel=1e-3)


def test_a_file_of_several_pages_gets_a_notice(cli, tmp_path):
    first, second = (Image.fromarray(scene(seed)) for seed in (1, 2))
    first.save(tmp_path / "scan.tif", save_all=True, append_images=[second])
    outcome = cli("denoise", tmp_path / "scan.tif", "--output", tmp_path / "out", "--json")
    assert "only the first" in outcome.summary["images"][0]["notice"]
    assert "only the first" in (tmp_path / "out" / "report.html").read_text()


def test_a_bad_file_is_skipped_and_listed(folder, cli, tmp_path):
    (folder / "1.png").write_bytes((folder / "1.png").read_bytes()[:200])
    summary = cli(
        "denoise", folder, "--truth", folder, "--output", tmp_path / "out", "--json"
    ).summary
    assert sorted(contents(tmp_path / "out")) == ["0.png", "2.png", "3.png"]
    assert [failure["source"] for failure in summary["failures"]] == [str(folder / "1.png")]
    report = (tmp_path / "out" / "report.html").read_text()
    assert "cannot read in/1.png" in report
    assert str(tmp_path) not in report


def test_a_batch_resumes_and_repeats_only_what_changed_or_was_damaged(
    folder, monkeypatch, tmp_path
):
    save(scene(9), folder / "9.png")
    restore, output = Worker._restore, tmp_path / "out"

    def dying(worker, job, advance):
        if job.name == "9.png":
            raise KeyboardInterrupt
        return restore(worker, job, advance)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Worker, "_restore", dying)
        patchspark.denoise(folder, truth=folder, output=output, workers=1)
    kept = {file.read_bytes(): file for file in output.rglob("*.png")}
    patchspark.denoise(folder, output=tmp_path / "first")
    kept[(tmp_path / "first" / "1.png").read_bytes()].write_bytes(b"damaged")
    save(scene(20), folder / "0.png")
    resumed, fresh = (
        patchspark.denoise(folder, truth=folder, output=each).summary
        for each in (output, tmp_path / "fresh")
    )
    assert (resumed["results_resumed"], resumed["psnr"]) == (2, fresh["psnr"])
    assert contents(output) == contents(tmp_path / "fresh")


def test_learning_resumes_after_a_kill_and_gives_the_same_prior(corpus, doubling, tmp_path):
    killed = subprocess.run([sys.executable, "-c", DYING, corpus, tmp_path / "out"], check=False)
    assert killed.returncode == -signal.SIGKILL
    blank = np.zeros((8, 8), np.uint8)
    result = patchspark.upscale(
        blank, factor=2, corpus=corpus, output=tmp_path / "out", options=SMALL_CASCADE
    )
    assert result.summary["images_resumed"] == 8
    assert result.prior.checksum == doubling.checksum


def test_a_batch_gives_the_same_files_on_any_engine(engine, folder, cleaning, tmp_path):
    for name, choice in (("one", patchspark.EngineOptions(workers=1)), ("other", engine)):
        patchspark.denoise(
            folder, truth=folder, prior=cleaning, output=tmp_path / name, engine=choice
        )
    assert len(contents(tmp_path / "one")) == 4
    assert contents(tmp_path / "one") == contents(tmp_path / "other")


@pytest.mark.parametrize(
    "verb", ["upscale --factor 2 --stages 1 --anchors 8", "denoise --components 2"]
)
def test_an_estimate_covers_learning_or_else_the_batch(verb, folder, corpus, cli):
    command = [*verb.split(), folder, "--estimate", "--json"]
    learning, batch = cli(*command, "--corpus", corpus).summary, cli(*command).summary
    assert (learning["images"], batch["images"]) == (8, 4)
    assert min(learning["map_seconds_per_image"], batch["core_hours"]) > 0
