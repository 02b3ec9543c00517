import csv
import math

import numpy as np
import pytest
from PIL import Image

import patchspark
from patchspark import AspectEvaluation, InputError, Subset
from patchspark.core.aspect import views
from patchspark.core.aspect.evaluation import Answer, ImageScore, Trial, summarise
from patchspark.core.aspect.posterior import RatioPrediction
from tests.pictures import photo, save

ANNOTATION = (
    "<annotation><size><width>0</width><height>0</height></size>{}</annotation>",
    "<object><name>cat</name><bndbox><xmin>1.5</xmin><ymin>1</ymin>"
    "<xmax>9.25</xmax><ymax>9</ymax></bndbox></object>",
)


@pytest.fixture(scope="module")
def voc_corpus(tmp_path_factory):
    """One image in each split, with as many objects as its number."""
    root = tmp_path_factory.mktemp("voc")
    splits = [(2007, "train"), (2007, "val"), (2007, "test"), (2012, "train"), (2012, "val")]
    for number, (year, split) in enumerate(splits):
        folder = root / "VOCdevkit" / f"VOC{year}"
        save(photo(number), folder / "JPEGImages" / f"{number}.jpg")
        texts = {
            f"Annotations/{number}.xml": ANNOTATION[0].format(ANNOTATION[1] * number),
            f"ImageSets/Main/{split}.txt": f"{number}\n",
        }
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    patchspark.ingest(root / "VOCdevkit", corpus=root / "corpus", engine="threads")
    return root / "corpus"


def score(truth, ratio, objects):
    def answer(truth, ratio):
        return Answer(truth, RatioPrediction(ratio, ratio - 0.1, ratio + 0.1))

    plain = Trial(answer(truth, ratio), answer(truth, 1), [answer(2, 1), answer(0.5, 0.5)])
    return ImageScore("id", "name", objects, plain, plain._replace(whole=answer(truth, truth + 1)))


def test_the_summary_matches_a_calculation_by_hand():
    images = [
        score(4 / 3, 4 / 3, 1),
        score(1.5, 1.3, 1),
        score(0.75, 0.77, 12),
        score(1.2, 1, None),
    ]
    summary = summarise(images)
    expected = {
        "l1": (0 + 0.2 + 0.02 + 0.2) / 4,
        "constant_l1": (0 + 1 / 6 + 7 / 12 + 2 / 15) / 4,
        "orientation_l1": (0 + 1 / 6 + 0 + 2 / 15) / 4,
        "balanced_log_error": math.log(2) / 2,
        "constant_log_error": math.log(2),
        "coverage": 0.5,
        "reencoded_l1": 1,
    }
    assert {name: summary[name] for name in expected} == pytest.approx(expected)
    by_ratio, by_objects = (
        [tuple(row.values()) for row in summary[name]] for name in ("by_ratio", "by_objects")
    )
    assert by_ratio == [("0.6 to 1.0", 1, 1), ("1.2 to 1.4", 2, 0.5), ("1.4 to 1.6", 1, 0)]
    assert by_objects == [("1", 2, 0.5), ("8+", 1, 1)]


def test_balanced_crops_are_log_uniform_whatever_the_photos_shape():
    wide, random = Image.new("RGB", (900, 300)), np.random.default_rng(0)
    crops = [crop for _ in range(200) for crop in views.balanced_crops(wide, 3, random)]
    log_ratios = np.sort([math.log2(crop.width / crop.height) for crop in crops])
    assert log_ratios == pytest.approx(np.linspace(-1, 1, len(crops)), abs=0.07)


def test_the_report_and_the_table_keep_names_as_text(cli, tmp_path):
    save(photo(0, 48, 72), tmp_path / "in" / "<b>x.jpg")
    save(photo(1, 64, 48), tmp_path / "in" / "y.jpg")
    patchspark.ingest(tmp_path / "in", corpus=tmp_path / "corpus", engine="threads")
    summary = cli(
        *("aspect", "evaluate", "--corpus", tmp_path / "corpus", "--output", tmp_path / "out"),
        *("--views", 1, "--engine", "threads", "--json"),
    ).summary
    with open(tmp_path / "out" / "predictions.csv") as file:
        rows = list(csv.DictReader(file))
    assert sorted(float(row["true_ratio"]) for row in rows) == [0.75, 1.5]
    errors = [abs(float(row["ratio"]) - float(row["true_ratio"])) for row in rows]
    assert summary["l1"] == pytest.approx(np.mean(errors))
    report = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;b&gt;x.jpg" in report
    assert "<b>x" not in report


def test_the_control_can_be_left_out_and_changes_no_other_figure(made_up_corpus):
    full, quick = (
        patchspark.evaluate_aspect(corpus=made_up_corpus, images=1, views=1, control=control)
        for control in (True, False)
    )
    assert quick.summary == {k: v for k, v in full.summary.items() if "reencoded" not in k}
    assert b"Control: re-encoded" not in quick.page()


def test_both_engines_give_the_same_scores(made_up_corpus, spark):
    settings = {"options": AspectEvaluation(views=1), "subset": Subset(images=2)}
    on_threads, on_spark = (
        patchspark.evaluate_aspect(corpus=made_up_corpus, engine=engine, **settings)
        for engine in ("threads", spark)
    )
    assert len(on_spark.images) == 2
    assert on_spark == on_threads


@pytest.mark.parametrize(
    ("splits", "objects"),
    [(["2007/test"], [2]), (["val"], [1, 4]), (["2007/trainval", "2012/train"], [0, 1, 3])],
)
def test_voc_splits_choose_images_and_give_their_object_counts(voc_corpus, splits, objects):
    options = AspectEvaluation(split=splits, views=1, control=False)
    result = patchspark.evaluate_aspect(corpus=voc_corpus, options=options, engine="threads")
    assert sorted(image.objects for image in result.images) == objects


def test_an_unknown_split_is_refused_with_the_known_ones(voc_corpus):
    with pytest.raises(InputError, match="2012/test.*2007/test, 2007/train"):
        patchspark.evaluate_aspect(corpus=voc_corpus, options=AspectEvaluation(split="2012/test"))


def test_the_default_model_is_not_scored_on_its_training_photos(shared_data, tmp_path):
    """VOC2012 has copies of some of the VOC2007 photos."""
    photos = [next(shared_data.rglob(f"2007_0000{number}.jpg")) for number in (32, 33)]
    patchspark.ingest(photos, corpus=tmp_path, engine="threads")
    with pytest.raises(InputError, match="trained on all 2"):
        patchspark.evaluate_aspect(corpus=tmp_path)


def test_the_default_model_far_outdoes_a_constant_on_unseen_photos(shared_data, tmp_path):
    photos = sorted((shared_data / "bsds500" / "val").glob("*.jpg"))[:12]
    patchspark.ingest(photos, corpus=tmp_path, engine="threads")
    summary = patchspark.evaluate_aspect(
        corpus=tmp_path, options=AspectEvaluation(views=1), engine="threads"
    ).summary
    assert summary["balanced_log_error"] < summary["constant_log_error"] / 3
    assert summary["reencoded_balanced_log_error"] < summary["constant_log_error"] / 3
    assert summary["balanced_coverage"] >= 0.7
