"""The traces that are open. They share the peak counters, so every reading goes to them all."""

import threading
from collections.abc import Callable

from jupyter_memmagic.probes.frames import current_frame
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.tracing.lines.activity import Beat
from jupyter_memmagic.tracing.measure.measurements import Target
from jupyter_memmagic.tracing.measure.meter import Meter
from jupyter_memmagic.tracing.measure.open_trace import OpenTrace
from jupyter_memmagic.tracing.measure.span import Reading
from jupyter_memmagic.tracing.sources import Sources


class OpenTraces:
    """Any thread may call it. It alone reads the meter, and never waits for another process."""

    def __init__(self, meter: Meter, sources: Sources, clock: Callable[[], float]) -> None:
        self._resets_allowed = True
        self._meter, self._sources, self._clock = meter, sources, clock
        self._lock = threading.RLock()
        self._open: list[OpenTrace] = []

    def allow_resets(self, allowed: bool) -> None:
        self._resets_allowed = allowed

    def all(self) -> list[OpenTrace]:
        """Return them, the oldest first."""
        return list(self._open)

    def any_detailed(self) -> bool:
        return any(trace.target.detailed for trace in self.all())

    def may_reset_all(self, opening: Target) -> bool:
        """Counters that are read only at a trace's two ends must not be reset inside one."""
        return self._may_reset(opening) and not self.any_detailed()

    def open(self, number: int, target: Target, gpus: Sizes) -> OpenTrace:
        with self._lock:
            if not self._open:
                self._meter.forgive()
            reading = self._observe()
            if target.detailed and self._may_reset(target):
                reading = self._reset(reading, allocators=self.may_reset_all(target))
            trace = OpenTrace(number, target, self._sources, self._clock(), reading)
            if target.detailed:
                trace.begin_statement(None, "", reading, gpus)
            self._open.append(trace)
            return trace

    def begin_statement(self, trace: OpenTrace, line: int, source: str, gpus: Sizes) -> None:
        with self._lock:
            trace.begin_statement(line, source, self._start_afresh(), gpus)

    def end_statement(self, trace: OpenTrace, gpus: Sizes) -> None:
        with self._lock:
            self._observe()
            trace.end_statement(gpus)

    def mark(self, name: str) -> None:
        with self._lock:
            reading = self._start_afresh() if self._open else {}
            for trace in self._open:
                trace.mark(name, reading)

    def close(self, trace: OpenTrace) -> None:
        """Take its last reading, unless it has had that."""
        with self._lock:
            if trace in self._open:
                try:
                    self._observe()
                finally:
                    self._open.remove(trace)

    def close_all(self) -> None:
        with self._lock:
            self._open.clear()
            self._meter.close()

    def sizes(self, from_afar: bool = False) -> Sizes:
        """Take a reading that goes to no trace."""
        with self._lock:
            return {figure: level.size for figure, level in self._meter.read(from_afar).items()}

    def sample(self, beat: Beat) -> int | None:
        """Take a reading on the background thread. Return what `OpenTrace.observe` does."""
        with self._lock:
            if not self.any_detailed():
                return None
            stacks = [self._sources.stack(current_frame(trace.thread)) for trace in self._open]
            now, reading = self._clock(), self._meter.read(from_afar=True)
            pairs = zip(self._open, stacks, strict=True)
            rises = [trace.observe(now, reading, stack, beat) for trace, stack in pairs]
            host = reading.get(figures.HOST)
            if host and (host.mark or 0) > host.size + MIB and self._may_reset():
                self._reset(reading)
            return max((rise for rise in rises if rise is not None), default=None)

    def _may_reset(self, *opening: Target) -> bool:
        targets = [*opening, *(trace.target for trace in self.all())]
        wanted = any(target.detailed for target in targets)
        return wanted and self._resets_allowed and all(target.reset_peaks for target in targets)

    def _start_afresh(self) -> Reading:
        reading = self._observe()
        return self._reset(reading) if self._may_reset() else reading

    def _observe(self) -> Reading:
        now, reading = self._clock(), self._meter.read()
        for trace in self._open:
            trace.observe(now, reading)
        return reading

    def _reset(self, reading: Reading, allocators: bool = False) -> Reading:
        """Reset peak counters that every open trace has just read."""
        reset = self._meter.reset_host_peak()
        if allocators:
            self._meter.reset_allocator_peaks()
            reset |= {f: v for f, v in self._meter.read().items() if figures.split_gpu_figure(f)}
        for trace in self._open:
            trace.rebase(reset)
        return reading | reset
