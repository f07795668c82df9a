"""Reads a worker's memory. It runs there, so it may import only what Dask depends on."""

import contextlib
import os
import socket
import time
from collections.abc import Callable
from typing import Any

import psutil
from distributed.diagnostics import nvml

Figures = dict[str, Any]

_KIB = 1024


def reader(kernel_pid: int) -> Callable[..., Figures]:
    def read_memory(dask_worker: Any, window_s: float, reset_peak: bool) -> Figures:
        # The kernel's own tracer is in charge of the kernel's high-water mark.
        if reset_peak and os.getpid() != kernel_pid:
            with contextlib.suppress(OSError), open("/proc/self/clear_refs", "w") as file:
                file.write("5")
        process = psutil.Process()
        memory = process.memory_info()
        spilled = getattr(dask_worker.data, "spilled_total", None)
        return {
            "status": "paused" if dask_worker.status.name == "paused" else "running",
            "resident": memory.rss,
            "spilled": spilled.disk if spilled else 0,
            "high_water_mark": _high_water_mark() or getattr(memory, "peak_wset", None),
            "sampled_peak": _highest(dask_worker.monitor, "memory", window_s),
            "age_s": _age_s(process),
            "machine": socket.gethostname(),
            "lineage": _lineage(process),
            "gpus": _gpus(dask_worker.monitor, window_s),
        }

    return read_memory


def _high_water_mark() -> int | None:
    with contextlib.suppress(OSError), open("/proc/self/status") as status:
        for line in status:
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * _KIB
    return None


def _age_s(process: psutil.Process) -> float:
    """Return the process's age. Linux's boot time is too coarse, so there the uptime is used."""
    with contextlib.suppress(OSError, AttributeError), open("/proc/self/stat") as stat:
        started = int(stat.read().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
        return time.clock_gettime(time.CLOCK_BOOTTIME) - started
    return time.time() - process.create_time()


def _lineage(process: psutil.Process) -> list[int]:
    """Return the ids of the process and two ancestors, to see past a fork server or launcher."""
    lineage = [process.pid, os.getppid()]
    with contextlib.suppress(psutil.Error):
        lineage.append(psutil.Process(lineage[-1]).ppid())
    return lineage


def _highest(monitor: Any, quantity: str, window_s: float) -> int | None:
    """Return the highest of Dask's own samples in the window. It takes two a second."""
    since, sizes = time.time() - window_s, []
    samples = monitor.quantities
    for at, size in zip(reversed(samples["time"]), reversed(samples[quantity]), strict=False):
        if at < since:
            break
        sizes.append(size)
    return max(filter(None, sizes), default=None)


def _gpus(monitor: Any, window_s: float) -> list[Figures]:
    """Return the card that Dask watches, which is the first that the worker can see."""
    if not monitor.gpu_name:
        return []
    card = nvml.get_device_index_and_uuid(
        os.environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0] or 0
    )
    return [
        {
            "number": card.device_index,
            "uuid": card.uuid.decode() if isinstance(card.uuid, bytes) else card.uuid,
            "name": monitor.gpu_name,
            "total": monitor.gpu_memory_total,
            "used": nvml.real_time()["memory-used"],
            "sampled_peak": _highest(monitor, "gpu_memory_used", window_s),
        }
    ]
