import numpy as np
import pytest
from PIL import Image

from patchspark.core.restore import run, source
from patchspark.imaging.encode import to_uint8
from patchspark.storage.output import Output
from tests.pictures import save
from tests.restore.scenes import noisy, scene, shrunk

QUICK = ["--stages", "1", "--anchors", "8", "--engine", "threads"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, doubling, cleaning):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["a", "trip/<b>a"]):
        save(shrunk(scene(seed), 2), tmp_path / "small" / f"{name}.bmp")
        save(scene(seed), tmp_path / "truth" / f"{name}.png")
    doubling.save("x2.npz")
    cleaning.save("clean.npz")


def test_a_saved_prior_repeats_the_run_that_learnt_it(cli, corpus, tmp_path):
    command = ["upscale", "small", "--factor", "2", "--truth", "truth", "--json"]
    learnt = cli(
        *command, "--corpus", corpus, "--save-prior", "p", "--output", "one", *QUICK
    ).summary
    reused = cli(*command, "--prior", "p", "--output", "two").summary
    assert learnt["psnr"] == reused["psnr"] > learnt["baseline_psnr"] + 2
    assert learnt["prior"] == reused["prior"]
    for name in ("a.png", "trip/<b>a.png"):
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()
    report = (tmp_path / "one" / "report.html").read_text()
    assert "&lt;b&gt;a.bmp" in report
    assert f"{learnt['psnr']:.2f} dB" in report
    assert ("Learning helped" in report) == (learnt["against_builtin"]["gain"] > 0.05)
    assert str(tmp_path.parent) not in report


def test_denoise_says_what_level_it_found(cli, tmp_path):
    given = to_uint8(noisy(scene(0), 20))
    save(given, tmp_path / "grainy.tif")
    outcome = cli("denoise", "grainy.tif", "--prior", "clean.npz", "--output", "out")
    level = float(outcome.out.split("Noise level: ")[1].strip(".\n"))
    assert level == pytest.approx(20, rel=0.1)
    result = np.asarray(Image.open(tmp_path / "out" / "grainy.png"), float)
    assert np.std(result - scene(0)) < 8


def test_a_run_that_died_after_learning_does_not_learn_again(cli, corpus, monkeypatch, tmp_path):
    def fail(*arguments):
        raise OSError("no space left")

    command = ["upscale", "small", "--factor", "2", "--corpus", corpus, "--output", "out", *QUICK]
    with monkeypatch.context() as patch:
        patch.setattr(Output, "finish", fail)
        assert cli(*command).status == 1
    assert not (tmp_path / "out" / "a.png").exists()
    monkeypatch.setattr(source, "learn_upscaler", fail)
    assert cli(*command).status == 0
    assert (tmp_path / "out" / "a.png").exists()


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("upscale small --factor 5 --prior x2.npz", "2, 3 or 4"),
        ("upscale small --prior x2.npz", "--factor must be given"),
        ("upscale small --factor 3 --prior x2.npz", "learnt for `upscale --factor 2`"),
        ("upscale small --factor 2 --prior clean.npz", "learnt for `denoise`"),
        ("denoise small --prior x2.npz", "not `denoise`"),
        ("denoise small --save-prior p", "needs --corpus"),
        ("denoise small --corpus CORPUS --prior clean.npz", "either --corpus"),
        ("denoise small --prior clean.npz --save-prior p", "needs --corpus"),
        ("denoise small --prior missing.npz", "is not a file"),
        ("denoise small --corpus CORPUS --noise 0.1", "0 to 255 scale"),
        ("denoise small --corpus CORPUS --noise nan", "0 to 255 scale"),
        ("denoise x2.npz --corpus CORPUS", "cannot read x2.npz"),
        ("denoise small --corpus CORPUS --truth truth", "is 72x60, but the result will be 36x30"),
        ("denoise small --corpus CORPUS --truth truth/trip", "0 images named like a.bmp"),
        ("denoise small --corpus CORPUS --save-prior x2.npz", "already holds a prior"),
        ("denoise small --corpus CORPUS --save-prior small/a.bmp --overwrite", "is not a prior"),
        ("denoise small --corpus CORPUS --save-prior x2.npz/p", "is a file"),
        ("denoise small --corpus CORPUS --save-prior out", "would take the place of"),
        ("denoise small --corpus CORPUS --save-prior out/report.html", "would take the place of"),
    ],
)
def test_bad_input_is_refused_before_any_work(command, reason, cli, corpus, monkeypatch, tmp_path):
    monkeypatch.delattr(run, "start_runner")
    words = [corpus if word == "CORPUS" else word for word in command.split()]
    assert reason in cli(*words, "--output", "out").refusal
    assert not (tmp_path / "out").exists()


def test_a_result_never_replaces_its_input(cli, tmp_path):
    before = (tmp_path / "truth" / "a.png").read_bytes()
    outcome = cli("denoise", "truth", "--prior", "clean.npz", "--output", "truth", "--overwrite")
    assert "its own input" in outcome.refusal
    assert (tmp_path / "truth" / "a.png").read_bytes() == before
