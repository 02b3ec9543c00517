"""The verb: its files, its summary and its refusals."""

import hashlib
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import patchspark
from patchspark.core.audit import pairing, queries
from tests.audit.forgery import box_of, compressed, corpus_of, findings, pasted, source_of
from tests.pictures import photo, save


@pytest.fixture
def audit(cli, corpus, tmp_path):
    def run(*words, corpus=corpus):
        output = ("--output", tmp_path / "out", "--engine", "threads", "--json")
        return cli("audit", *words, "--corpus", corpus, *output)

    return run


@pytest.fixture(scope="module")
def forged(sources):
    return [
        compressed(pasted(photo(50 + n, 150, 150), source, (9, 9, 89, 89), (20, 30), 0.9)[0])
        for n, source in enumerate(list(sources.values())[:3])
    ]


def test_findings_and_report_are_written_strongest_first(audit, sources, forged, tmp_path):
    save(forged[0], tmp_path / "queries" / "a <b>piece.png")
    save(sources["source-7.png"][:150], tmp_path / "queries" / "crop.png")
    save(photo(99, 100, 100), tmp_path / "queries" / "clean.png")
    summary = audit(tmp_path / "queries").summary
    assert (summary["findings"], summary["images_affected"], summary["query_images"]) == (2, 2, 3)
    crop, piece = pq.read_table(tmp_path / "out" / "findings.parquet").to_pylist()
    assert (source_of(crop), source_of(piece)) == ("source-7.png", "source-0.png")
    assert 1 > crop["score"] > piece["score"] > 0.5
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.index("crop.png") < page.index("a &lt;b&gt;piece.png")
    assert "clean.png" not in page
    assert page.count('class="box"') == 4


def test_no_finding_leaves_an_empty_table_with_its_columns(audit, tmp_path):
    assert audit(save(photo(99, 100, 100), tmp_path / "clean.png")).summary["findings"] == 0
    table = pq.read_table(tmp_path / "out" / "findings.parquet")
    assert (len(table), table.column_names[:3]) == (0, ["query_image", "image_id", "source"])


@pytest.mark.parametrize("pixels", [photo(1, 60, 90), np.full((60, 90, 3), 200, np.uint8)])
def test_the_same_bytes_are_one_finding_even_if_flat(pixels, tmp_path):
    corpus = corpus_of({"kept.png": pixels}, tmp_path)
    query = shutil.copy(tmp_path / "photos" / "kept.png", tmp_path / "query.png")
    [found] = findings(query, corpus)
    assert found["image_id"] == hashlib.sha256(query.read_bytes()).hexdigest()
    assert (found["identical"], found["score"], box_of(found)) == (True, 1, (0, 0, 60, 90))


def test_a_flat_query_is_named_in_a_notice(audit, tmp_path):
    summary = audit(save(np.zeros((80, 80, 3), np.uint8), tmp_path / "black.png")).summary
    assert (summary["findings"], summary["images_untextured"]) == (0, 1)
    assert "black.png" in summary["notices"][0]


def test_a_second_corpus_is_a_query_set(audit, sources, forged, tmp_path):
    held_out = {"forged.png": forged[1], "same.png": sources["source-2.png"]}
    held_out |= {"new.png": photo(77, 90, 90), "dot.png": photo(78, 4, 4)}
    summary = audit(corpus_of(held_out, tmp_path)).summary
    counts = [summary[name] for name in ("query_images", "images_affected", "images_identical")]
    assert counts == [4, 2, 1]
    rows = pq.read_table(tmp_path / "out" / "findings.parquet").to_pylist()
    assert [(row["query_image"].rpartition("/")[2], source_of(row)) for row in rows] == [
        ("same.png", "source-2.png"),
        ("forged.png", "source-1.png"),
    ]


def test_findings_do_not_depend_on_the_engine_or_on_batches(corpus, forged, engine, monkeypatch):
    found = patchspark.audit(forged, corpus=corpus, engine=engine).findings
    monkeypatch.setattr(pairing, "_BATCH", 1000)
    alone = patchspark.EngineOptions(engine="threads", workers=1)
    assert len(found) == 3
    assert found.equals(patchspark.audit(forged, corpus=corpus, engine=alone).findings)


def test_queries_keep_their_names_across_blocks(corpus, forged, monkeypatch):
    monkeypatch.setattr(queries, "_BLOCK_PIXELS", 2 * 150 * 150)
    traced = {found["query_image"]: source_of(found) for found in findings(forged, corpus)}
    assert traced == {f"array-{n}": f"source-{n}.png" for n in range(3)}


def test_the_subset_and_the_least_score_filter_findings(audit, forged, tmp_path):
    query = save(forged[0], tmp_path / "query.png")
    assert audit(query).summary["findings"] == 1
    assert audit(query, "--overwrite", "--exclude", "source-0.png").summary["findings"] == 0
    assert audit(query, "--overwrite", "--min-score", "0.999").summary["findings"] == 0


def test_bad_input_is_refused_and_nothing_is_written(audit, corpus, tmp_path):
    good = save(photo(1), tmp_path / "good.png")
    (tmp_path / "cut.png").write_bytes(good.read_bytes()[:200])
    assert "cut.png" in audit(good, tmp_path / "cut.png").refusal
    assert "9x8" in audit(save(photo(1, 8, 9), tmp_path / "tiny.png")).refusal
    assert "only query" in audit(good, corpus).refusal
    assert "--min-score" in audit(good, "--min-score", "2").refusal
    assert "no corpus" in audit(good, corpus=tmp_path / "missing").refusal
    assert not (tmp_path / "out").exists()
