import pytest

from tests.support.gpu_cells import FORGET, START_STAND_IN
from tests.support.kernel import gpu_kernel
from tests.support.stand_in_gpus import Driver, small_card


@pytest.fixture(scope="session")
def new_card_kernel(tmp_path_factory):
    """Return a function that starts a kernel in which PyTorch works on stand-in cards."""
    built = Driver(tmp_path_factory.mktemp("driver")).build().build_allocator()

    def start(*cards, container=False, first=""):
        driver = built.copy_to(tmp_path_factory.mktemp("driver"))
        kernel = gpu_kernel(driver.install(*(cards or [small_card()]), container=container))
        kernel.do(first)
        kernel.do(START_STAND_IN)
        return kernel

    return start


@pytest.fixture(scope="session")
def shared_card_kernel(new_card_kernel):
    with new_card_kernel() as kernel:
        yield kernel


@pytest.fixture
def card_kernel(shared_card_kernel):
    """A kernel with a card of 768 MiB, and no variables."""
    shared_card_kernel.do(f"{FORGET}\nimport sys\ncard = sys.card")
    return shared_card_kernel
