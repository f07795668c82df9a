"""The self-test's process: traces a known allocation, and prints the trace as JSON."""

import contextlib
import ctypes
import json
import os
import sys
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from jupyter_memmagic.heap.inventory import Inventory
from jupyter_memmagic.probes.process import open_process
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.tracing import current
from jupyter_memmagic.tracing.measure.measurements import Target

KEPT_BYTES, PASSING_BYTES, GPU_BYTES = 64 * MIB, 64 * MIB, 256 * MIB
# Long enough for a sample, where there is no high-water mark.
_HOLD_S = 0.3

Allocate = Callable[[int], object]

_held: list[object] = []


def on_host() -> dict[str, Any]:
    def allocate() -> bytes:
        held = [b"x" * KEPT_BYTES, b"x" * PASSING_BYTES]
        time.sleep(_HOLD_S)
        return held[0]

    trace = _trace(allocate)
    with contextlib.closing(open_process(os.getpid())) as process:
        return {**trace, "can_reset_peak": process.reset_peak()}


def on_gpu() -> dict[str, Any]:
    allocate = _with_pytorch() or _with_cuda_driver()
    if allocate is None:
        return {"skipped": "the test needs NVIDIA's driver, or a PyTorch that can use this GPU"}
    _held.append(allocate(4 * MIB))  # The first allocation also loads the runtime.
    return _trace(lambda: allocate(GPU_BYTES))


def _trace(allocate: Callable[[], object]) -> dict[str, Any]:
    tracer = current.start()
    trace = tracer.open(Target("block"), Inventory({}))
    _held.append(allocate())
    time.sleep(_HOLD_S)
    return tracer.pipeline.build(tracer.close(trace, "ok")).to_dict()


def _with_pytorch() -> Allocate | None:
    if not find_spec("torch"):
        return None
    torch = import_module("torch")
    backends = {kind: getattr(torch, kind, None) for kind in ("cuda", "xpu")}
    backends["mps"] = getattr(torch.backends, "mps", None)
    device = next((kind for kind, api in backends.items() if api and api.is_available()), None)
    if device is None and find_spec("torch_directml"):
        device = import_module("torch_directml").device()
    if device is None:
        return None
    return lambda size: torch.ones(size // 4, dtype=torch.float32, device=device)


def _with_cuda_driver() -> Allocate | None:
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None

    def call(name: str, *arguments: object) -> None:
        if error := cuda[name](*arguments):
            sys.exit(f"the CUDA driver answered {name} with error {error}")

    def allocate(size: int) -> object:
        address = ctypes.c_uint64()
        call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
        # Windows gives an allocation its memory only when it is used.
        call("cuMemsetD8_v2", address, ctypes.c_ubyte(1), ctypes.c_size_t(size))
        call("cuCtxSynchronize")
        return address

    if cuda.cuInit(0):  # The driver is there, but CUDA may use no card.
        return None
    device, context = ctypes.c_int(), ctypes.c_void_p()
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    return allocate


if __name__ == "__main__":
    print(json.dumps(on_gpu() if sys.argv[1] == "gpu" else on_host()))
