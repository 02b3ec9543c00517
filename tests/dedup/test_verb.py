"""The files that `dedup` writes, `--against`, `--since`, and both engines."""

import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from PIL import ImageOps

import patchspark
from patchspark.core.dedup import join, store
from patchspark.errors import InputError
from patchspark.reports import dedup as report
from tests.dedup.cases import demo, groups_of, made_up, pasted, write

GROUPS = {"a": {"a (1)", "a-small", "a-crop"}, "b": {"b-turned"}, "c": {"c copy"}}


@pytest.fixture
def photos(tmp_path):
    pictures = {name: made_up(seed) for seed, name in enumerate("abcde")}
    pictures["a-small"] = pictures["a"].resize((80, 60))
    pictures["a-crop"] = pictures["a"].crop((30, 20, 180, 140))
    pictures["b-turned"] = pictures["b"].rotate(70, expand=True)
    folder = write(tmp_path / "photos", pictures)
    shutil.copy(folder / "a.jpg", folder / "a (1).jpg")
    shutil.copy(folder / "c.jpg", folder / "c copy.jpg")
    return folder


def stems(names):
    return sorted(Path(name).stem for name in names)


def test_the_command_lists_every_name_and_deletes_nothing(cli, photos, tmp_path):
    before, output = sorted(photos.iterdir()), tmp_path / "copies"
    summary = cli("dedup", "--corpus", photos, "--output", output, "--json").summary
    assert (summary["images"], summary["groups"], summary["dropped"]) == (8, 3, 5)
    rows = pq.read_table(output / "groups.parquet").to_pylist()
    kept = [(row["group"], Path(row["source"]).stem) for row in rows if row["keep"]]
    assert kept == [(0, "a"), (1, "b"), (2, "c")]
    dropped = (output / "drop.txt").read_text().splitlines()
    assert dropped == [row["source"] for row in rows if not row["keep"]]
    assert stems(dropped) == sorted(set().union(*GROUPS.values()))
    page = (output / "report.html").read_text()
    assert page.count("<img") == len(rows) and str(tmp_path) not in page
    assert sorted(photos.iterdir()) == before


def test_engines_shards_and_stores_give_the_same_groups(photos, tmp_path, engine, monkeypatch):
    plain = patchspark.dedup(corpus=photos, workers=1)
    patchspark.ingest(photos, corpus=tmp_path / "corpus", engine="threads")
    monkeypatch.setattr(join, "_SHARD", 200)
    monkeypatch.setattr(store, "_ROW_GROUP", 3)
    monkeypatch.setattr(store, "_BLOCK", 5)
    sharded = patchspark.dedup(corpus=tmp_path / "corpus", engine=engine)
    assert groups_of(sharded) == groups_of(plain) == GROUPS
    assert sharded.groups.equals(patchspark.dedup(corpus=photos, workers=1).groups)


def test_since_describes_only_new_images_and_changes_nothing(photos, tmp_path):
    standing = {"corpus": photos, "output": tmp_path / "out", "since": tmp_path / "out"}
    assert patchspark.dedup(**standing).summary["images_reused"] == 0
    write(photos, {"d-mirrored": ImageOps.mirror(made_up(3)).crop((0, 0, 170, 130))})
    (photos / "b.jpg").unlink()
    updated = patchspark.dedup(**standing, overwrite=True)
    assert updated.summary["images_reused"] == 7
    assert groups_of(updated)["d"] == {"d-mirrored"}
    assert updated.groups.equals(patchspark.dedup(corpus=photos).groups)


def test_since_refuses_a_damaged_or_foreign_result(photos, tmp_path):
    patchspark.dedup(corpus=photos, output=tmp_path / "out")
    file = tmp_path / "out" / "descriptions.parquet"
    file.write_bytes(file.read_bytes()[::-1])
    with pytest.raises(InputError, match="checksum"):
        patchspark.dedup(corpus=photos, since=tmp_path / "out")
    with pytest.raises(InputError, match="finished patchspark result"):
        patchspark.dedup(corpus=photos, since=photos)


def test_descriptions_of_another_method_are_made_again(photos, tmp_path, monkeypatch):
    patchspark.dedup(corpus=photos, output=tmp_path / "out")
    monkeypatch.setattr(store, "_VERSION", {b"patchspark.descriptions": b"0"})
    result = patchspark.dedup(corpus=photos, since=tmp_path / "out")
    assert (result.summary["images_reused"], groups_of(result)) == (0, GROUPS)


