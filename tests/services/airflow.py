"""Airflow in a virtual environment of its own, because its Spark provider clashes with PySpark.

`python -m tests.services.airflow` installs it into build/; the tests do so on first use.
"""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
VENV = ROOT / "build" / "airflow-venv"
REQUIREMENTS = ROOT / "jobs" / "requirements-airflow.txt"


def install():
    installed = VENV / REQUIREMENTS.name
    if installed.exists() and installed.read_bytes() == REQUIREMENTS.read_bytes():
        return
    subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", VENV], check=True)
    pip = [sys.executable, "-m", "pip", "--python", VENV / "bin" / "python", "install"]
    subprocess.run([*pip, "--quiet", "--no-compile", "-r", REQUIREMENTS], check=True)
    installed.write_bytes(REQUIREMENTS.read_bytes())


if __name__ == "__main__":
    install()
