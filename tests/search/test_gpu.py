"""The GPU path. Its kernel runs in processes of its own, since Triton picks its mode on import."""

import logging
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from patchspark import InputError, SearchOptions
from patchspark.core.search.fold import SearchFold
from patchspark.core.search.methods import device
from tests.search.reference import Case, assert_same

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")


def run_cases(name, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "-x", Path(__file__).with_name(name)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@needs_triton
def test_the_kernel_gives_the_bits_of_the_cpu():
    """On a card if there is one, and otherwise under Triton's interpreter."""
    run_cases("gpu_cases.py", TRITON_INTERPRET=str(int(not device._has_good_card())))


@needs_triton
def test_the_kernel_compiles_for_old_and_new_cards(tmp_path):
    run_cases("gpu_builds.py", TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path))


@pytest.fixture
def starts(monkeypatch):
    """A machine with a driver, whose GPU fails at its first batch. Lists each start."""

    def start(vectors, options):
        started.append(options)
        return SimpleNamespace(search=lambda *_: 1 / 0)

    started = []
    monkeypatch.setattr(device, "_has_good_card", lambda: True)
    monkeypatch.setattr(device, "_failures", [])
    monkeypatch.setattr(device, "_start", start)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return started


def search(monkeypatch, pixels, engine="threads", **settings):
    """As part of a job of this many pixels."""

    def told(*arguments):
        fold = SearchFold(*arguments)
        fold.expect(pixels, SimpleNamespace(name=engine, workers=16))
        return fold

    monkeypatch.setattr("tests.search.reference.SearchFold", told)
    return Case.mixed(SearchOptions(k=5, **settings)).search()


@pytest.mark.parametrize(
    ("pixels", "settings", "expected"),
    [
        (1e11, {}, 1),
        (1e7, {}, 0),
        (1e11, {"device": "cpu"}, 0),
        (1e11, {"method": "kdtree"}, 0),
        (1e11, {"budget": 100}, 0),
        (1e11, {"engine": "spark"}, 0),
    ],
)
def test_auto_takes_a_gpu_only_for_a_large_job(monkeypatch, starts, pixels, settings, expected):
    search(monkeypatch, pixels, **settings)
    assert len(starts) == expected


def test_under_spark_it_takes_the_gpu_that_it_was_given(monkeypatch, starts):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    search(monkeypatch, 1e11, "spark")
    assert starts


@pytest.mark.parametrize("at_the_start", [True, False])
def test_auto_goes_on_without_a_gpu_that_fails(monkeypatch, starts, caplog, at_the_start):
    if at_the_start:
        monkeypatch.setattr(device, "_start", lambda *_: 1 / 0)
    with caplog.at_level(logging.WARNING, "patchspark"):
        found = search(monkeypatch, 1e11)
    assert caplog.text.count("Searching on the CPU, because the GPU failed") == 1
    assert_same(found.matches, search(monkeypatch, 1e11, device="cpu").matches)


def test_a_gpu_that_was_asked_for_must_work(monkeypatch, starts):
    with pytest.raises(InputError, match="cuda failed: division by zero"):
        search(monkeypatch, 1, device="cuda")


def test_a_small_search_does_not_import_torch():
    script = """
import sys
from patchspark import SearchOptions
from tests.search.reference import Case
Case.mixed(SearchOptions()).search()
sys.exit("torch" in sys.modules or "triton" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
