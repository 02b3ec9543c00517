import json
import subprocess
import sys

import pytest

from patchspark import InputError, PatchsparkError
from patchspark.imaging.inputs import list_inputs, output_names
from patchspark.storage.location import Location
from patchspark.storage.output import Output
from patchspark.storage.tables import csv_bytes
from tests.pictures import photo, save


def publish(folder, *names, **settings):
    output = Output(folder, **settings)
    for name in names:
        output.file(name).write_bytes(name.encode())
    output.finish("test", {})


def listed(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("mark", "kind"), [("_delta_log", "corpus"), ("model.safetensors", "model")]
)
def test_no_result_is_written_into_a_corpus_or_a_model(tmp_path, mark, kind):
    (tmp_path / mark).touch()
    with pytest.raises(InputError, match=f"holds a {kind}"):
        publish(tmp_path, "model.json", overwrite=True)
    assert listed(tmp_path) == {mark}


def test_the_half_written_file_of_a_task_that_was_retried_is_not_published(tmp_path):
    output = Output(tmp_path)
    killed = output.file("a").create()
    with killed.__enter__() as stream:
        stream.write(b"half")
    output.file("a").write_bytes(b"whole")
    output.finish("test", {})
    assert listed(tmp_path) == {"a", "run.json"}


def test_a_new_result_deletes_nothing_that_it_does_not_replace(tmp_path):
    publish(tmp_path, "a", "deep/b")
    (tmp_path / "mine").touch()
    publish(tmp_path, "c", overwrite=True)
    assert listed(tmp_path) == {"a", "deep/b", "c", "mine", "run.json"}
    assert json.loads((tmp_path / "run.json").read_text())["files"] == ["c"]


def test_a_second_claim_leaves_a_running_jobs_files_alone(tmp_path):
    running = Output(tmp_path)
    running.file("a").write_bytes(b"a")
    Output(tmp_path)
    running.finish("test", {})
    assert listed(tmp_path) == {"a", "run.json"}


def test_of_two_runs_in_one_folder_the_slower_fails(tmp_path):
    slower = Output(tmp_path)
    slower.file("a").write_bytes(b"late")
    publish(tmp_path, "a")
    with pytest.raises(PatchsparkError, match="another run"):
        slower.finish("test", {})
    assert (tmp_path / "a").read_text() == "a"


def test_a_dead_runs_files_are_cleared_at_once(tmp_path):
    script = "import sys; from patchspark.storage.output import Output as O; O(sys.argv[1])"
    subprocess.run([sys.executable, "-c", f"{script}.file('a').write_bytes(b'a')", tmp_path])
    assert listed(tmp_path)
    Output(tmp_path)
    assert not listed(tmp_path)


def test_the_old_result_stands_until_the_new_one_is_complete(tmp_path):
    publish(tmp_path, "a")
    Output(tmp_path, overwrite=True).file("a").write_bytes(b"half")
    assert (tmp_path / "a").read_text() == "a"
    assert (tmp_path / "run.json").exists()


def test_a_run_that_died_while_publishing_is_taken_over_with_no_flag(tmp_path, monkeypatch):
    move = Location.move_to

    def dying(self, target):
        if target == Location.of(tmp_path / "b"):
            raise KeyboardInterrupt
        move(self, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Location, "move_to", dying)
        publish(tmp_path, "a", "b")
    assert not (tmp_path / "run.json").exists()
    publish(tmp_path, "a", "b")
    assert listed(tmp_path) == {"a", "b", "run.json"}


@pytest.mark.parametrize("through", ["real", "link"])
def test_an_input_is_never_replaced(tmp_path, through):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    inputs = [Location.of(tmp_path / through / "a")]
    with pytest.raises(InputError, match="its own input"):
        publish(tmp_path / "real", "a", overwrite=True, inputs=inputs)


def test_outputs_mirror_their_inputs_and_never_collide(tmp_path):
    for name in [
        "a/trip/x.jpg",
        "a/IMG.jpg",
        "a/img.png",
        "a/y.jpg",
        "b/y.jpg",
        "a/z.jpg",
        "a/z.png/x.jpg",
    ]:
        save(photo(0), tmp_path / name)
    names = output_names(list_inputs([tmp_path / "a", tmp_path / "b/y.jpg"]), ".png")
    expected = "IMG.jpg.png img.png.png trip/x.png a/y.png z.jpg.png z.png/x.png b/y.png"
    assert names == expected.split()


def test_a_formula_stays_text_in_csv():
    assert csv_bytes([{"name": "=1+1", "value": -1.5}]) == b"name,value\r\n'=1+1,-1.5\r\n"


def test_a_job_that_names_its_own_output_is_a_first_run_until_one_has_finished(tmp_path):
    output = Output(tmp_path / "out")
    assert output.is_first_run(tmp_path / "out") and not output.is_first_run(tmp_path / "other")
    output.finish("verb", {})
    assert not Output(tmp_path / "out", overwrite=True).is_first_run(tmp_path / "out")
