"""What we assume of the driver and the frameworks, each checked in a new process."""

import json
import subprocess
import sys

import pytest

import jupyter_memmagic as mm
from tests.card.conftest import needs
from tests.support.sizes import GIB, MIB

NVML = """import json, os, timeit, pynvml
pynvml.nvmlInit()
handle = pynvml.nvmlDeviceGetHandleByIndex(0)
def memory():
    return pynvml.nvmlDeviceGetMemoryInfo(handle, version=pynvml.nvmlMemory_v2)
def processes():
    return {one.pid: one.usedGpuMemory for one in pynvml.nvmlDeviceGetComputeRunningProcesses(handle)}
def microseconds(call):
    return round(sorted(timeit.repeat(call, number=1, repeat=101))[50] * 1e6)
"""
FORK = """
pid = os.fork()
if pid == 0:
    try:
        torch.ones(1, device="cuda")
        os._exit(0)
    finally:
        os._exit(1)
found = os.waitpid(pid, 0)[1] == 0"""
TOO_LARGE = {
    "torch": "torch.empty(2**40, dtype=torch.uint8, device='cuda')",
    "cupy": "cupy.empty(2**40, 'uint8')",
    "jax": "jax.numpy.ones(2**38, 'float32').block_until_ready()",
}


@pytest.fixture
def find(card, record_property):
    """Runs code that sets `found`, and returns that."""
    card.only_real()

    def run(code):
        command = [sys.executable, "-c", f"{NVML}{code}\nprint(json.dumps(found))"]
        record_property("found", found := json.loads(subprocess.check_output(command)))
        return found

    return run


@pytest.mark.parametrize(("first", "can"), [("", True), ("torch.cuda.is_available()", False)])
def test_whether_a_fork_can_start_cuda_after_nvml(find, first, can):
    assert find(f"import torch\nmemory(), processes()\n{first}{FORK}") is can


def test_a_context_and_what_it_costs_to_read(find):
    found = find("""import glob, psutil, torch
found = {"idle": memory().used, "reserve": memory().reserved, "total": memory().total}
found["old_idle"] = pynvml.nvmlDeviceGetMemoryInfo(handle).used
ram = [psutil.Process().memory_info().rss]
found["usable"] = torch.cuda.mem_get_info(0)[1]
found["context"], found["own"] = memory().used, processes().get(os.getpid())
ram.append(psutil.Process().memory_info().rss)
x = torch.ones(64, 64, device="cuda")
(x @ x).sum().item()
found["cublas"] = torch.cuda.memory_allocated() - x.nbytes
torch.nn.Conv2d(3, 8, 3).cuda()(torch.ones(4, 3, 64, 64).cuda()).sum().backward()
found["context_at_work"] = memory().used - torch.cuda.memory_reserved()
found["ram"] = [*ram, psutil.Process().memory_info().rss]
found["microseconds"] = {
    "statistics": microseconds(lambda: torch.cuda.memory_stats_as_nested_dict(0)),
    "memory": microseconds(memory),
    "processes": microseconds(processes),
}
files = [name for name in glob.glob("/proc/self/fdinfo/*") if os.path.exists(name)]
found["drm"] = any("drm-" in open(name).read() for name in files if os.path.exists(name))""")
    assert found["old_idle"] == pytest.approx(found["idle"] + found["reserve"], abs=MIB)
    assert found["context"] - found["idle"] > 64 * MIB
    assert found["cublas"] // MIB in (8, 9, 32, 33) and not found["drm"]


@pytest.mark.parametrize("library", TOO_LARGE)
def test_a_real_error_is_read(find, library):
    needs(library)
    text = find(
        f"import traceback, {library}\ntry:\n    {TOO_LARGE[library]}\n"
        "except Exception as error:\n    found = ''.join(traceback.format_exception_only(error))"
    )
    assert mm.explain(text).requested_bytes == 1024 * GIB
