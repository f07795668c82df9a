import os

import pytest

from tests.support.kernel import LOAD, Kernel
from tests.support.stand_in_systems import HERE


@pytest.fixture
def start(tmp_path):
    """Starts kernels that share their journals, on this system or a stand-in for another."""

    search = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))

    def start(system=None, first="", **env):
        shared = {"JUPYTER_MEMMAGIC_DIR": str(tmp_path / "journals"), "PYTHONPATH": search}
        kernel = Kernel(env={**shared, **env}, cwd=tmp_path, load=False)
        kernel.do(f"import os, sys, time, stand_in_systems as stand_in\n{first}")
        kernel.do(f"stand_in.pretend({system!r})\n{LOAD}" if system else LOAD)
        return kernel

    return start
