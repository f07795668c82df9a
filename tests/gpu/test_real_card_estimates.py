"""Estimates against real steps on a real NVIDIA card."""

import pytest

from tests.estimation.keras_cases import NAMES
from tests.gpu.test_real_card import pytestmark, start  # noqa: F401
from tests.support.kernel import ROOT

FIND_CASES = f"import sys\nsys.path.insert(0, {str(ROOT)!r})"


@pytest.mark.parametrize("name", NAMES)
def test_pytorch(fresh_kernel, name):
    start(fresh_kernel, "import torch", "torch.cuda.device_count() and torch.version.cuda")
    fresh_kernel.do(
        f"{FIND_CASES}\nfrom tests.estimation.torch_cases import CASES, train\n"
        f"model, x = CASES[{name!r}](8)\nanswer = mm.estimate(model, x, batch_size=len(x))"
    )
    assert not fresh_kernel.get("torch.cuda.is_initialized()")
    fresh_kernel.do("train(model.cuda(), x, steps=4, device='cuda')")
    answer, real = fresh_kernel.get("[answer.to_dict(), torch.cuda.max_memory_reserved()]")
    assert real <= answer["safe_bytes"] - answer["context_bytes"]
    assert answer["total_bytes"] - answer["context_bytes"] == pytest.approx(real, rel=0.25)


@pytest.mark.parametrize("name", NAMES)
def test_keras(fresh_kernel, name):
    start(fresh_kernel, "import tensorflow as tf", "tf.config.list_physical_devices('GPU')")
    fresh_kernel.do(
        f"{FIND_CASES}\nfrom tests.estimation.keras_cases import compare\n"
        f"row = compare({name!r}, 4, 'GPU:0')"
    )
    row = fresh_kernel.get("row")
    print(row)
    assert row["predicted"] / 2 <= row["measured"] <= row["safe"]
