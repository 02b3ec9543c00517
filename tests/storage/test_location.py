"""Local disk and HDFS behave alike."""

import os
import socket
import uuid

import pytest

from patchspark import InputError
from patchspark.storage.hdfs import _explaining
from patchspark.storage.location import Location
from patchspark.storage.walk import find, walk


@pytest.fixture(params=["local", "hdfs"])
def folder(request, tmp_path):
    base = tmp_path if request.param == "local" else request.getfixturevalue("hdfs")
    return Location.of(f"{base}/{uuid.uuid4().hex} [1]*%20#?")


def test_names_are_resolved_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Location.of("a/../12:30%20.jpg") == Location("", f"{tmp_path}/12:30%20.jpg")
    assert Location.of("file:///my%20photo.jpg").path == "/my photo.jpg"
    assert Location.of("HDFS://node:8020//a/./b/") == Location("hdfs://node:8020", "/a/b")
    for bad in ("", "gs://bucket/a", "s3:///a", "s3://key:secret@bucket/a", "hdfs://node:port/a"):
        with pytest.raises(InputError):
            Location.of(bad)


@pytest.mark.parametrize("create", [Location.create, Location.create_durably])
def test_a_failed_write_leaves_no_file(folder, create):
    with pytest.raises(KeyError), create(folder / "a") as stream:
        stream.write(b"half")
        raise KeyError
    assert folder.children() == []


def test_files_are_replaced_read_at_any_offset_and_removed(folder):
    file, content = folder / "a" / "b", os.urandom(300_000)
    file.write_bytes(b"old")
    stamp = find(file).stamp
    file.write_bytes(content)
    assert (file.read_bytes(), find(file).stamp != stamp) == (content, True)
    with file.open() as stream:
        assert (stream.seek(-2, os.SEEK_END), stream.read(9)) == (299_998, content[-2:])
        assert (stream.seek(10**6), stream.read(9)) == (10**6, b"")
    for _ in range(2):
        file.parent.remove()
    with pytest.raises(FileNotFoundError, match="No such file"):
        file.open()


def test_only_the_first_of_two_writers_makes_a_file(folder):
    (folder / "a").write_if_absent(b"first")
    with pytest.raises(FileExistsError):
        (folder / "a").write_if_absent(b"second")
    assert [file.read_bytes() for file in folder.children()] == [b"first"]


def test_a_walk_gives_every_file_in_name_order(folder):
    names = [".a", "_b/c[1]", "_b/d/e", "skipped/f", "z"]
    for name in reversed(names):
        (folder / name).write_bytes(name.encode())
    found = [(file.relative, file.size) for file in walk(folder, skip=[folder / "skipped"])]
    assert found == [(name, len(name)) for name in names if name != "skipped/f"]
    assert list(walk(folder / "missing")) == []


def test_a_name_that_an_older_namenode_refuses_is_explained():
    """Hadoop 3.5, which the other tests run, does not refuse to look up a name with a colon."""
    said = 'RPCError("org.apache.hadoop.fs.InvalidPathException", "Invalid path name /12:30")'
    with pytest.raises(InputError, match="no colon"), _explaining("hdfs://node/12:30"):
        raise RuntimeError(said)


def test_a_namenode_that_is_down_is_one_line():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        service = f"hdfs://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(OSError, match=f"^{service}/a: .*refused.*$"):
            Location.of(f"{service}/a").is_folder()


def test_a_link_does_not_hide_the_name_of_the_folder_that_it_leads_to(tmp_path):
    Location.of(tmp_path / "Private/trip/a.jpg").write_bytes(b"")
    (tmp_path / "Album").symlink_to("Private/trip")
    assert [file.relative for file in walk(Location.of(tmp_path))] == ["Private/trip/a.jpg"]
