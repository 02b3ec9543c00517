import socket
import uuid

import pytest

from patchspark import InputError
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


def test_a_name_service_keeps_its_capitals(tmp_path, monkeypatch):
    """Hadoop's settings are looked up by the exact name."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        settings = {
            "dfs.ha.namenodes.ProdHA": "only",
            "dfs.namenode.rpc-address.ProdHA.only": f"127.0.0.1:{deaf.getsockname()[1]}",
            "dfs.client.failover.max.attempts": 1,
        }
        form = "<property><name>{}</name><value>{}</value></property>"
        properties = "".join(form.format(*setting) for setting in settings.items())
        (tmp_path / "hdfs-site.xml").write_text(f"<configuration>{properties}</configuration>")
        monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
        with pytest.raises(OSError, match="^hdfs://ProdHA/a: .*refused"):
            Location.of("hdfs://ProdHA/a").is_folder()


def test_an_impossible_port_is_refused():
    with pytest.raises(InputError, match="names no NameNode"):
        Location.of("hdfs://127.0.0.1:80200/a").is_folder()
