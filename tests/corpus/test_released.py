"""Corpora of format 1, as release 0.1.0 wrote them."""

import shutil
from pathlib import Path

import pytest

from patchspark import InputError, Subset
from patchspark.corpus.snapshot import Snapshot
from patchspark.corpus.table import select
from patchspark.imaging.decode import decode, validate
from patchspark.imaging.encode import encode
from tests.corpus.stock import (
    clean_up_log,
    compact,
    exported,
    id_of,
    ingest,
    jpeg,
    remove,
    repair,
    rows,
    write,
)

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_format_1_opens_and_a_newer_one_is_refused(tmp_path, corpus):
    shutil.copytree(FIXTURES / "corpus-1", corpus)
    files = {name: id_of(data)[:8] for name, data in exported(corpus, tmp_path / "out").items()}
    assert files == {"a.png": "dea67fd0", "copy.png": "dea67fd0", "b/b.png": "ea9a10dd"}
    newest = max(corpus.glob("_delta_log/*.json"))
    newest.write_text(newest.read_text().replace('"format":1', '"format":3'))
    with pytest.raises(InputError, match="format 3, from a newer patchspark"):
        select(corpus, Subset())


@pytest.mark.parametrize("next_step", [lambda corpus: None, clean_up_log, compact, repair])
@pytest.mark.parametrize("fixture", ["corpus-1-with-history", "corpus-2"])
def test_names_removals_and_foreign_commits_are_whole(tmp_path, corpus, fixture, next_step):
    """Each ingested private/Pictures, removed gone.png, and had two commits by delta-rs.

    The first of those doubled the row of b.png, and the last deleted dropped.png.
    """
    shutil.copytree(FIXTURES / fixture, corpus)
    next_step(corpus)
    files = exported(corpus, tmp_path / "out")
    assert sorted(files) == ["b.png", "later.png", "test/c.png", "train/a.png"]
    assert files["test/c.png"] == files["train/a.png"]
    assert select(corpus, Subset(include="Pictures/train")).names("path")["path"].to_pylist() == [
        "train/a.png"
    ]
    with pytest.raises(InputError, match="sees only Pictures/"):
        remove(corpus, source="private/*")
    again = {"gone.png": (FIXTURES / "removed-from-corpus.png").read_bytes(), "new.jpg": jpeg(0)}
    summary = ingest(write(tmp_path / "in", again), corpus).summary
    assert (summary["added"], summary["removed"]) == (1, 1)
    remove(corpus, source="b.png")
    assert len(rows(corpus)) == 3
    assert ingest(tmp_path / "in", corpus, readd_removed=True).summary["added"] == 1


def test_a_photo_removed_under_format_1_stays_out_when_its_tags_change(corpus):
    shutil.copytree(FIXTURES / "corpus-1-with-history", corpus)
    stored, file = Snapshot.open(corpus), FIXTURES / "removed-from-corpus.png"
    name = next(name for name in stored.names()["name"].to_pylist() if name.endswith("gone.png"))
    retagged = encode(decode(file.read_bytes()), dpi=(300, 300))
    assert retagged != file.read_bytes()
    assert stored.barred().holds(name, retagged, validate(retagged))
    assert not stored.barred().holds(name, jpeg(0, 40, 50), validate(jpeg(0, 40, 50)))
