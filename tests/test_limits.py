"""Input past a limit is refused by a process that has too little memory to take it in."""

import gzip
import json
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import patchspark
from tests.pictures import photo, save
from tests.services.web import running_site

CAPPED = """
import resource, runpy
resource.setrlimit(resource.RLIMIT_DATA, (900 << 20, 900 << 20))
runpy.run_module("patchspark", run_name="__main__")
"""


def capped(*words):
    command = [sys.executable, "-c", CAPPED, *map(str, words), "--engine=threads", "--workers=1"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patchspark.ingest(save(photo(0, 400, 400), Path("a.png")), corpus="corpus", engine="threads")
    return ["--corpus", "corpus"]


def test_an_image_of_too_many_pixels(corpus):
    small = Path("a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 19_000, 19_000) + small[24:29]
    claim = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    Path("huge.png").write_bytes(claim)
    done = capped("search", "huge.png", *corpus, "--output", "out")
    assert (done.returncode, "200 megapixels" in done.stderr) == (2, True), done.stderr
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize("k", [150_000, 50_000])
def test_too_many_matches(corpus, k):
    save(np.zeros((1000, 1000), np.uint8), Path("query.png"))
    done = capped("search", "query.png", *corpus, "--output", "out", "--stride", 1, "-k", k)
    assert (done.returncode, "past the limit" in done.stderr) == (2, True), done.stderr


def failure_of(done):
    assert done.returncode == 1, done.stderr
    return Path(json.loads(done.stdout)["failures"]).read_text()


def test_an_archive_member_that_expands_too_far(corpus):
    archive = zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("bomb.png", "w") as member:
        member.write(Path("a.png").read_bytes())
        for _ in range(1600):
            member.write(bytes(1 << 20))
    assert "1,500 MB" in failure_of(capped("ingest", "bomb.zip", *corpus, "--json"))


def test_a_download_that_expands_too_far(corpus):
    body = gzip.compress(bytes(1 << 20)) * 4000
    with running_site() as site:
        url = site.add("/a.jpg", lambda to: to.reply(200, body, {"Content-Encoding": "gzip"}))
        Path("urls.txt").write_text(url)
        done = capped("ingest", "urls.txt", *corpus, "--allow-private-urls", "--json")
    assert "100 MB" in failure_of(done)
