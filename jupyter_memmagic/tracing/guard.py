"""Interrupts the running cell before memory runs out."""

import _thread
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from jupyter_memmagic.probes.limits import LimitProbe
from jupyter_memmagic.probes.process import open_process
from jupyter_memmagic.recorder.reader import read_last_row
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.units import GIB, MIB, format_size

# The next look comes before memory could reach the threshold at this rate.
_FASTEST_BYTES_A_SECOND = 4 * GIB
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.005, 0.2
_OWN_GROWTH_BYTES = 8 * MIB
_JOURNAL_INTERVAL_S = 0.05


class Threshold(NamedTuple):
    """A share of the limit that binds, or else a size for the kernel and its children."""

    share: float | None
    size: int


class _Level(NamedTuple):
    """`ours` has each way in which the kernel takes memory. They overlap, so none is added."""

    ours: tuple[int, ...]
    counted: int
    threshold: int
    room: int


class SharedGpuMemory:
    """The RAM that GPUs hold for this kernel. Only the recorder reads them, so ask its journal."""

    def __init__(self, journal: Path) -> None:
        self._journal, self._size, self._read_at = journal, 0, float("-inf")

    def __call__(self) -> int:
        if time.monotonic() - self._read_at > _JOURNAL_INTERVAL_S:
            row, self._read_at = read_last_row(self._journal), time.monotonic()
            if row.get("type") == "sample":
                self._size = figures.shared_with_gpus(row["bytes"])
        return self._size


class Guard:
    """A thread that watches only between `arm` and `disarm`, and fires under the same lock."""

    def __init__(
        self,
        threshold: Threshold,
        children_bytes: Callable[[], int],
        shared_gpu_bytes: Callable[[], int],
    ) -> None:
        self._threshold, self._children_bytes = threshold, children_bytes
        self._shared_gpu_bytes = shared_gpu_bytes
        self._process, self._limits = open_process(os.getpid()), LimitProbe(os.getpid())
        self._changed = threading.Condition()
        self._start: _Level | None = None
        self._stopped_at: _Level | None = None
        self._closed = False
        _thread.start_new_thread(self._watch, ())

    def arm(self) -> None:
        if threading.current_thread() is threading.main_thread():  # No other gets signals.
            with self._changed:
                self._start = self._read()
                self._changed.notify()

    def disarm(self) -> None:
        with self._changed:
            self._start = None

    def close(self) -> None:
        with self._changed:
            self._start, self._closed = None, True
            self._changed.notify()
            self._process.close()

    def take_finding(self) -> Finding | None:
        level, self._stopped_at = self._stopped_at, None
        if level is None:
            return None
        return Finding(
            "memguard",
            f"%memguard stopped this cell: memory in use reached {format_size(level.counted)}, "
            f"and the guard is set at {format_size(level.threshold)}. Your variables are intact.",
            "`%memwho` shows which variables to `del`, and `%memfree` releases what the "
            "stopped functions were holding. `%memguard off` lets a cell run on.",
            level.counted,
        )

    def _watch(self) -> None:
        with self._changed:
            while not self._closed:
                self._changed.wait(self._check(self._start) if self._start else None)

    def _check(self, start: _Level) -> float:
        level = self._read()
        # A cell that starts near or past the threshold still gets room to clean up in.
        allowance = min(start.room // 2, max(64 * MIB, start.threshold // 10))
        already_over = start.counted > start.threshold - _OWN_GROWTH_BYTES
        trigger = start.counted + allowance if already_over else level.threshold
        growth = max(now - then for now, then in zip(level.ours, start.ours, strict=True))
        if level.counted >= trigger and growth >= _OWN_GROWTH_BYTES:
            self._start = self._stopped_at = level
            _interrupt_main_thread()
        pause_s = (trigger - level.counted) / _FASTEST_BYTES_A_SECOND
        return min(_LONGEST_PAUSE_S, max(_SHORTEST_PAUSE_S, pause_s))

    def _read(self) -> _Level:
        memory, children = self._process.read(), self._children_bytes()
        limit, in_ram = self._limits.read(memory, children), (memory.resident or 0) + children
        # Windows charges for a promise, and pages a growing kernel out so that it seems still.
        promised = memory.committed if sys.platform == "win32" else None
        ours = (in_ram, promised or 0, self._shared_gpu_bytes())
        room = limit.free_bytes if limit else self._threshold.size
        if limit and self._threshold.share is not None:
            return _Level(ours, limit.used_bytes, int(self._threshold.share * limit.bytes), room)
        return _Level(ours, in_ram, self._threshold.size, room)


def _interrupt_main_thread() -> None:
    main = threading.main_thread().ident
    if main and hasattr(signal, "pthread_kill"):
        signal.pthread_kill(main, signal.SIGINT)  # A real signal also ends a sleep or a wait.
    else:
        signal.raise_signal(signal.SIGINT)  # On Windows this ends a sleep; interrupt_main does not.
