"""The results that `dedup` and `audit` stored in their first formats still serve."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

import patchspark
from patchspark.core.audit import earlier
from tests.dedup.cases import groups_of

FIXTURES = Path(__file__).parents[1] / "fixtures"
PHOTOS = FIXTURES / "copied-photos"


def test_stored_descriptions_match_those_of_a_new_image():
    result = patchspark.dedup(corpus=PHOTOS, since=FIXTURES / "dedup-result-1")
    assert result.summary["images_reused"] == 3
    assert groups_of(result) == {"whole": {"crop", "later"}}


def test_stored_groups_clean_an_export(tmp_path):
    patchspark.export(corpus=PHOTOS, without=FIXTURES / "dedup-result-1", output=tmp_path / "out")
    assert {file.stem for file in tmp_path.glob("out/*.jpg")} == {"whole", "other", "later"}


@pytest.mark.parametrize(("tracing", "searched"), [(1, 1), (earlier.TRACING, 4)])
def test_a_stored_audit_is_updated_or_else_made_again(monkeypatch, tracing, searched):
    monkeypatch.setattr(earlier, "TRACING", tracing)
    stored = FIXTURES / "audit-result-1"
    result = patchspark.audit(PHOTOS / "crop.jpg", corpus=PHOTOS, since=stored)
    assert result.summary["since"]["new_images"] == searched
    found = {Path(row["source"]).stem: row for row in result.findings.to_pylist()}
    [before] = pq.read_table(stored / "findings.parquet").to_pylist()
    assert set(found) == {"whole", "later"}
    assert found["whole"]["source_left"] == pytest.approx(before["source_left"], abs=1)
