"""The public functions: their keywords, their documents and their errors."""

import doctest
import inspect
import pickle
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import patchspark
from patchspark import InputError, QueryOptions, SearchOptions
from tests.pictures import photo, save

ROOT = Path(__file__).parents[2]
PUBLIC = {name: getattr(patchspark, name) for name in dir(patchspark)}
FUNCTIONS = {name: found for name, found in PUBLIC.items() if inspect.isfunction(found)}


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workplace")
    (folder / "photos").mkdir()
    for file in (ROOT / "patchspark/demo_photos").glob("*.jpg"):
        shutil.copy(file, folder if file.name == "cat.jpg" else folder / "photos")
    patchspark.ingest(folder / "photos", corpus=folder / "corpus")
    return folder


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(4):
        save(photo(seed), Path(f"photos/{seed}.png"))
    save(photo(9), Path("query.png"))
    patchspark.ingest("photos", corpus="corpus")
    return patchspark.open("corpus")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_has_an_example_that_runs(name, workplace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workplace, tmp_path / "here"))
    names = {"patchspark": patchspark}
    example = doctest.DocTestParser().get_doctest(FUNCTIONS[name].__doc__, names, name, None, 0)
    assert example.examples
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed


def test_what_functions_return_is_public_and_documented():
    assert all(found.__doc__ for found in PUBLIC.values())
    returned = {function.__annotations__["return"] for function in FUNCTIONS.values()}
    ours = {kind for kind in returned if kind.__module__.startswith("patchspark")}
    assert ours <= set(PUBLIC.values())
    assert all(issubclass(kind, patchspark.Result) for kind in ours - {patchspark.Corpus})


def test_the_stub_is_up_to_date():
    tool = runpy.run_path(str(ROOT / "tools/write_stub.py"))
    assert tool["STUB"].read_text() == tool["stub_text"](), "run python tools/write_stub.py"


def test_help_lists_every_keyword_with_its_default():
    assert inspect.signature(patchspark.search).parameters["patch_size"].default == 6
    assert "per_source (N), default None\n    at most N matches" in patchspark.search.__doc__
    assert "corpus" not in inspect.signature(patchspark.Corpus(None).search).parameters


