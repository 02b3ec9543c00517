import hashlib
import json
from pathlib import Path

import pytest
import torch
from PIL import Image

import patchspark
from patchspark import AspectEvaluation, AspectTraining, EngineOptions, InputError, Subset
from patchspark.core.aspect import views
from patchspark.core.aspect.checkpoint import Checkpoint
from patchspark.core.aspect.model import Model
from patchspark.core.aspect.splits import is_held_out
from patchspark.storage.location import Location


def train(corpus, output, seed=0):
    return patchspark.train_aspect(
        corpus=corpus,
        output=output,
        options=AspectTraining(epochs=2, batch_size=3, held_out=0.3),
        subset=Subset(include=["?.png"], seed=seed),
        engine=EngineOptions(engine="threads", workers=1),
    )


@pytest.fixture(scope="module")
def trained(made_up_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return folder, train(made_up_corpus, folder)


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def test_a_model_is_a_few_megabytes_of_safetensors_and_json(trained):
    folder, result = trained
    names = {path.name for path in folder.iterdir()}
    assert names == {"model.safetensors", "model.json", "report.html", "run.json"}
    assert len(weights(folder)) < 5e6
    recorded = json.loads((folder / "model.json").read_text())["training"]["history"]
    assert recorded == result.summary["history"]
    assert all(epoch["held_out_error"] > 0 for epoch in recorded)


@pytest.mark.parametrize("format", [1, 2])
def test_a_model_of_each_format_opens(format):
    """The fixture has one tensor in place of a whole network."""
    model = Model.load(Path(__file__).parents[1] / "fixtures" / f"aspect-model-{format}")
    assert (model.options.preset, model.options.grid) == ("ms-vgg", 4)
    assert model.weights["output.bias"].tolist() == [0.5]
    assert model.calibration.half_width(2) == 0.5
    assert model.has_trained_on(["ab" * 32, "cd" * 32]).tolist() == [True, False]


def test_a_dinov2_model_of_format_1_answers_as_it_did(tmp_path):
    """The reference is what the code that wrote the fixture answered."""
    model = Model.load(Path(__file__).parents[1] / "fixtures" / "aspect-dinov2-1")
    cat = views.squash(Image.open(Path(patchspark.__file__).parent / "demo_photos" / "cat.jpg"))
    assert model.network.estimate(cat) == pytest.approx((0.4207, 0.0643), abs=0.01)
    # `aspect refresh` writes a model that it keeps again, in the present format.
    for name, content in model.files().items():
        (tmp_path / name).write_bytes(content)
    assert Model.load(tmp_path).network.estimate(cat) == model.network.estimate(cat)


def test_the_built_in_recipe_trains_the_built_in_network(cli, made_up_corpus, tmp_path):
    recipe = Path(__file__).parents[2] / "conf" / "aspect-base.toml"
    words = ["--corpus", made_up_corpus, "--output", tmp_path, "--images", 2, "--epochs", 1]
    assert cli("aspect", "train", "--config", recipe, *words, "--held-out", 0).status == 0
    trained, built_in = Model.load(tmp_path), Model.load()
    assert trained.options == built_in.options
    assert trained.weights.keys() == built_in.weights.keys()
    for name in ("learning_rate", "batch_size"):
        assert trained.training[name] == built_in.training[name]


def test_a_damaged_checkpoint_is_refused(tmp_path):
    Checkpoint({"weight": torch.ones(9)}, {}, []).write(file := Location.of(tmp_path / "state"))
    file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    with pytest.raises(InputError, match="is damaged"):
        Checkpoint.read(file)


def test_an_interrupted_run_resumes_to_the_same_weights(
    made_up_corpus, trained, tmp_path, monkeypatch
):
    write, written = Checkpoint.write, []

    def write_and_stop_once(checkpoint, file):
        write(checkpoint, file)
        written.append(len(checkpoint.history))
        if written == [1]:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "write", write_and_stop_once)
    with pytest.raises(KeyboardInterrupt):
        train(made_up_corpus, tmp_path)
    assert not (tmp_path / "model.json").exists()
    train(made_up_corpus, tmp_path)
    assert written == [1, 2]
    assert weights(tmp_path) == weights(trained[0])


def test_another_seed_gives_other_weights_from_the_same_images(made_up_corpus, trained, tmp_path):
    assert train(made_up_corpus, tmp_path, seed=1).images == trained[1].images
    assert weights(tmp_path) != weights(trained[0])


def test_evaluation_leaves_out_exactly_the_training_images(made_up_corpus, trained):
    folder, result = trained
    evaluation = patchspark.evaluate_aspect(
        corpus=made_up_corpus,
        model=folder,
        options=AspectEvaluation(views=1),
        subset=Subset(include=["?.png"]),
        engine="threads",
    )
    assert (evaluation.left_out, len(evaluation.images)) == (result.images, result.held_out)
    assert is_held_out([image.image_id for image in evaluation.images], 0.3).all()


def test_the_held_out_split_is_a_fixed_function_of_the_id():
    ids = [hashlib.sha256(str(number).encode()).hexdigest() for number in range(5000)]
    held_out = is_held_out(ids, 0.1)
    assert held_out.mean() == pytest.approx(0.1, abs=0.015)
    assert (is_held_out(ids[::-7], 0.1) == held_out[::-7]).all()
    assert is_held_out(["19999998" + "f" * 56, "1999999a" + "0" * 56], 0.1).tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--preset", "vgg"], "--preset must be one of"),
        (["--grid", "3"], "need --preset ms-vgg"),
        (["--preset", "ms-vgg", "--scales", "6"], "--scales must be at most 5"),
        (["--from-scratch"], "drop --from-scratch"),
        (["--ranks", "0"], "--ranks must be at least 1"),
        (["--split", "train"], "ingest a VOCdevkit"),
        (["--images", "1"], "at least 2 images"),
    ],
)
def test_bad_options_are_refused_before_any_work(cli, made_up_corpus, tmp_path, options, cause):
    outcome = cli("aspect", "train", "--corpus", made_up_corpus, "--output", tmp_path, *options)
    assert cause in outcome.refusal
    assert not list(tmp_path.iterdir())


def test_a_run_that_diverges_fails_and_leaves_no_model(cli, made_up_corpus, tmp_path):
    outcome = cli(
        *("aspect", "train", "--corpus", made_up_corpus, "--output", tmp_path, "--images", 6),
        *("--preset", "resnet18", "--learning-rate", "1e30", "--batch-size", 2),
        *("--engine", "threads"),
    )
    assert outcome.status == 1
    assert "diverged" in outcome.err
    assert not (tmp_path / "run.json").exists()
