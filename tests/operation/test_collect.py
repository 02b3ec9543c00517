import json

import pytest

from tests.pictures import photo, save


@pytest.fixture
def collect(tmp_path, cli):
    (tmp_path / "inbox").mkdir()
    words = ["--corpus", tmp_path / "corpus", "--output", tmp_path / "night", "--overwrite"]
    return lambda: cli("collect", tmp_path / "inbox", *words, "--engine=threads", "--json")


def test_a_day_without_arrivals_succeeds(collect, tmp_path, cli):
    (tmp_path / "inbox" / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    assert collect().summary["added"] == 0
    save(photo(1), tmp_path / "inbox" / "a.png")
    summary = collect().summary
    assert summary["added"] == 1
    assert json.loads((tmp_path / "night" / "run.json").read_text())["summary"] == summary
    assert collect().summary["added"] == 0
    cli("remove", "--corpus", tmp_path / "corpus", "--source=a.png", "--engine=threads")
    assert collect().summary["removed"] == 1


def test_failures_and_a_missing_inbox_still_fail(collect, tmp_path):
    broken = save(photo(1), tmp_path / "inbox" / "a.png")
    broken.write_bytes(broken.read_bytes()[:200])
    assert collect().status == 1
    broken.unlink()
    broken.parent.rmdir()
    assert "does not exist" in collect().refusal
    assert not (tmp_path / "night").exists()
