"""Releases what the user's variables do not reach."""

import gc
import sys
from collections.abc import Callable

from jupyter_memmagic.heap.inventory import ASKED_BUDGET_S, Inventory
from jupyter_memmagic.heap.roots import LAST_ERROR, Shell
from jupyter_memmagic.heap.walk import Walk
from jupyter_memmagic.probes import allocators
from jupyter_memmagic.probes.frameworks import all_frameworks
from jupyter_memmagic.probes.frameworks.base import imported
from jupyter_memmagic.records.holder import CPU, MAPPED_FILE, Release
from jupyter_memmagic.safety import faults

OUTPUTS, TRACEBACK, CYCLES = "Output cache", "Last traceback", "Unreachable cycles"
GPU_CACHES, ARROW, MALLOC = "Frameworks' GPU caches", "Arrow's pool", "Free pages of malloc"


def release(inventory: Inventory, shell: Shell, read_resident: Callable[[], int | None]) -> Release:
    steps: dict[str, Callable[[], object]] = {
        OUTPUTS: shell.drop_outputs,
        TRACEBACK: lambda: _drop_traceback(shell),
        CYCLES: gc.collect,
        GPU_CACHES: _empty_gpu_caches,
        ARROW: _release_arrow,
        MALLOC: allocators.trim_malloc,
    }
    returned: dict[str, tuple[int | None, int | None]] = {}
    for name, step in steps.items():
        resident, reserved = read_resident(), _gpu_bytes()[1]
        with faults.isolated(f"One step of %memfree failed: {name}"):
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


def _drop_traceback(shell: Shell) -> None:
    for name in ("last_type", *LAST_ERROR):
        vars(sys).pop(name, None)
    shell.drop_traceback()


def _gpu_bytes() -> tuple[int, int]:
    """In use and reserved, for the allocators that can give memory back."""
    readings = []
    for framework in all_frameworks():
        with faults.isolated(f"Figures from {framework.name} are missing"):
            readings += framework.read() if framework.name in ("torch", "cupy") else []
    return sum(r.in_use for r in readings), sum(r.reserved or 0 for r in readings)


def _empty_gpu_caches() -> None:
    for framework in all_frameworks():
        framework.empty_cache()


def _release_arrow() -> None:
    if arrow := imported("pyarrow"):
        arrow.default_memory_pool().release_unused()
