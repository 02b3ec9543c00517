import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import patchspark
from patchspark.core.search import queries
from tests.pictures import photo, save


def remove(library, *ids):
    patchspark.remove(corpus=library.corpus, ids=ids, engine="threads")


@pytest.mark.parametrize("options", [{}, {"per_source": 1}, {"max_side": 32}, {"metric": "l1"}])
def test_only_new_images_are_scanned_and_the_result_is_that_of_a_full_search(library, options):
    first = library.search("first", **options)
    library.add(range(12, 17))
    updated = library.search("second", since="first", **options)
    assert updated.summary["images_searched"] == 5
    assert updated.matches == library.search(**options).matches != first.matches


def test_spark_gives_the_same_update(library, spark):
    first = library.search("first")
    library.add(range(12, 17))
    remove(library, first.matches["image_id"][0].as_py())
    updated = library.search("second", since="first", engine=spark)
    assert updated.matches == library.search().matches


def test_only_queries_that_lost_a_match_are_searched_again(library):
    first = library.search("first").matches.to_pylist()
    gone = first[0]["image_id"]
    bereft = {(row["query_row"], row["query_col"]) for row in first if row["image_id"] == gone}
    remove(library, gone)
    library.add([20, 21])
    patchspark.compact(corpus=library.corpus, engine="threads")
    updated = library.search("second", since="first")
    assert updated.summary["since"]["removed"] == 1
    assert updated.summary["since"]["queries_in_full"] == len(bereft) < 30
    assert updated.matches == library.search().matches


def test_a_standing_search_updates_its_own_output(library):
    summaries = []
    for arrivals in ([12], [13, 14], [14]):
        library.add(arrivals)
        result = library.search("standing", since="standing")
        assert result.matches == library.search().matches
        summaries.append(result.summary)
    assert [summary["images_searched"] for summary in summaries] == [13, 2, 0]
    assert len(summaries[2]["notices"]) == 1
    assert "New images: 0" in (library.folder / "standing" / "report.html").read_text()


def test_new_and_edited_query_images_are_searched_in_full_across_blocks(library, monkeypatch):
    folder = library.query.parent
    for name, seed in (("b", 1001), ("c", 1002), ("d", 1003)):
        save(photo(seed), folder / f"{name}.png")
    shutil.copy(library.folder / "photos" / "3.png", folder / "own.png")
    monkeypatch.setattr(queries, "_BLOCK_BYTES", 11_000)
    library.search("first", queries=folder)
    save(photo(1004), folder / "a.png")
    save(photo(1005), folder / "c.png")
    (folder / "b.png").rename(folder / "z.png")
    library.add([12])
    monkeypatch.setattr(queries, "_BLOCK_BYTES", 20_000)
    updated = library.search("second", queries=folder, since="first")
    assert updated.summary["since"]["queries_in_full"] == 60
    assert updated.matches == library.search(queries=folder).matches


def test_tables_that_were_not_full_grow(library):
    options = {"k": 20, "per_source": 1}
    assert len(library.search("first", **options).matches) == 30 * 12
    library.add(range(12, 15))
    assert library.search("second", since="first", **options).matches == (
        library.search(**options).matches
    )


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ({}, {"k": 5}, "-k was 3 and is 5"),
        ({}, {"sigma": 2.0}, "--sigma was 4.0 and is 2.0"),
        ({}, {"seed": 1}, "the patches chosen"),
        ({}, {"sample": 31}, "the patches chosen"),
        ({"eps": 0.5}, {}, "that result is not exact"),
        ({}, {"eps": 0.5}, "only an exact search"),
    ],
)
def test_changed_settings_mean_a_full_search_that_says_why(library, before, after, reason):
    library.search("first", **before)
    summary = library.search("second", since="first", **after).summary
    assert summary["images_searched"] == 12
    assert "full search" in summary["notices"][0] and reason in summary["notices"][0]


@pytest.mark.parametrize("edited", ["mine", "helper"])
def test_an_edited_feature_means_a_full_search(library, write_module, edited):
    feature = "import helper\ndef planes(image):\n    return image ** helper.POWER\n"
    write_module("helper", "POWER = 1")
    write_module("mine", feature)
    library.search("first", feature="mine:planes")
    unchanged = library.search("second", since="first", feature="mine:planes")
    assert unchanged.summary["images_searched"] == 0
    # The first edit has no effect on the query, which is 48 pixels high.
    source = {"mine": feature.replace("POWER", "POWER * (len(image) / 48)"), "helper": "POWER = 2"}
    write_module(edited, source[edited])
    updated = library.search("third", since="first", feature="mine:planes")
    assert updated.summary["images_searched"] == 12
    assert updated.matches == library.search(feature="mine:planes").matches != unchanged.matches


def test_a_missing_or_altered_result_is_refused(library, cli):
    library.search("first")
    words = ["search", library.query, "--corpus", library.corpus, "--sample", 30, "-k", 3]
    words += ["--engine", "threads", "--output", library.folder / "second", "--since"]
    assert "does not hold a finished" in cli(*words, library.folder / "typo").refusal
    file = library.folder / "first" / "matches.parquet"
    rows = pq.read_table(file)
    for altered in (rows.slice(1), rows.sort_by("distance")):
        pq.write_table(altered, file)
        assert "was altered" in cli(*words, file.parent).refusal
    assert not (library.folder / "second").exists()


def test_no_flipped_bit_passes_as_exact(library):
    library.search("first")
    for name in ("matches.parquet", "searched.parquet"):
        file = library.folder / "first" / name
        sound = file.read_bytes()
        for at in range(0, len(sound), len(sound) // 20):
            file.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
            with pytest.raises(patchspark.InputError, match=f"{name} does not match its checksum"):
                library.search("second", since="first")
        file.write_bytes(sound)


def test_a_result_without_checksums_still_serves(library):
    stored = Path(__file__).parents[1] / "fixtures" / "search-result-1"
    shutil.copytree(stored, library.folder / "first")
    updated = library.search("second", since="first", queries=stored / "query.png")
    assert updated.summary["since"]["full_search_because"] is None
    assert updated.matches == library.search(queries=stored / "query.png").matches


@pytest.mark.parametrize("options", [{}, {"metric": "l1", "feature": "normalized"}])
@pytest.mark.parametrize("column", ["distance", "row"])
def test_a_result_without_checksums_is_checked_against_the_pixels(library, options, column):
    library.search("first", **options)
    run, file = library.folder / "first/run.json", library.folder / "first/matches.parquet"
    run.write_text(run.read_text().replace('"sha256"', '"unknown"'))
    assert library.search("second", since="first", **options).summary["images_searched"] == 0
    rows = pq.read_table(file).to_pydict()
    rows[column][40] += 1e-9 if column == "distance" else 1
    pq.write_table(pa.table(rows), file)
    assert library.search(since="first", **options).matches == library.search(**options).matches
