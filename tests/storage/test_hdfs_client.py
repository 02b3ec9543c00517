import uuid

import pytest

from patchspark.storage.location import Location


@pytest.fixture
def folder(hdfs):
    return Location.of(f"{hdfs}/{uuid.uuid4().hex}")


def test_a_rename_that_is_sent_twice_succeeds(folder, monkeypatch):
    """As when a NameNode dies before it answers, and the client asks the next."""
    client = folder.filesystem.client
    rename = client.rename
    monkeypatch.setattr(client, "rename", lambda *words: (rename(*words), rename(*words)))
    (folder / "file").write_bytes(b"first")
    (folder / "file").write_bytes(b"second")
    (folder / "commit").write_if_absent(b"mine")
    with pytest.raises(FileExistsError):
        (folder / "commit").write_if_absent(b"your")
    with pytest.raises(FileNotFoundError):
        (folder / "absent").move_to(folder / "file")
    found = {file.name: file.read_bytes() for file in folder.children()}
    assert found == {"file": b"second", "commit": b"mine"}
