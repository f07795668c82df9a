"""The releases of Python that the package supports."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

RELEASES = ("3.10", "3.11", "3.12", "3.13", "3.14")


def find_python(version):
    """From PATH, pyenv or uv. A pyenv shim is on PATH even for a version that it will not run."""
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    found = [shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")]
    if shutil.which("uv"):
        asked = subprocess.run(["uv", "python", "find", version], capture_output=True, text=True)
        found.append(asked.stdout.strip())
    for python in filter(None, found):
        if subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode == 0:
            return python
    return pytest.skip(f"Python {version} is not installed")
