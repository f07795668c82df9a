"""Rows for the kernel's child processes."""

from collections import Counter
from collections.abc import Iterator

from jupyter_memmagic.records.process import Process
from jupyter_memmagic.records.usage import Usage
from jupyter_memmagic.views import wording
from jupyter_memmagic.views.page import Block, Row, Table, Text, shorten
from jupyter_memmagic.views.rows import WORTH_A_ROW_BYTES, usage_row

_ABOVE_FOLD, _SHOWN = 6, 32


def busy_process_rows(processes: list[Process]) -> Iterator[Row]:
    return process_rows(_busy(_ranked(processes)), _ABOVE_FOLD)


def process_table(processes: list[Process]) -> list[Block]:
    """Return a table of all processes for the details, unless the headline has them all."""
    ranked = _ranked(processes)
    is_told = len(ranked) == len(_busy(ranked)[:_ABOVE_FOLD])
    return [] if is_told else [Table(list(process_rows(ranked, _SHOWN)), right=(1,))]


def _busy(processes: list[Process]) -> list[Process]:
    return [one for one in processes if one.gpu or wording.moved(one.host, WORTH_A_ROW_BYTES)]


def _ranked(processes: list[Process]) -> list[Process]:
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
