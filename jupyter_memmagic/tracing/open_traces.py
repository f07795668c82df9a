"""The traces that are open. They share the peak counters, so every reading goes to them all."""

import threading
import time

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.tracing.activity import Beat
from jupyter_memmagic.tracing.meter import Meter
from jupyter_memmagic.tracing.pace import Rise
from jupyter_memmagic.tracing.recording import Recording, Subject
from jupyter_memmagic.tracing.sources import Sources
from jupyter_memmagic.tracing.span import Reading


class OpenTraces:
    """Any thread may call it. Nothing here waits for another process."""

    def __init__(self, meter: Meter) -> None:
        self.reset_peaks = True
        self._meter = meter
        self._lock = threading.RLock()
        self._open: list[Recording] = []

    def __contains__(self, recording: Recording) -> bool:
        return recording in self._open

    def outermost(self) -> Recording | None:
        return next(iter(self._open), None)

    def any_detailed(self) -> bool:
        return any(recording.subject.detailed for recording in self._open)

    def may_reset_all(self, opening: Subject) -> bool:
        """Counters that are read only at a trace's two ends must not be reset inside one."""
        return self._may_reset(opening) and not self.any_detailed()

    def open(self, number: int, subject: Subject, gpus: Sizes) -> Recording:
        with self._lock:
            if not self._open:
                self._meter.forgive()
            reading = self._observe()
            if subject.detailed and self._may_reset(subject):
                reading = self._reset(reading, allocators=self.may_reset_all(subject))
            recording = Recording(number, subject, time.monotonic(), reading)
            if subject.detailed:
                recording.begin_statement(None, "", reading, gpus)
            self._open.append(recording)
            return recording

    def begin_statement(self, recording: Recording, line: int, source: str, gpus: Sizes) -> None:
        with self._lock:
            recording.begin_statement(line, source, self._start_afresh(), gpus)

    def end_statement(self, recording: Recording, gpus: Sizes) -> None:
        with self._lock:
            self._observe()
            recording.end_statement(gpus)

    def mark(self, name: str) -> None:
        with self._lock:
            reading = self._start_afresh() if self._open else {}
            for recording in self._open:
                recording.mark(name, reading)

    def close(self, recording: Recording) -> Reading:
        """Returns its last reading."""
        with self._lock:
            reading = self._observe()
            self._open.remove(recording)
            return reading

    def close_all(self) -> None:
        with self._lock:
            self._open.clear()
            self._meter.close()

    def read(self) -> Reading:
        """A reading that goes to no trace."""
        with self._lock:
            return self._meter.read()

    def sample_lines(self, sources: Sources, beat: Beat) -> Rise | None:
        with self._lock:
            if not self.any_detailed():
                return None
            stacks = {recording: sources.stack(recording.thread) for recording in self._open}
            now, reading = time.monotonic(), self._meter.read()
            rises = [each.observe(now, reading, stack, beat) for each, stack in stacks.items()]
            host = reading.get(figures.HOST)
            if host and (host.mark or 0) > host.size + MIB and self._may_reset():
                self._reset(reading)
            return max(filter(None, rises), default=None)

    def _may_reset(self, *opening: Subject) -> bool:
        subjects = [*opening, *(recording.subject for recording in self._open)]
        wanted = any(subject.detailed for subject in subjects)
        return wanted and self.reset_peaks and all(subject.reset_peaks for subject in subjects)

    def _start_afresh(self) -> Reading:
        reading = self._observe()
        return self._reset(reading) if self._may_reset() else reading

    def _observe(self) -> Reading:
        now, reading = time.monotonic(), self._meter.read()
        for recording in self._open:
            recording.observe(now, reading)
        return reading

    def _reset(self, reading: Reading, allocators: bool = False) -> Reading:
        """Reset peak counters that every open trace has just read."""
        reset = self._meter.reset_host_peak()
        if allocators:
            self._meter.reset_allocator_peaks()
            reset |= {f: v for f, v in self._meter.read().items() if figures.split_gpu_figure(f)}
        for recording in self._open:
            recording.rebase(reset)
        return reading | reset
