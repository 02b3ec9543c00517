"""The container files are linted and read. Nothing here builds or starts them."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCKERFILE = ROOT / "docker" / "Dockerfile"


@pytest.fixture(scope="module")
def compose():
    """Docker's own plug-in, or else conda-forge's build of it."""
    plugin = ["docker", "compose"]
    if shutil.which("docker") and not subprocess.run(plugin, capture_output=True).returncode:
        return plugin
    prefix = ROOT / "build" / "docker-compose"
    if not prefix.exists():
        if not shutil.which("micromamba"):
            pytest.skip("neither docker compose nor micromamba is installed")
        create = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, "docker-compose"], check=True)
    return [prefix / "bin" / "docker-compose"]


def test_the_dockerfile_passes_hadolint():
    hadolint = Path(sysconfig.get_path("scripts"), "hadolint")
    finished = subprocess.run([hadolint, DOCKERFILE], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout) == (0, "")


def test_no_image_runs_as_root():
    _, _, *images = DOCKERFILE.read_text().split("\nFROM ")
    assert [image.rpartition("\nUSER ")[2].split()[0] for image in images] == ["1000", "1000"]


def test_the_compose_file_is_valid_with_ports_on_loopback_and_no_password(compose, tmp_path):
    command = [*compose, "-f", ROOT / "docker" / "compose.yaml", "config", "--format=json"]
    folders = {"PHOTOS": str(tmp_path), "QUERIES": str(tmp_path)}
    printed = subprocess.check_output(command, env=os.environ | folders, text=True)
    services = json.loads(printed)["services"]
    assert set(services) == {"namenode", "datanode", "master", "worker", "airflow"}
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    settings = [name for service in services.values() for name in service["environment"]]
    assert not [name for name in settings if "PASSWORD" in name or "ALL_ADMINS" in name]