def test_against_drops_the_corpus_side_even_if_it_is_the_better(photos, tmp_path):
    sheet = pasted(made_up(8, 150, 400), made_up(3), (200, 0))
    test = write(tmp_path / "test", {"tiny-b": made_up(1).resize((48, 36)), "sheet": sheet})
    shutil.copy(photos / "c.jpg", test / "same.jpg")
    result = patchspark.dedup(corpus=photos, against=test)
    groups = groups_of(result)
    assert groups.pop("tiny-b") >= {"b"}
    assert groups == {"same": {"c", "c copy"}, "sheet": {"d"}}
    assert result.summary["leaked"] == result.summary["dropped"] - 1
    assert all(Path(name).parent == photos for name in result.drop)
    assert all(r["keep"] == (r["collection"] == "against") for r in result.groups.to_pylist())


def test_against_itself_is_refused(cli, photos, tmp_path):
    words = ["dedup", "--corpus", photos, "--against", photos, "--output", tmp_path / "out"]
    assert "the corpus itself" in cli(*words).refusal


def test_a_file_is_no_leak_of_itself_where_one_folder_holds_the_other(photos):
    test = write(photos / "test", {"own": made_up(9)})
    shutil.copy(photos / "d.jpg", test / "twin.jpg")
    result = patchspark.dedup(corpus=photos, against=test)
    assert (groups_of(result), stems(result.drop)) == ({"twin": {"d"}}, ["d"])
    assert groups_of(patchspark.dedup(corpus=test, against=photos)) == {"d": {"twin"}}
    with pytest.raises(InputError, match="nothing to compare"):
        patchspark.dedup(corpus=photos, against=test, include="own.jpg")


def test_against_may_be_given_for_each_split(cli, photos, tmp_path):
    test = write(tmp_path / "test", {"small-d": made_up(3).resize((100, 75))})
    val = write(tmp_path / "val", {"new": made_up(9), "crop-e": made_up(4).crop((0, 0, 170, 130))})
    words = ["--against", test, "--against", val, "--output", tmp_path / "out", "--json"]
    summary = cli("dedup", "--corpus", photos, *words).summary
    assert (summary["leaked"], summary["images_against"]) == (2, 3)
    assert stems((tmp_path / "out" / "drop.txt").read_text().splitlines()) == ["d", "e"]


def test_a_retouched_photo_is_a_leak_but_is_not_dropped_as_a_copy(tmp_path):
    retouched = pasted(demo("rocket"), made_up(1, 10, 10), (40, 60))
    train = write(tmp_path / "train", {"whole": demo("rocket")})
    test = write(tmp_path / "test", {"retouched": retouched})
    assert stems(patchspark.dedup(corpus=train, against=test).drop) == ["whole"]
    assert patchspark.dedup(corpus=tmp_path).drop == []


def test_deleting_the_drop_list_loses_no_picture(photos, tmp_path):
    (photos / "0.jpg").symlink_to(photos / "d.jpg")
    shutil.copy(photos / "e.jpg", photos / "x\ne.jpg")
    result = patchspark.dedup(corpus=photos, output=tmp_path / "out")
    assert "line break" in result.summary["notices"][0]
    for name in (tmp_path / "out" / "drop.txt").read_text().splitlines():
        Path(name).unlink()
    assert stems(f for f in photos.iterdir() if f.exists()) == [*"abcde", "x\ne"]


def test_a_copy_is_not_listed_once_its_keeper_has_left_the_disk(photos, tmp_path):
    patchspark.ingest(photos, corpus=tmp_path / "corpus", engine="threads")
    (photos / "b.jpg").unlink()
    (photos / "c.jpg").unlink()
    result = patchspark.dedup(corpus=tmp_path / "corpus")
    assert stems(result.drop) == ["a (1)", "a-crop", "a-small", "c"]


def test_a_collection_without_copies_has_empty_results(tmp_path):
    folder = write(tmp_path / "photos", {"only": made_up(0)})
    (folder / "broken.jpg").write_bytes(b"\xff\xd8\xff no picture")
    result = patchspark.dedup(corpus=folder, output=tmp_path / "out")
    assert (result.summary["groups"], result.summary["failed"]) == (0, 1)
    assert (tmp_path / "out" / "drop.txt").read_bytes() == b""
    assert pq.read_table(tmp_path / "out" / "groups.parquet").column_names[0] == "group"
    assert all(words in result._repr_html_() for words in ("No copies", "broken.jpg"))


def test_a_long_report_goes_on_over_linked_pages(photos, tmp_path, monkeypatch):
    (photos / "c copy.jpg").rename(photos / "<b>c.jpg")
    monkeypatch.setattr(report, "_PAGE", 2)
    result = patchspark.dedup(corpus=photos, output=tmp_path / "out")
    first = (tmp_path / "out" / "report.html").read_text()
    others = dict.fromkeys(re.findall(r'href="(report-\d+\.html)"', first))
    text = first + "".join((tmp_path / "out" / name).read_text() for name in others)
    assert len(others) == 3 and "&lt;b&gt;c.jpg" in text
    assert text.count('<figure class="drop"') == len(result.drop)
