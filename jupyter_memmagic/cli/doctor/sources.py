"""Which figures a real trace had, where each came from, and why the others are missing."""

import sys
from collections.abc import Iterator
from typing import Any

from jupyter_memmagic.records.trace import Limit
from jupyter_memmagic.records.units import format_share, format_size
from jupyter_memmagic.views import wording

Row = tuple[str, str]

_NAMES = {
    "host": "RAM",
    "committed": "Committed",
    "swap": "This kernel's swap",
    "children": "Children",
    "shm": "/dev/shm",
}
_SOURCES = {
    "linux": {
        "host": "VmRSS in /proc",
        "committed": "VmData in /proc",
        "swap": "VmSwap in /proc",
        "children": "/proc",
        "shm": "statvfs",
    },
    "win32": dict.fromkeys(("host", "committed"), "GetProcessMemoryInfo")
    | {"children": "a Toolhelp snapshot", "machine": "GlobalMemoryStatusEx and EnumPageFiles"},
    "darwin": {"host": "proc_pid_rusage", "children": "proc_listchildpids", "machine": "sysctl"},
}
_COUNTERS = "performance counters"
_GPU_SOURCES = {
    "GPU": ("NVML", "NVML"),
    "MIG": ("NVML, for this MIG instance", "NVML"),
    "PCI": ("sysfs", "DRM fdinfo"),
    "LUID": (_COUNTERS, _COUNTERS),
}


def host_figures(trace: dict[str, Any]) -> Iterator[Row]:
    sources, limit = _SOURCES.get(sys.platform, {}), trace["limit"] and Limit(**trace["limit"])
    for figure, name in _NAMES.items():
        reason = trace["unknown"].get(figure)
        yield wording.local_name(name, limit), _answer(sources.get(figure, "psutil"), reason)
    yield "Peaks", _peaks(trace)
    if not limit:
        yield "Limit", _answer("", trace["unknown"]["limit"])
        return
    yield "Limit", f"yes: {format_share(limit.used_bytes, limit.bytes)} taken ({limit.name})"
    for name, state in wording.machine_state(limit):
        yield name, f"yes: {state}, from {sources['machine']}"


def gpu_figures(trace: dict[str, Any]) -> Iterator[Row]:
    if not trace["gpus"]:
        yield "GPU", "none found"
    for position, gpu in enumerate(trace["gpus"]):
        size = f", {format_size(gpu['total_bytes'])}" if gpu["total_bytes"] else ""
        shared = ", shares RAM with the host" * gpu["shared_with_host"]
        yield f"GPU {gpu['index']}", f"{gpu['name']}{size}{shared}"
        device, process = _GPU_SOURCES.get((gpu["uuid"] or "").partition("-")[0], ("", "Metal"))
        if sys.platform == "win32" and gpu["shared"]:
            process = _COUNTERS
        unknown = trace["unknown"]
        yield "  whole device", _answer(device, unknown.get(f"gpus[{position}].device"))
        yield "  this kernel", _answer(process, unknown.get(f"gpus[{position}].process"))
        no_shared = None if gpu["shared"] else "the driver does not report it"
        yield "  shared, in RAM", _answer(process, no_shared)
        for allocator in gpu["allocators"]:
            yield f"  {allocator['name']}", _answer("its allocator", None)


def _peaks(trace: dict[str, Any]) -> str:
    if trace["can_reset_peak"]:
        return "exact"
    if trace["host"]["peak_exact"]:
        return "exact when they set a record for the process, else sampled"
    return "sampled, because this system does not record the highest use"


def _answer(source: str, reason: str | None) -> str:
    return f"no: {reason}" if reason else f"yes, from {source}"
