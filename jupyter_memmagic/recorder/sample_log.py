"""Decides what goes into the journal, and how often."""

import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import cast

from jupyter_memmagic.diagnosis import pressure
from jupyter_memmagic.journal import rows
from jupyter_memmagic.journal.limits import limit_figures, limit_row
from jupyter_memmagic.journal.writer import Journal
from jupyter_memmagic.recorder.messages import Warnings
from jupyter_memmagic.recorder.sampler import Sampler
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.trace import Limit
from jupyter_memmagic.records.units import MIB

_ROW_INTERVAL_S = 0.095
_WARNING_REFRESH_S = 1.0


class SampleLog:
    """Gathers samples into about ten rows a second, each with the highs since the last."""

    def __init__(
        self, path: Path, header: rows.HeaderRow, sampler: Sampler, warn: Callable[[Warnings], None]
    ) -> None:
        self._warn = warn
        self._window: deque[tuple[float, Sizes]] = deque()
        self._warned: tuple[float, list[str]] = (0.0, [])
        self._journal = Journal(path, header)
        self._sampler = sampler
        self._states: dict[str, object] = {}
        self._written: Sizes = {}
        self._unwritten: tuple[float, Sizes] | None = None
        self._highs: Sizes = {}
        self._written_at = 0.0

    @property
    def fault(self) -> str | None:
        return self._journal.fault

    def write(self, row: rows.Row) -> None:
        self._journal.write(row)

    def sample(self, sizes: Sizes, spike: int | None, settled: bool) -> None:
        """Take a sample, and write a row if one is due.

        `settled` marks a cell's last sample, which the next may follow only a second later.
        """
        sizes = {f: size for f, size in sizes.items() if self._sampler.gpus.is_trusted(f)}
        for figure, size in (sizes | ({figures.HOST: spike} if spike else {})).items():
            self._highs[figure] = max(size, self._highs.get(figure, 0))
        self._unwritten = (time.time(), sizes)
        if time.monotonic() - self._written_at >= _ROW_INTERVAL_S or (
            settled and any(abs(s - self._written.get(f, 0)) > MIB for f, s in sizes.items())
        ):
            self._write_sample()

    def close(self, reason: str, death: rows.Death) -> None:
        self._write_sample(may_read=False)
        self._journal.write({"type": "exit", "t": rows.now(), "reason": reason, **death})

    def _write_sample(self, may_read: bool = True) -> None:
        if self._unwritten is None:
            return
        (time_s, sizes), self._unwritten = self._unwritten, None
        self._written, self._written_at = sizes, time.monotonic()
        row = rows.SampleRow(type="sample", t=round(time_s, 3), bytes=dict(sizes))
        highs = {f: high for f, high in self._highs.items() if high > sizes.get(f, 0) + MIB}
        self._highs = {}
        if highs:
            row["high"] = highs
        limit = self._sampler.limit(may_read)
        if limit:
            row["bytes"] |= limit_figures(limit)
            self._state(limit_row(limit))
        self._check_pressure(time_s, row["bytes"], limit)
        cards = self._sampler.gpus.describe(with_shares=False)
        self._state({"type": "gpus", "t": row["t"], "devices": cards})
        notices = [*self._sampler.notices(), *filter(None, [self._sampler.children_notice])]
        self._state({"type": "faults", "t": row["t"], "messages": notices})
        self._journal.write(row)

    def _check_pressure(self, time_s: float, sizes: Sizes, limit: Limit | None) -> None:
        self._window.append((time_s, sizes))
        while time_s - self._window[0][0] > pressure.WINDOW_S:
            self._window.popleft()
        found = list(pressure.warnings(self._window, limit, self._sampler.shm_total))
        codes, (told_at, told) = [finding.code for finding in found], self._warned
        if codes != told or (codes and time_s - told_at > _WARNING_REFRESH_S):
            self._warned, items = (time_s, codes), [finding.to_dict() for finding in found]
            listed = cast(list[rows.FindingItem], items)
            self._state({"type": "warnings", "t": rows.now(), "items": listed})
            if codes != told:
                self._warn(Warnings(items))

    def _state(self, row: rows.StateRow) -> None:
        """Write the row if it says something new."""
        content = {**row, "t": None}
        if self._states.get(row["type"]) != content:
            self._states[row["type"]] = content
            self._journal.write(row)
