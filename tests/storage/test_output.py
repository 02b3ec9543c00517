import json

import pytest

from patchspark import InputError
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


def test_a_new_result_removes_the_old_ones_files_and_no_others(tmp_path):
    publish(tmp_path, "a", "deep/b")
    (tmp_path / "mine").touch()
    publish(tmp_path, "c", overwrite=True)
    assert listed(tmp_path) == {"c", "mine", "run.json"}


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
    publish(tmp_path, "c")
    assert listed(tmp_path) == {"c", "run.json"}


def test_an_input_is_never_replaced(tmp_path):
    with pytest.raises(InputError, match="its own input"):
        publish(tmp_path, "a", overwrite=True, inputs=[Location.of(tmp_path / "a")])


def test_a_record_cannot_delete_outside_its_folder(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "precious").touch()
    record = {"patchspark_format": 1, "files": ["../precious", str(tmp_path / "precious")]}
    (tmp_path / "out/run.json").write_text(json.dumps(record))
    publish(tmp_path / "out", "a", overwrite=True)
    assert (tmp_path / "precious").exists()


def test_outputs_mirror_their_inputs_and_never_collide(tmp_path):
    for name in ["a/trip/x.jpg", "a/IMG.jpg", "a/img.png", "a/y.jpg", "b/y.jpg"]:
        save(photo(0), tmp_path / name)
    names = output_names(list_inputs([tmp_path / "a", tmp_path / "b/y.jpg"]), ".png")
    assert names == ["IMG.jpg.png", "img.png.png", "trip/x.png", "a/y.png", "b/y.png"]


def test_a_formula_stays_text_in_csv():
    assert csv_bytes([{"name": "=1+1", "value": -1.5}]) == b"name,value\r\n'=1+1,-1.5\r\n"
