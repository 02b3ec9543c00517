import io
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import patchspark
from patchspark import EngineOptions, InputError, SearchOptions
from patchspark.core.search import queries
from patchspark.core.search.found import Found
from patchspark.scan import checkpoint, pacing, runner
from tests.pictures import photo, save

ONE_THREAD = EngineOptions(engine="threads", workers=1)
FEATURE = """
import os
calls = []
def planes(image):
    if image.shape[1] == 40:  # A corpus image.
        calls.append(1)
        if len(calls) > int(os.environ["IMAGES_BEFORE_FAILING"]):
            raise RuntimeError("the power is out")
    return image
"""


def saved_files(folder):
    return list(folder.rglob("*.npz"))


@pytest.fixture
def cut_short(write_module, monkeypatch):
    """Runs a job that fails after some images. Gives the list that counts its next try's."""
    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "_MOST_SAVING_SHARE", np.inf)

    def run(job, images=6):
        write_module("flaky", FEATURE)
        monkeypatch.setenv("IMAGES_BEFORE_FAILING", str(images))
        with pytest.raises(InputError, match="the power is out"):
            job()
        monkeypatch.setenv("IMAGES_BEFORE_FAILING", "1000")
        sys.modules["flaky"].calls.clear()
        return sys.modules["flaky"].calls

    return run


def flaky_search(library, output="out", engine=ONE_THREAD, **options):
    return library.search(output, feature="flaky:planes", engine=engine, **options)


def test_a_rerun_scans_only_what_was_left_on_any_number_of_workers(library, cut_short):
    calls = cut_short(lambda: flaky_search(library))
    assert not (library.folder / "out" / "run.json").exists()
    resumed = flaky_search(library, engine=EngineOptions(engine="threads", workers=3))
    assert len(calls) == 12 - resumed.summary["images_resumed"] < 12
    assert resumed.summary["images_searched"] == 12
    assert resumed.matches == library.search(feature="rgb").matches
    assert not saved_files(library.folder / "out")


def test_finished_blocks_of_queries_are_not_searched_again(library, cut_short, monkeypatch):
    monkeypatch.setattr(queries, "_BLOCK_BYTES", 7000)
    calls = cut_short(lambda: flaky_search(library), images=24)
    assert flaky_search(library).matches == library.search(feature="rgb").matches
    assert len(calls) == 12


def test_reconstruct_resumes(library, cut_short):
    def rebuild(output="out"):
        return patchspark.reconstruct(
            library.query,
            corpus=library.corpus,
            output=library.folder / output,
            options=SearchOptions(feature="flaky:planes"),
            engine=ONE_THREAD,
        )

    cut_short(rebuild)
    resumed = rebuild()
    assert resumed.summary["images_resumed"] > 0
    assert np.array_equal(resumed.pixels, rebuild("afresh").pixels)


@pytest.mark.parametrize("change", ["option", "corpus", "query", "feature", "damage"])
def test_stale_or_damaged_parts_are_never_used(library, cut_short, write_module, change):
    cut_short(lambda: flaky_search(library))
    (saved,) = saved_files(library.folder / "out")
    options = {"per_source": 1} if change == "option" else {}
    if change == "corpus":
        library.add([12])
    elif change == "query":
        save(photo(1000), library.query, compress_level=0)
    elif change == "feature":
        write_module("flaky", FEATURE.replace("calls.append(1)", "image = 1 - image"))
    elif change == "damage":
        content = bytearray(saved.read_bytes())
        content[len(content) // 4] ^= 1
        saved.write_bytes(content)
    rerun = flaky_search(library, **options)
    assert rerun.summary["images_resumed"] == 0
    assert rerun.matches == flaky_search(library, None, **options).matches


def test_a_short_search_neither_hashes_nor_writes_a_checkpoint(library, monkeypatch):
    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 3600)
    monkeypatch.delattr(checkpoint.PassFile, "_file")
    assert library.search("out").summary["matches"] == 90


def test_a_killed_process_resumes(library, write_module, tmp_path):
    slow = "import time\ndef planes(image):\n    time.sleep(0.4)\n    return image\n"
    write_module("slow", slow)
    library.add(range(12, 24))
    words = ["search", library.query, "--corpus", library.corpus, "--output", tmp_path / "out"]
    words += ["--sample=30", "-k3", "--feature=slow:planes", "--engine=threads", "--workers=1"]
    command = [sys.executable, "-m", "patchspark", *words]
    with subprocess.Popen(command, cwd=tmp_path / "modules") as process:
        while process.poll() is None and not saved_files(tmp_path / "out"):
            time.sleep(0.05)
        process.kill()
    engine = EngineOptions(engine="threads", workers=12)
    resumed = library.search("out", feature="slow:planes", engine=engine)
    assert 0 < resumed.summary["images_resumed"] < 24
    assert resumed.matches == library.search(feature="rgb").matches


def test_a_long_search_says_once_how_long_it_expects_to_take(
    library, write_module, monkeypatch, caplog
):
    write_module("slow", "import time\ndef planes(image):\n    time.sleep(0.15)\n    return image")
    monkeypatch.setattr(runner, "_LONG_SECONDS", 0)
    monkeypatch.setattr(pacing, "_MOST_GROWTH", 0.5)
    with caplog.at_level("INFO", "patchspark"):
        library.search(feature="slow:planes", engine=ONE_THREAD)
    assert caplog.text.count("Expected time: about") == 1


def test_a_checkpoint_of_this_format_opens_and_a_newer_one_does_not():
    content = (Path(__file__).parents[1] / "fixtures" / "checkpoint-1.npz").read_bytes()
    arrays = checkpoint.read_arrays(content)
    found = Found.from_arrays(arrays)
    assert arrays["pending"].tolist() == [False, True]
    assert found.matches.distances.tolist() == [[0.5, np.inf]]
    assert (found.tally.images, found.tally.cut_short) == (1, {0})
    newer = io.BytesIO()
    np.savez(newer, format=checkpoint.FORMAT + 1)
    with pytest.raises(ValueError, match="newer patchspark"):
        checkpoint.read_arrays(newer.getvalue())


def test_a_study_resumes(library, cut_short):
    def study(output="out"):
        return patchspark.study(
            library.query,
            corpus=library.corpus,
            output=library.folder / output,
            feature="flaky:planes",
            patch_size=[4, 6],
            workers=1,
        )

    calls = cut_short(study, images=18)
    resumed = study()
    assert (len(calls), resumed.summary["images_resumed"] > 0) == (10, True)
    assert resumed.measurements == study("afresh").measurements
