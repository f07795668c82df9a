"""`python -m tests.demos.refresh [NAME...]` saves the demo notebooks with fresh outputs."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError

from tests.support.kernel import ROOT, wait_until

DEMOS = ROOT / "demo_notebooks"
KILLS = "kills-kernel"


def execute(path):
    """The notebook with new outputs. After a cell tagged `kills-kernel`, a new kernel goes on."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        shutil.copytree(DEMOS, home / "work")
        env = {
            **os.environ,
            "JUPYTER_MEMMAGIC_DIR": str(home / "journals"),
            "IPYTHONDIR": str(home / "ipython"),
            "JPY_SESSION_NAME": path.name,
            "OMP_NUM_THREADS": "1",
        }
        env.pop("PYTEST_CURRENT_TEST", None)
        cells = list(enumerate(notebook.cells))
        while cells:
            cells = _run_until_death(notebook, cells, home, env)
    return notebook


def _run_until_death(notebook, cells, home, env):
    """Returns the cells that are left for the next kernel."""
    client = NotebookClient(notebook, record_timing=False, coalesce_streams=True)
    # What a kernel writes to its terminal is in the outputs too.
    with client.setup_kernel(cwd=str(home / "work"), env=env, stderr=subprocess.DEVNULL):
        for done, (index, cell) in enumerate(cells, 1):
            kills = KILLS in cell.metadata.get("tags", [])
            try:
                client.execute_cell(cell, index)
            except DeadKernelError:
                assert kills, f"the kernel died in:\n{cell.source}"
                journals = list(home.glob("journals/*.jsonl"))
                wait_until(lambda all_=journals: all('"exit"' in j.read_text() for j in all_))
                return cells[done:]
            assert not kills, f"the kernel survived:\n{cell.source}"
    return []


if __name__ == "__main__":
    for path in [DEMOS / f"{name}.ipynb" for name in sys.argv[1:]] or sorted(DEMOS.glob("*.ipynb")):
        nbformat.write(execute(path), path)
        print(f"Saved {path.name}")
