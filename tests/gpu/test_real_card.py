"""Against a real NVIDIA card that nothing else is using."""

import shutil
import subprocess

import pytest

from tests.support.sizes import MIB, about

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="no NVIDIA driver on this machine"),
]


def start(kernel, imports, usable):
    if kernel.run(f"{imports}\nbool({usable})").value != "True":
        pytest.skip(f"`{imports}` gives no GPU support here")


def used_gpu(trace):
    (gpu,) = [gpu for gpu in trace["gpus"] if gpu["allocators"]]
    return gpu


def test_torch_agrees_with_nvidia_smi(fresh_kernel):
    start(fresh_kernel, "import torch", "torch.cuda.device_count() and torch.version.cuda")
    fresh_kernel.trace("x = 1")
    assert not fresh_kernel.get("torch.cuda.is_initialized()")
    fresh_kernel.do("(torch.ones(1, device='cuda') * 2).shape")
    gpu = used_gpu(fresh_kernel.trace("kept = torch.ones(2**26, device='cuda')\n(kept * 2).shape"))
    in_use = gpu["allocators"][0]["in_use"]
    assert (in_use["delta_bytes"], in_use["rise_bytes"]) == (about(256), about(512))
    query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits", f"--id={gpu['uuid']}"]
    assert gpu["device"]["after_bytes"] == about(
        int(subprocess.check_output(["nvidia-smi", *query]))
    )
    assert gpu["process"] is None or gpu["process"]["delta_bytes"] == about(512)


def test_a_fork_can_still_start_cuda(fresh_kernel):
    start(fresh_kernel, "import os, torch", "torch.version.cuda")
    fresh_kernel.trace(
        "pid = os.fork()\nif pid == 0:\n    try:\n        torch.ones(1, device='cuda')\n"
        "        os._exit(0)\n    finally:\n        os._exit(1)\nstatus = os.waitpid(pid, 0)[1]"
    )
    assert fresh_kernel.get("status") == 0


@pytest.mark.parametrize(
    ("imports", "usable", "make"),
    [
        ("import tensorflow as tf", "tf.config.list_physical_devices('GPU')", "tf.ones([{}])"),
        ("import jax", "jax.default_backend() == 'gpu'", "jax.numpy.ones({}).block_until_ready()"),
        ("import cupy", "cupy.cuda.is_available()", "cupy.ones({}, 'float32')"),
    ],
)
def test_other_frameworks(fresh_kernel, imports, usable, make):
    start(fresh_kernel, imports, usable)
    fresh_kernel.do(f"warm = {make.format(1024)}")
    gpu = used_gpu(fresh_kernel.trace(f"kept = {make.format(2**26)}"))
    assert gpu["allocators"][0]["in_use"]["delta_bytes"] == about(256)
    assert gpu["device"]["after_bytes"] > 256 * MIB
