import pytest


@pytest.fixture
def estimate(library, cli):
    words = ["search", library.query, "--corpus", library.corpus, "--engine=threads", "--sample=9"]
    return lambda *more: cli(*words, "--workers=2", *more)


def test_the_prediction_follows_the_papers_model(estimate, write_module):
    write_module("slow", "import time\ndef planes(image):\n    time.sleep(0.05)\n    return image")
    target = ("--for-images", "1e6", "--for-cores", 200)
    found = estimate("--estimate", "--feature=slow:planes", *target, "--json").summary
    each = found["map_seconds_per_image"]
    assert (found["images"], found["cores"], found["sampled_images"]) >= (10**6, 200, 6)
    assert each > 0.04
    fixed = found["setup_seconds"] + found["reduce_seconds"]
    assert found["wall_seconds"] == pytest.approx(fixed + 10**6 * each / 200)
    assert found["core_hours"] == pytest.approx(10**6 * each / 3600)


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
