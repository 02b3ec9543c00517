"""The verb: its files, its summary and its refusals."""

import hashlib
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from pytest import approx

import patchspark
from patchspark.core.audit import trace
from patchspark.core.audit.fold import AuditFold
from patchspark.scan import checkpoint
from tests.audit.forgery import box_of, compressed, corpus_of, findings, pairs_of, pasted, source_of
from tests.pictures import photo, save


@pytest.fixture
def audit(cli, corpus, tmp_path):
    def run(*words, corpus=corpus):
        output = ("--output", tmp_path / "out", "--engine", "threads", "--json")
        return cli("audit", *words, "--corpus", corpus, *output)

    return run


@pytest.fixture
def searched(monkeypatch):
    """The names of the corpus images that have been searched."""
    names, add = [], AuditFold.add

    def noting(fold, regions, image):
        names.append(image.source.rpartition("/")[2])
        return add(fold, regions, image)

    monkeypatch.setattr(AuditFold, "add", noting)
    return names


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
    assert page.count('class="outline"') == 4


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


def test_findings_do_not_depend_on_the_engine(corpus, forged, engine):
    found = patchspark.audit(forged, corpus=corpus, engine=engine).findings
    assert len(found) == 3
    assert found.equals(patchspark.audit(forged, corpus=corpus, workers=1).findings)


def test_queries_keep_their_names_across_blocks(corpus, forged, monkeypatch):
    monkeypatch.setattr(trace, "_BLOCK_PIXELS", 2 * 150 * 150)
    traced = {found["query_image"]: source_of(found) for found in findings(forged, corpus)}
    assert traced == {f"array-{n}": f"source-{n}.png" for n in range(3)}


@pytest.mark.parametrize("block", [1, 10**9])
@pytest.mark.parametrize("stored", ["corpus", "photos"])
def test_in_a_corpus_against_itself_no_image_is_its_own_finding(
    tmp_path, monkeypatch, block, stored
):
    monkeypatch.setattr(trace, "_BLOCK_PIXELS", block)
    whole = photo(1, 120, 200)
    pictures = {"whole.png": whole, "half.png": np.rot90(whole[:, :100]), "other.png": photo(2)}
    corpus_of(pictures | {"twin.png": photo(2)}, tmp_path)
    result = patchspark.audit(tmp_path / stored, corpus=tmp_path / stored)
    assert "`patchspark dedup` lists: 1." in result.summary["notices"][0]
    angles = {source_of(row): row["angle"] for row in result.findings.to_pylist()}
    assert angles == approx({"whole.png": 90, "half.png": -90}, abs=0.2)
    shares = {source_of(r): (r["query_share"], r["source_share"]) for r in result.pairs.to_pylist()}
    assert shares == {
        "whole.png": approx((1, 0.5), abs=0.02),
        "half.png": approx((0.5, 1), abs=0.02),
    }


def test_since_searches_only_what_is_new_and_gives_the_same_pairs(
    sources, forged, tmp_path, searched
):
    old = {name: sources[name] for name in ("source-0.png", "source-2.png", "source-5.png")}
    corpus, queries = corpus_of(old, tmp_path), [forged[0], forged[1], forged[2]]
    patchspark.audit(queries, corpus=corpus, output=tmp_path / "first")
    corpus_of({"source-1.png": sources["source-1.png"]}, tmp_path)
    searched.clear()
    later = {"since": tmp_path / "first", "exclude": "source-2.png"}
    updated = findings(queries[::-1], corpus, **later)
    assert searched == ["source-1.png"]
    assert pairs_of(updated) == [("array-1", "source-1.png"), ("array-2", "source-0.png")]
    crop = sources["source-5.png"][:100]
    assert pairs_of(findings(crop, corpus, **later)) == [("array-0", "source-5.png")]
    with pytest.raises(patchspark.InputError, match="min_score"):
        findings(queries, corpus, min_score=0.7, **later)
    state = tmp_path / "first" / "traced.npz"
    state.write_bytes(state.read_bytes()[:-9])
    with pytest.raises(patchspark.InputError, match="checksum"):
        findings(queries, corpus, **later)


def test_a_standing_job_names_its_own_output_from_the_first_day(corpus, forged, tmp_path, searched):
    standing = {"output": tmp_path / "out", "since": tmp_path / "out", "overwrite": True}
    first = findings(forged, corpus, **standing)
    searched.clear()
    assert (findings(forged, corpus, **standing), searched) == (first, [])


def test_an_audit_that_was_cut_short_resumes(corpus, forged, tmp_path, monkeypatch, searched):
    expected, add = findings(forged, corpus), AuditFold.add
    searched.clear()

    def failing(fold, regions, image):
        if len(searched) == 6:
            raise MemoryError
        return add(fold, regions, image)

    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 0)
    monkeypatch.setattr(AuditFold, "seconds_per_pixel", lambda fold: None)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(AuditFold, "add", failing)
        findings(forged, corpus, output=tmp_path / "out", workers=1)
    searched.clear()
    result = patchspark.audit(forged, corpus=corpus, output=tmp_path / "out")
    assert result.findings.to_pylist() == expected
    assert 0 < result.summary["images_resumed"] == 8 - len(searched)


def test_an_estimate_samples_the_corpus_and_writes_nothing(audit, forged, tmp_path):
    query = save(forged[0], tmp_path / "query.png")
    summary = audit(query, "--estimate", "--for-images", 5000).summary
    assert (summary["images"], summary["map_seconds_per_image"] > 0) == (5000, True)
    assert not (tmp_path / "out").exists()


def test_bad_and_tiny_queries_are_named_and_the_rest_are_traced(audit, sources, forged, tmp_path):
    good = save(forged[0], tmp_path / "queries" / "good.png")
    (tmp_path / "queries" / "cut.png").write_bytes(good.read_bytes()[:200])
    for side in (1, 9, 12):
        save(sources["source-1.png"][:side, :side], tmp_path / "queries" / f"tiny-{side}.png")
    summary = audit(tmp_path / "queries").summary
    assert (summary["findings"], summary["failed"], summary["images_untextured"]) == (1, 1, 3)
    page = (tmp_path / "out" / "report.html").read_text()
    assert all(name in page for name in ("cut.png", "tiny-1.png", "tiny-9.png", "tiny-12.png"))


def test_the_subset_and_the_least_score_filter_findings(audit, forged, tmp_path):
    query = save(forged[0], tmp_path / "query.png")
    assert audit(query).summary["findings"] == 1
    assert audit(query, "--overwrite", "--exclude", "source-0.png").summary["findings"] == 0
    assert audit(query, "--overwrite", "--min-score", "0.999").summary["findings"] == 0


def test_bad_input_is_refused_and_nothing_is_written(audit, corpus, tmp_path):
    good = save(photo(1), tmp_path / "good.png")
    (tmp_path / "cut.png").write_bytes(good.read_bytes()[:200])
    assert "cut.png" in audit(tmp_path / "cut.png").refusal
    assert "64x48" in audit(good, "--region", "50,0,90,40").refusal
    for region in ("1,2,3", "30,0,10,40", "a,b,c,d"):
        assert "--region" in audit(good, "--region", region).refusal
    assert "only query" in audit(good, corpus).refusal
    assert "--min-score" in audit(good, "--min-score", "2").refusal
    assert "no corpus" in audit(good, corpus=tmp_path / "missing").refusal
    assert not (tmp_path / "out").exists()
