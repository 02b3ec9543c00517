import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import patchspark
from patchspark.cli.main import all_verbs
from tests.pictures import photo, save

PROGRAM = [sys.executable, "-m", "patchspark"]
every_verb = pytest.mark.parametrize("verb", all_verbs(), ids=lambda verb: verb.name)


@every_verb
def test_help_has_an_example_that_parses(cli, verb):
    outcome = cli(*verb.name.split(), "--help")
    assert (outcome.status, verb.example in outcome.out) == (0, True)
    words = shlex.split(verb.example)[1 + len(verb.name.split()) :]
    parser = verb.parser()
    assert set(parser.needed) <= set(parser.keywords(parser.read(words)))


@pytest.mark.parametrize(
    "words",
    [
        "a.png b.png --patch-size 4 8 --method lsh kdtree",
        "--patch-size 4 8 a.png --method lsh kdtree b.png",
        "--method lsh --patch-size=4 --method kdtree --patch-size 8 -- a.png b.png",
    ],
)
def test_a_list_of_values_ends_where_the_inputs_begin(words):
    parser = next(verb for verb in all_verbs() if verb.name == "benchmark").parser()
    keywords = parser.keywords(parser.read(words.split()))
    assert keywords["inputs"] == ["a.png", "b.png"]
    assert keywords["protocol"] == patchspark.BenchmarkOptions(
        patch_sizes=(4, 8), methods=("lsh", "kdtree")
    )


def test_help_loads_nothing_heavy():
    script = "import sys; from patchspark.cli.main import main; main(['-h']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "patchspark.cli.search" in loaded
    assert not {"numpy", "pyarrow", "pyspark", "torch"} & set(loaded)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "name a verb"),
        ("serach", "not a verb"),
        ("aspect", "aspect train"),
        ("search a.jpg", "--corpus and --output must be given"),
        ("study a.jpg --patch-size 4 6.5", "--patch-size: invalid"),
        ("benchmark a.jpg --corpus c --output o --method exact kdtre", "--method must be one of"),
        ("collect a --corpus same --output same", "is the corpus"),
        ("demo --output c/_delta_log", "in the log of a corpus"),
        ("demo --engine threads --master yarn", "--master needs"),
        ("info --corpus gs://bucket/corpus", "not supported"),
    ],
)
def test_a_wrong_command_gets_one_line(cli, words, cause):
    assert cause in cli(*words.split()).refusal


def test_the_demo_runs_on_spark_with_no_noise_and_ends_with_its_report(tmp_path):
    done = subprocess.run([*PROGRAM, "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not re.search("WARN|Warning|INFO|log level", done.stderr)
    assert "Rebuilt" in Path(done.stdout.splitlines()[-1]).read_text()
    summary = json.loads((tmp_path / "patchspark-demo/run.json").read_text())["summary"]
    assert summary["reconstruct"]["psnr"] > summary["reconstruct"]["low_band_psnr"] + 3
    assert (summary["dedup"]["groups"], summary["dedup"]["dropped"]) == (2, 4)


def test_without_java_it_says_so_once_and_uses_threads(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.delenv("PYSPARK_GATEWAY_PORT", raising=False)
    assert "needs Java" in cli("demo", "--output", tmp_path / "a", "--engine", "spark").refusal
    outcome = cli("demo", "--output", tmp_path / "b", "--json")
    assert (outcome.summary["ingest"]["added"], outcome.err.count("Java")) == (6, 1)


# A shell starts its background jobs with SIGINT ignored, and children inherit that.
INTERRUPTIBLE = """
import runpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("patchspark", run_name="__main__")
"""


def test_a_terminal_shows_a_bar_and_an_interrupt_exits_130(tmp_path):
    for seed in range(30):
        save(photo(seed, 200, 200), tmp_path / "photos" / f"{seed}.png")
    patchspark.ingest(tmp_path / "photos", corpus=tmp_path / "corpus", engine="threads")
    words = "search photos/0.png --corpus corpus --output out --engine threads --method kdtree"
    terminal, device = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTIBLE, *words.split(), "--sample", "60"],
        cwd=tmp_path,
        stderr=device,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "100"},
    ) as process:
        os.close(device)
        shown = b""
        while not re.search(rb"MP/s, \d+:\d\d:\d\d left", shown):
            shown += os.read(terminal, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while chunk := os.read(terminal, 4096):
                shown += chunk
    os.close(terminal)
    assert (process.returncode, b"Traceback" in shown) == (130, False)
    assert not (tmp_path / "out/run.json").exists()
