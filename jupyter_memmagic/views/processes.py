"""Rows for the kernel's child processes."""

from collections import Counter
from collections.abc import Iterator

from jupyter_memmagic.records.process import Process
from jupyter_memmagic.records.usage import Usage
from jupyter_memmagic.views import wording
from jupyter_memmagic.views.page import Row, Text, shorten
from jupyter_memmagic.views.rows import usage_row

PROCESSES_ABOVE_FOLD, PROCESSES_SHOWN = 6, 32


def notable_processes(processes: list[Process]) -> list[Process]:
    """Return the largest first, but one of each name before any second one."""
    seen, ranked = Counter[str](), []
    for process in sorted(processes, key=_size, reverse=True):
        if _size(process) >= wording.NOISE_BYTES:
            ranked.append((seen[process.name], process))
            seen[process.name] += 1
    return [process for _, process in sorted(ranked, key=lambda pair: pair[0])]


def process_rows(processes: list[Process], count: int) -> Iterator[Row]:
    for process in sorted(processes[:count], key=lambda process: process.pid):
        state = f"{_state(process.host)} (pid {process.pid})"
        yield usage_row(shorten(process.name, 32), process.host, state, depth=1)
        if process.gpu:
            yield usage_row(f"GPU {process.gpu_index}", process.gpu, _state(process.gpu), depth=2)
    if len(processes) > count:
        yield [Text(f"  {len(processes) - count} more", "faint")]


def _state(usage: Usage) -> str:
    return wording.now(usage.after_bytes) if usage.after_bytes else "ended"


def _size(process: Process) -> int:
    return sum(usage.peak_bytes or 0 for usage in (process.host, process.gpu) if usage)
