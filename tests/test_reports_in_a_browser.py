"""Every report, opened in Chromium. Set PATCHSPARK_SCREENSHOTS to a folder to keep pictures."""

import os
import shutil
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

import patchspark
from tests.pictures import save

AWKWARD = '=<b>&"l\'été" $x$ [1] #2 <img src=x onerror=alert(1)>' + "long" * 25

INSPECT = """
return {
    text: document.body.textContent,
    brand: document.querySelector('header .brand').textContent,
    pictures: document.images.length,
    broken: [...document.images].filter(image => !image.naturalWidth).length,
    fetched: performance.getEntriesByType('resource').length,
    injected: document.querySelectorAll('[onerror], script').length,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
};
"""


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = "headless disable-gpu disable-quic disable-background-networking disable-sync"
    for flag in [*flags.split(), "disable-component-update", "window-size=1280,1500"]:
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, Service(driver)) as chrome:
        yield chrome


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A corpus, and a query that holds a piece of it, all with awkward names."""
    folder = tmp_path_factory.mktemp("reports")
    photos = {
        name: np.asarray(Image.open(files("patchspark") / f"demo_photos/{name}.jpg").reduce(2))
        for name in ("astronaut", "coffee", "rocket", "galaxies", "cat")
    }
    query = photos.pop("cat").copy()
    query[30:130, 100:200] = photos["astronaut"][20:120, 60:160]
    save(query, folder / f"queries/{AWKWARD}.png")
    for name, pixels in photos.items():
        save(pixels, folder / f"photos/{name} {AWKWARD}.png")
    patchspark.ingest(folder / "photos", corpus=folder / "corpus", engine="threads")
    return folder


def check_report(browser, cli, output, *words):
    summary = cli(*words, "--output", output, "--engine", "threads", "--json").summary
    report = output / "report.html"
    browser.get(report.as_uri())
    if kept := os.environ.get("PATCHSPARK_SCREENSHOTS"):
        browser.save_screenshot(Path(kept, f"{output.parent.name}.png"))
    page = browser.execute_script(INSPECT)
    assert (page["brand"], page["pictures"] > 0) == ("patchspark", True)
    assert [page[fault] for fault in ("broken", "fetched", "injected", "overflow")] == [0, 0, 0, 0]
    assert browser.get_log("browser") == []
    assert str(output.parents[1]) not in report.read_text(), "a report names no absolute path"
    assert report.stat().st_size < 30e6
    return summary, page["text"]


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("search", "--sample 100 -k 10"),
        ("reconstruct", ""),
        ("audit", ""),
        ("study", "--patch-size 6 8 --tiers 1 2 4"),
        ("upscale", "--factor 2 --stages 1 --anchors 8"),
        ("denoise", "--noise 10 --components 4"),
    ],
    ids=lambda value: value.partition(" ")[0],
)
def test_a_querys_name_stays_text(browser, cli, folder, tmp_path, verb, options):
    words = [verb, folder / "queries", "--corpus", folder / "corpus", *options.split()]
    assert AWKWARD in check_report(browser, cli, tmp_path / "out", *words)[1]


def test_dedup(browser, cli, folder, tmp_path):
    words = ["dedup", "--corpus", folder / "corpus", "--against", folder / "photos"]
    assert AWKWARD in check_report(browser, cli, tmp_path / "out", *words)[1]


def test_aspect_restore(browser, cli, folder, tmp_path):
    pytest.importorskip("torch")
    words = ["aspect", "restore", folder / "queries"]
    assert AWKWARD in check_report(browser, cli, tmp_path / "out", *words)[1]


def test_benchmark(browser, cli, folder, tmp_path):
    options = "--patch-size 6 --method exact adaptive-lsh --sample 20 -k 5 --side 64"
    words = ["benchmark", folder / "queries", "--corpus", folder / "corpus", *options.split()]
    assert "adaptive-lsh" in check_report(browser, cli, tmp_path / "out", *words)[1]


def test_aspect_evaluate(browser, cli, folder, tmp_path):
    pytest.importorskip("torch")
    words = ["aspect", "evaluate", "--corpus", folder / "corpus", "--views", 1]
    assert AWKWARD in check_report(browser, cli, tmp_path / "out", *words)[1]


@pytest.fixture(scope="module")
def thousand(tmp_path_factory):
    folder = tmp_path_factory.mktemp("thousand")
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (1000, 9, 12, 3))):
        save(pixels.astype(np.uint8), folder / f"photos/{number} {AWKWARD}.png")
    patchspark.ingest(folder / "photos", corpus=folder / "corpus", engine="threads")
    return folder


def test_info_on_a_thousand(browser, cli, thousand, tmp_path):
    _, text = check_report(browser, cli, tmp_path / "out", "info", "--corpus", thousand / "corpus")
    assert "1,000" in text


def test_a_thousand_queries(browser, cli, folder, thousand, tmp_path):
    words = ["search", thousand / "photos", "--corpus", folder / "corpus", "--sample", 1]
    assert "of 1,000 query images" in check_report(browser, cli, tmp_path / "out", *words)[1]
