"""Releases what the user's variables do not reach."""

import gc
import sys
from collections.abc import Callable
from typing import Any

from jupyter_memmagic.heap.inventory import ASKED_BUDGET_S, Inventory
from jupyter_memmagic.heap.walk import Walk
from jupyter_memmagic.probes import allocators
from jupyter_memmagic.probes.frameworks import all_frameworks
from jupyter_memmagic.probes.frameworks.base import imported
from jupyter_memmagic.records.holder import CPU, MAPPED_FILE, Release

OUTPUTS, TRACEBACK, CYCLES = "Output cache", "Last traceback", "Unreachable cycles"
GPU_CACHES, ARROW, MALLOC = "Frameworks' GPU caches", "Arrow's pool", "Free pages of malloc"


def release(inventory: Inventory, read_resident: Callable[[], int | None]) -> Release:
    steps: dict[str, Callable[[], object]] = {
        OUTPUTS: lambda: _drop_outputs(inventory.shell),
        TRACEBACK: lambda: _drop_traceback(inventory.shell),
        CYCLES: gc.collect,
        GPU_CACHES: _empty_gpu_caches,
        ARROW: _release_arrow,
        MALLOC: allocators.trim_malloc,
    }
    returned: dict[str, tuple[int | None, int | None]] = {}
    for name, step in steps.items():
        resident, reserved = read_resident(), _gpu_bytes()[1]
        step()
        now = read_resident()
        on_host = None if resident is None or now is None else max(0, resident - now)
        returned[name] = (on_host, max(0, reserved - _gpu_bytes()[1]))
    inventory.forget()
    return Release(False, returned, read_resident())


def foresee(inventory: Inventory, resident: int | None) -> Release:
    census = Walk(ASKED_BUDGET_S).run(inventory.roots())

    def held(role: str) -> tuple[int, int]:
        sizes = [item for r in census.roots.values() if r.role == role for item in r.sizes.items()]
        on_gpus = sum(size for device, size in sizes if device not in (CPU, MAPPED_FILE))
        return int(sum(size for device, size in sizes if device == CPU)), int(on_gpus)

    in_use, reserved = _gpu_bytes()
    steps: dict[str, tuple[int | None, int | None]] = {
        OUTPUTS: held("output"),
        TRACEBACK: held("traceback"),
        CYCLES: (None, 0),
        GPU_CACHES: (0, max(0, reserved - in_use)),
        ARROW: (None if imported("pyarrow") else 0, 0),
        MALLOC: (allocators.retained_by_malloc(), 0),
    }
    return Release(True, steps, resident)


def _drop_outputs(shell: Any) -> None:
    """`%reset out` misses the hidden copies, and would take a `_` that the user assigned."""
    outputs, hook = shell.history_manager.output_hist, shell.displayhook
    names = {f"_{count}": value for count, value in outputs.items()}
    for name in ("_", "__", "___"):
        names[name] = getattr(hook, name)
        setattr(hook, name, "")
    for name, value in names.items():
        ipythons = (value, shell.user_ns_hidden.pop(name, value))
        if name in shell.user_ns and any(shell.user_ns[name] is kept for kept in ipythons):
            del shell.user_ns[name]
    outputs.clear()
    if shell.last_execution_result is not None:
        shell.last_execution_result.result = None


def _drop_traceback(shell: Any) -> None:
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        if hasattr(sys, name):
            delattr(sys, name)
    shell.InteractiveTB.tb = None
    if result := shell.last_execution_result:
        result.error_in_exec = result.error_before_exec = None


def _gpu_bytes() -> tuple[int, int]:
    """In use and reserved, for the allocators that can give memory back."""
    frameworks = [f for f in all_frameworks() if f.name in ("torch", "cupy")]
    readings = [reading for framework in frameworks for reading in framework.read()]
    return sum(r.in_use for r in readings), sum(r.reserved or 0 for r in readings)


def _empty_gpu_caches() -> None:
    for framework in all_frameworks():
        framework.empty_cache()


def _release_arrow() -> None:
    if arrow := imported("pyarrow"):
        arrow.default_memory_pool().release_unused()
