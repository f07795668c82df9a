"""The readings of one trace, while it is open."""

import threading
from collections import defaultdict
from typing import NamedTuple

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.curve import Thinner
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.trace import Stage, Status
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.tracing.lines.activity import Beat
from jupyter_memmagic.tracing.lines.sampling import LineSamples
from jupyter_memmagic.tracing.measure.measurements import (
    MAX_STAGES,
    Measurements,
    Spike,
    Statement,
    Target,
)
from jupyter_memmagic.tracing.measure.span import Reading, Span
from jupyter_memmagic.tracing.sources import Sources, Stack

_MAX_SPIKES = 200


class _Running(NamedTuple):
    line: int | None
    source: str
    span: Span
    gpus_before: Sizes
    samples: LineSamples


class OpenTrace:
    """Only `OpenTraces` changes it, under its lock."""

    def __init__(
        self, number: int, target: Target, sources: Sources, time_s: float, reading: Reading
    ) -> None:
        self.number, self.target, self.started_at = number, target, time_s
        self.thread = threading.get_ident()
        self._sources = sources
        self._span, self._stage = Span(time_s, reading), Span(time_s, reading)
        self._statements: list[Statement] = []
        self._running: _Running | None = None
        self._stages: list[Stage] = []
        self._marks_dropped = False
        self._curves: dict[str, Thinner] = defaultdict(Thinner)
        self._spikes: list[Spike] = []
        for figure, level in reading.items():
            self._curves[figure].add(time_s, level.size)

    @property
    def has_statement(self) -> bool:
        return self._running is not None

    def is_running(self, line: int) -> bool:
        return self._running is not None and self._running.line == line

    def observe(
        self, time_s: float, reading: Reading, stack: Stack = (), beat: Beat | None = None
    ) -> int | None:
        """Take a reading. If memory rose notably, return by how much it passed its peak."""
        since = self._span.ended_at
        earlier = {figure: gauge.last for figure, gauge in self._span.gauges.items()}
        sizes = {figure: level.size for figure, level in reading.items()}
        self._stage.observe(time_s, reading)
        for figure, high in self._span.observe(time_s, reading).items():
            if figure not in earlier:
                self._curves[figure].add(self.started_at, 0)
                self._curves[figure].add(since, 0)
            self._curves[figure].add(time_s, sizes[figure])
            if high > max(sizes[figure], earlier.get(figure, 0)) + MIB:
                self._add_spike(Spike(figure, since, time_s, high))
        if self._running is None:
            return None
        span = self._running.span
        seen = {figure: gauge.seen for figure, gauge in span.gauges.items()}
        highs = {f: h for f, h in span.observe(time_s, reading).items() if is_line_figure(f)}
        self._running.samples.add(earlier, sizes, highs, stack, beat)
        since_last = max((high - earlier.get(f, 0) for f, high in highs.items()), default=0)
        past_peak = max((high - seen.get(f, 0) for f, high in highs.items()), default=0)
        # Small ups and downs below the peak so far are the churn of ordinary work.
        notable = since_last > (MIB / 2 if past_peak > 0 else 8 * MIB)
        return max(0, past_peak) if notable else None

    def rebase(self, reading: Reading) -> None:
        self._span.rebase(reading)
        self._stage.rebase(reading)
        if self._running:
            self._running.span.rebase(reading)

    def begin_statement(self, line: int | None, source: str, reading: Reading, gpus: Sizes) -> None:
        self.end_statement(gpus)
        span = Span(self._span.ended_at, reading)
        self._running = _Running(line, source, span, gpus, LineSamples())

    def end_statement(self, gpus: Sizes) -> None:
        running, self._running = self._running, None
        if running:
            line, source, span, gpus_before, samples = running
            usages = {f: span.usage(f) for f in span.gauges if is_line_figure(f)}
            times, inner = (span.started_at, span.ended_at), tuple(samples.lines(self._sources))
            self._statements.append(
                Statement(line, source, *times, usages, gpus_before, gpus, inner)
            )

    def mark(self, name: str, reading: Reading) -> None:
        if len(self._stages) >= MAX_STAGES:
            self._marks_dropped = True
            return
        host, committed = self._stage.usage(figures.HOST), self._stage.usage(figures.COMMITTED)
        self._stages.append(Stage(name, self._span.ended_at - self.started_at, host, committed))
        self._stage = Span(self._span.ended_at, reading)

    def freeze(self, status: Status) -> Measurements:
        return Measurements(
            self.target,
            status,
            self.started_at,
            self._span.ended_at,
            usages={figure: self._span.usage(figure) for figure in self._span.gauges},
            curves={figure: curve.points() for figure, curve in self._curves.items()},
            spikes=tuple(self._spikes),
            statements=tuple(self._statements),
            stages=tuple(self._stages),
            marks_dropped=self._marks_dropped,
        )

    def _add_spike(self, spike: Spike) -> None:
        self._spikes.append(spike)
        if len(self._spikes) > 2 * _MAX_SPIKES:
            # Neighbours merge, so that the spikes stay spread over the whole run.
            self._spikes.sort()
            merged = [self._spikes[-1]]
            for first, second in zip(self._spikes[::2], self._spikes[1::2], strict=False):
                same = first.figure == second.figure
                merged += [max(first, second, key=lambda s: s.high)] if same else [first, second]
            self._spikes = merged


def is_line_figure(figure: str) -> bool:
    """Lines are measured in resident memory and in each allocator's bytes in use."""
    return figure == figures.HOST or figures.is_tensors(figure)
