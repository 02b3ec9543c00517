"""Environments in build/ with other versions of Python and of the dependencies, and no extras."""

import shutil
import subprocess
import sys
from functools import cache

import pytest

from tests.services.network import ROOT

UV = [sys.executable, "-m", "uv", "--quiet"]

_TOOLS = ["deltalake", "hypothesis", "psutil", "pytest", "setuptools"]


@cache
def oldest():
    """Each dependency at the floor that pyproject.toml states, and so Spark 3.5."""
    return _install("oldest", "3.11", "lowest-direct")


@cache
def newest():
    return _install("newest", "3.13", "highest")


def _install(name, version, resolution):
    folder = ROOT / "build" / f"{name}-venv"
    subprocess.run([*UV, "venv", "--clear", "--python", _python(version), folder], check=True)
    install = [*UV, "pip", "install", "--python", folder]
    requirements = ["--resolution", resolution, "-r", ROOT / "pyproject.toml"]
    subprocess.run([*install, *requirements], check=True)
    subprocess.run([*install, ROOT, *_TOOLS], check=True)  # This upgrades nothing.
    return folder


def _python(version):
    """This one, one on the PATH, or conda-forge's."""
    if sys.version.startswith(f"{version}."):
        return sys.executable
    found = shutil.which(f"python{version}")
    if found and not subprocess.run([found, "-c", ""], capture_output=True).returncode:
        return found
    folder = ROOT / "build" / f"python-{version}"
    if not (folder / "bin" / "python").exists():
        if not shutil.which("micromamba"):
            pytest.skip(f"neither python{version} nor micromamba is on the PATH")
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", folder]
        subprocess.run([*create, "--channel", "conda-forge", f"python={version}"], check=True)
    return folder / "bin" / "python"
