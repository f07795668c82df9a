import pytest

from tests.support.kernel import Kernel
from tests.support.stand_in_gpus import Driver


@pytest.fixture
def fresh_kernel():
    with Kernel() as kernel:
        yield kernel


@pytest.fixture(scope="module")
def kernel():
    """One kernel for a whole file, with NumPy imported."""
    with Kernel() as kernel:
        kernel.do("import os, sys, time\nimport numpy as np\nMIB = 2**20")
        yield kernel


@pytest.fixture
def driver(tmp_path):
    return Driver(tmp_path).build()
