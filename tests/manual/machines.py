"""The machines that the manual's examples run on, as environment variables for their kernels."""

from tests.support.kernel import ROOT
from tests.support.stand_in_gpus import Driver, small_card

# A crash report shows the session's name, which would otherwise be a path in a temporary folder.
_SMALL_MACHINE = """
import os, small_machine
os.environ["JPY_SESSION_NAME"] = "train.ipynb"
small_machine.pretend(mebibytes=600)
"""


def environment(page, folder):
    """Return what a page's kernels need. Its files are written into `folder`."""
    env = {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    if page.stem == "kernel-died":
        env["PYTHONPATH"] = str(ROOT / "demo_notebooks")
        env |= _at_start(folder, _SMALL_MACHINE)
    if page.stem == "cuda-out-of-memory":
        card = small_card() | {"name": "Stand-in card"}
        env |= Driver(folder).build().build_allocator().install(card).env
        env |= _at_start(folder, "import stand_in_card\nstand_in_card.start(context_mib=16)")
    return env


def _at_start(folder, code):
    """Have each kernel run this code first, also after a restart."""
    path = folder / "startup.py"
    path.write_text(code)
    return {"PYTHONSTARTUP": str(path)}
