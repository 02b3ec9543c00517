from dataclasses import replace

import pytest

import patchspark
from patchspark import AspectNetwork, AspectTraining, InputError, RefreshOptions
from patchspark.core.aspect.model import Model
from patchspark.storage.output import WEIGHTS_FILE
from patchspark.workflows import aspect_refresh

SETTINGS = {
    "network": AspectNetwork(preset="resnet18", from_scratch=True),
    "options": AspectTraining(epochs=1, batch_size=4, held_out=0.25),
    "engine": "threads",
}


def test_the_better_model_stays_and_a_loser_is_not_trained_again(library, monkeypatch):
    folder = library.folder / "model"
    patchspark.train_aspect(corpus=library.corpus, output=folder, **SETTINGS)
    first = (folder / WEIGHTS_FILE).read_bytes()

    def refresh(min_new):
        when = RefreshOptions(min_new=min_new)
        return patchspark.refresh_aspect(
            corpus=library.corpus, output=folder, overwrite=True, when=when, **SETTINGS
        )

    # Trained alike on the same images, the candidate ties, which is not a win.
    tie = refresh(12)
    assert (tie.outcome, tie.candidate_error) == ("kept", tie.present_error)
    assert (folder / WEIGHTS_FILE).read_bytes() == first

    library.add([12])
    assert refresh(2) == aspect_refresh.Refresh(1, "waiting")

    model = Model.load(folder)
    last_bias = [name for name in model.weights if name.endswith("bias")][-1]
    spoiled = replace(model, weights={**model.weights, last_bias: model.weights[last_bias] + 50})
    for name, content in spoiled.files().items():
        (folder / name).write_bytes(content)
    (folder / "report.html").write_text("of the spoiled model")
    won = refresh(1)
    assert "spoiled" not in (folder / "report.html").read_text()
    assert won.outcome == "replaced" and won.candidate_error < won.present_error
    assert Model.load(folder).training["images"] + won.held_out == 13


def test_there_must_be_a_holdout(library):
    with pytest.raises(InputError, match="held_out"):
        patchspark.refresh_aspect(
            corpus=library.corpus, output=library.folder / "m", options=AspectTraining(held_out=0)
        )
