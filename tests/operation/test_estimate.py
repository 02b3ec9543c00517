from types import SimpleNamespace

import pytest

from patchspark import EstimateOptions, Subset
from patchspark.corpus.table import select
from patchspark.engines.threads import ThreadsEngine
from patchspark.scan import estimate as estimating
from patchspark.scan import fold
from patchspark.scan import runner as running


@pytest.fixture
def estimate(library, cli):
    words = ["search", library.query, "--corpus", library.corpus, "--engine=threads", "--sample=9"]
    return lambda *more: cli(*words, "--workers=2", *more)


def test_the_prediction_is_that_of_a_job_whose_cost_is_known(library, monkeypatch):
    """On a clock that only the job moves: 2 s to start, 5 s after the pass, 1 s an image."""
    clock = SimpleNamespace(now=1000.0)
    clock.time = clock.perf_counter = lambda: clock.now
    for module in (estimating, fold, running):
        monkeypatch.setattr(module, "time", clock)

    def spend(seconds):
        clock.now += seconds

    def job(runner, sample):
        runner.map(lambda image: spend(image.height / 33), sample)
        spend(5)

    runner = running.Runner(ThreadsEngine(1))
    spend(2)
    target = EstimateOptions(for_images=3600, for_cores=100)
    found = estimating.estimate_job(runner, job, select(library.corpus, Subset()), target)
    assert (found.setup_seconds, found.reduce_seconds) == pytest.approx((2, 5))
    assert found.core_hours == pytest.approx(1, rel=0.02)
    assert found.wall_seconds == pytest.approx(43, rel=0.02)


def test_the_target_may_be_far_larger_than_the_corpus(estimate):
    found = estimate("--estimate", "--for-images", "1e6", "--for-cores", 200, "--json").summary
    assert (found["images"], found["cores"]) == (10**6, 200)
    assert 2 <= found["sampled_images"] <= 12


def test_a_study_is_estimated_too(library, cli):
    words = ["study", library.query, "--corpus", library.corpus, "--patch-size", 6, "--estimate"]
    assert "for 12 images" in cli(*words).out


def test_it_describes_the_search_as_given_and_writes_nothing(estimate, tmp_path):
    outcome = estimate("--estimate", "--images", 5, "--output", tmp_path / "out")
    assert "for 5 images on 2 cores" in outcome.out
    assert not (tmp_path / "out").exists()


def test_one_image_is_enough(estimate):
    assert estimate("--estimate", "--images=1", "--json").summary["map_seconds_per_image"] > 0


def test_options_that_do_not_go_together_are_refused(estimate, tmp_path):
    assert "--output must be given" in estimate().refusal
    assert "add --estimate" in estimate("--for-cores=9", "--output", tmp_path / "out").refusal
    assert "drop --since" in estimate("--estimate", "--since", tmp_path).refusal
    assert "--for-images" in estimate("--estimate", "--for-images=1.5").refusal