def test_help_works_without_torch():
    script = """if True:
        import pydoc, sys
        sys.modules["torch"] = None
        import patchspark
        assert "reconstruct(" in pydoc.plain(pydoc.render_doc(patchspark))
        patchspark.train_aspect(corpus="corpus", output="model")
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "`aspect` extra" in done.stderr.splitlines()[-1]


def test_keywords_are_the_options_and_win_over_a_group(photos):
    grouped = {"options": SearchOptions(k=2, seed=5), "patches": QueryOptions(sample=4)}
    plain = photos.search("query.png", k=2, seed=5, sample=4, workers=1)
    assert plain.matches == patchspark.search("query.png", corpus=photos, **grouped).matches
    assert photos.search("query.png", k=3, **grouped).matches.num_rows == 12
    assert [plain.settings[name] for name in ("k", "patch_size", "workers")] == [2, 6, 1]


def test_errors_name_keywords_in_python_and_flags_in_a_command(photos, cli):
    with pytest.raises(InputError, match="^`patch_size` must be at most 32.*audit --region"):
        photos.search("query.png", patch_size=64)
    with pytest.raises(InputError, match="^`k` must be at least 1"):
        SearchOptions(k=0)
    with pytest.raises(InputError, match="another folder, or `overwrite`$"):
        photos.search("query.png", output="photos")
    with pytest.raises(InputError, match="^my--photo.png does not exist"):
        photos.search("my--photo.png")
    with pytest.raises(TypeError, match="did you mean 'patch_size'"):
        photos.search("query.png", patchsize=8)
    words = "search query.png --corpus corpus --output out --patch-size 64"
    assert "--patch-size must be" in cli(*words.split()).refusal


def test_a_callable_is_a_feature(photos, engine):
    power = 1
    small = {"k": 2, "sample": 5, "engine": engine}
    own = photos.search("query.png", feature=lambda pixels: pixels**power, **small)
    assert own.matches == photos.search("query.png", feature="rgb", **small).matches


def test_a_callable_that_holds_other_values_is_another_feature(photos):
    def feature(bright):
        return lambda pixels: pixels * 2 if pixels.sum() == bright else pixels

    def search(output, bright, **more):
        return photos.search("query.png", feature=feature(bright), k=1, output=output, **more)

    search("first", -1)
    assert search("same", -1, since="first").summary["images_searched"] == 0
    assert search("other", -2, since="first").summary["images_searched"] == 4


def test_pil_images_and_batches_give_what_their_files_do(photos):
    def matches(queries):
        return photos.search(queries, k=2, sample=3).matches.drop_columns("query_image")

    turned, exif = Image.open("query.png"), Image.Exif()
    exif[0x0112] = 6
    turned.save("turned.jpg", exif=exif)
    turned.quantize().save("palette.png", transparency=0)
    turned.convert("CMYK").save("print.jpg")
    for name in ("query.png", "turned.jpg", "palette.png", "print.jpg"):
        assert matches(Image.open(name)) == matches(name), name
    save(photo(8), Path("other.png"))
    assert matches(np.stack([photo(9), photo(8)])) == matches(["query.png", "other.png"])


def test_a_table_of_matches_carries_its_settings(photos):
    result = photos.search("query.png", patch_size=12, max_side=30, k=2, sample=3, output="out")
    assert result.patches().shape == (6, 12, 12, 3)
    for table in (result.matches, pq.read_table("out/matches.parquet")):
        assert np.array_equal(photos.fetch_patches(table[2:]), result.patches()[2:])
    bare = result.matches.replace_schema_metadata()
    for too_little in ({}, {"max_side": 30}):
        with pytest.raises(InputError, match="lost its settings"):
            photos.fetch_patches(bare, **too_little)
    assert np.array_equal(photos.fetch_patches(bare, patch_size=12, max_side=30), result.patches())


def test_the_feature_that_is_named_is_the_one_searched(photos):
    patches = patchspark.feature_planes("photos/1.png")[None, 5:11, 7:13]
    for named in ({"feature": "highband"}, {"options": SearchOptions(feature="highband")}):
        assert photos.search_patches(patches, **named)["distance"][0].as_py() == 0
    pixels = photo(1)[None, 5:11, 7:13]
    assert photos.search_patches(pixels, options=SearchOptions(k=1))["distance"][0].as_py() == 0


def test_a_result_shows_its_report_in_a_notebook_and_can_be_pickled(photos):
    result = photos.search("query.png", k=2, sample=3)
    assert "Nearest patches" in result._repr_html_()
    assert pickle.loads(pickle.dumps(result)).matches == result.matches
    assert "&quot;quality&quot;" in patchspark.predict(patch_size=8, quality=0.9)._repr_html_()


def test_an_opened_corpus_gives_its_catalog_and_pixels_and_sees_what_is_added(photos):
    row = next(row for row in photos.catalog.to_pylist() if row["source"].endswith("2.png"))
    assert np.array_equal(photos.pixels(row["image_id"]), photo(2))
    assert np.array_equal(photos.pixels(row["source"]), photo(2))
    assert photos.remove(ids=photos.catalog["image_id"][:2], dry_run=True).summary["removed"] == 2
    assert len(photos.info(include=Path(row["source"])).catalog) == 1
    photos.ingest("query.png")
    assert len(photos) == 5
    with pytest.raises(InputError):
        patchspark.open("nowhere")


def test_one_bad_query_is_skipped_and_listed(photos, cli):
    save(photo(7), Path("queries/good.png"))
    Path("queries/cut.png").write_bytes(Path("query.png").read_bytes()[:200])
    summary = cli("search", "queries", "--corpus=corpus", "--output=out", "--json").summary
    assert (summary["queries"], summary["failed"]) == (1024, 1)
    assert summary["failures"][0]["source"] == "queries/cut.png"
    assert (
        "cannot read" in cli("search", "queries/cut.png", "--corpus=corpus", "--output=b").refusal
    )


def test_the_default_engine_starts_no_spark(photos, monkeypatch):
    monkeypatch.delenv("PYSPARK_GATEWAY_PORT", raising=False)
    script = (
        "import sys, patchspark as p; p.search('query.png', corpus='corpus'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pyspark", "torch", "boto3"} & set(loaded)
