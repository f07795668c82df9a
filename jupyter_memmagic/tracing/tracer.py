"""Opens and closes traces. One tracer serves the whole process, as the peak counters do."""

import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from jupyter_memmagic.heap.inventory import Inventory
from jupyter_memmagic.probes.clusters import may_have_cluster
from jupyter_memmagic.recorder.channel import Message
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.trace import Limit, Status
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.tracing.assembly import Ending
from jupyter_memmagic.tracing.companion import Beat, Companion
from jupyter_memmagic.tracing.examination import Examination
from jupyter_memmagic.tracing.history import Entry, History
from jupyter_memmagic.tracing.imports import ImportLedger
from jupyter_memmagic.tracing.meter import Meter
from jupyter_memmagic.tracing.progress import Progress
from jupyter_memmagic.tracing.recorder_link import RecorderLink
from jupyter_memmagic.tracing.recording import Recording, Subject
from jupyter_memmagic.tracing.sources import Sources
from jupyter_memmagic.tracing.span import Reading

if TYPE_CHECKING:
    from jupyter_memmagic.tracing.cluster_watch import ClusterWatch

_PROGRESS_INTERVAL_S = 0.24


class Tracer:
    def __init__(self, kernel_id: str | None = None) -> None:
        self.reset_peaks = True
        self.sources = Sources()
        self._meter = Meter()
        self._link = RecorderLink(kernel_id)
        self.kernel_id, self.journal_path = kernel_id, self._link.journal_path
        self._progress = Progress(self._link, self._meter, self.sources)
        self._progress_told_at = 0.0
        self._lock = threading.RLock()
        self._open: list[Recording] = []
        self.history = History(self._link, self._meter, self.sources)
        self._count = 0
        self.last_source = ""
        self._beat_listener: Callable[[], None] = lambda: None
        self._examinations: dict[int, Examination] = {}
        self.inventory = Inventory(vars(sys.modules["__main__"]))
        self.imports = ImportLedger()
        self._sampling_fault: str | None = None
        self._cluster: ClusterWatch | None = None
        # Started now, so that its stack is not counted in the first trace.
        self._companion = Companion(self._on_beat)

    def begin(self, subject: Subject, inventory: Inventory | None = None) -> Recording:
        with self._lock:
            self._count += 1
            number = self._count
        outermost, examination, gpus = not self._open, None, {}
        if subject.detailed:
            # These may wait, so they come before the trace's first reading.
            examination = Examination(inventory or self.inventory, self.sizes, self._meter)
            if cluster := self._cluster_watch():
                # A reset under a trace that is already open would lose that one's peak.
                cluster.begin(number, self._may_reset(subject) and not self._is_sampling())
            gpus = self._link.begin(number, subject, self._meter.latest.resident, outermost)
        with self._lock:
            if not self._open:
                self._meter.forgive()
                self._sampling_fault = None
            reading = self._observe()
            if subject.detailed and self._may_reset(subject):
                reading = self._reset(reading, allocators=not self._is_sampling())
            recording = Recording(number, subject, time.monotonic(), reading)
            if subject.detailed:
                recording.begin_statement(None, "", reading, gpus)
            self._open.append(recording)
            if examination:
                self._examinations[number] = examination
            self._companion.pace(running=True, sampling=self._is_sampling())
        if not subject.detailed:
            self._link.begin(number, subject, self._meter.latest.resident, outermost)
        elif not subject.source:  # No statement will be announced.
            self._companion.wake()
        return recording

    def statement(self, recording: Recording, line: int, source: str) -> None:
        """The next top-level statement is about to run."""
        if recording.running and recording.running.line == line:
            return
        self._link.line(recording.number, line, source, is_statement=True)
        if recording.subject.detailed:
            gpus = self._link.gpu_sizes()
            with self._lock:
                reading = self._observe()
                if self._may_reset():
                    reading = self._reset(reading)
                recording.begin_statement(line, source, reading, gpus)
            if len(recording.statements) == 1:
                self._companion.wake()

    def end_statements(self, recording: Recording) -> None:
        """What follows, such as the drawing of figures, belongs to the cell but to no line."""
        if recording.running:
            gpus = self._link.gpu_sizes()
            with self._lock:
                self._observe()
                recording.end_statement(gpus)
            self._examinations[recording.number].end_statements()

    def mark(self, name: str) -> None:
        with self._lock:
            if self._open:
                reading = self._observe()
                if self._may_reset():
                    reading = self._reset(reading)
                for recording in self._open:
                    recording.mark(name, reading)

    def stop(self, recording: Recording) -> None:
        """Take a trace's last reading, ahead of its `end` if what follows is not its doing."""
        if recording not in self._open:
            return
        try:
            self.end_statements(recording)
        finally:
            with self._lock:
                reading = self._observe()
                self._open.remove(recording)
                self._companion.pace(running=bool(self._open), sampling=self._is_sampling())
        self._progress.tell_allocators(reading)

    def end(self, recording: Recording, status: Status) -> Entry:
        """Close a trace. The recorder's figures for it come later."""
        self.stop(recording)
        faults = [*self._meter.faults.values(), *filter(None, [self._sampling_fault])]
        examination = self._examinations.pop(recording.number, None)
        ending = Ending(status, dict(self._meter.devices), faults, examination)
        try:
            if cluster := self._cluster_watch():
                ending = ending._replace(cluster=cluster.end(recording))
        finally:  # The wait for a cluster can be interrupted.
            entry = Entry(recording, ending)
            self.history.add(entry)
            self.last_source = recording.subject.source
            self._link.end(recording, status, entry.receive)
        return entry

    def watch_loop(self, recording: Recording, line: int) -> int:
        return self._examinations[recording.number].watch_loop(line)

    def sizes(self) -> Sizes:
        with self._lock:
            return {figure: level.size for figure, level in self._meter.read().items()}

    def resident(self) -> int | None:
        with self._lock:
            return self._meter.resident()

    def limit(self) -> Limit | None:
        self.sizes()
        return self._meter.limit(self._link.children_bytes)

    def children_bytes(self) -> int:
        return self._link.recent_children_bytes()

    def listen(
        self, on_warnings: Callable[[list[Message]], None], on_beat: Callable[[], None]
    ) -> None:
        """Both may be called on the companion thread."""
        self._link.listen(on_warnings)
        self._beat_listener = on_beat

    def note(self, kind: str, **content: object) -> None:
        self._link.note(kind, **content)

    def wait_for_journal(self) -> None:
        self._link.catch_up()

    def outermost(self) -> Subject | None:
        return next((recording.subject for recording in self._open), None)

    def close(self, reason: str) -> None:
        self._companion.stop()
        if self._cluster:
            self._cluster.close()
        self._link.close(reason)
        with self._lock:
            self._open.clear()
            self._meter.close()

    def abandon(self) -> None:
        """In a forked child: drop the parent's descriptors. No lock is safe to take here."""
        self._link.abandon()
        self._meter.close()

    def _cluster_watch(self) -> "ClusterWatch | None":
        if self._cluster is None and may_have_cluster():
            from jupyter_memmagic.tracing.cluster_watch import ClusterWatch

            self._cluster = self._cluster or ClusterWatch(self._link.note)
        return self._cluster

    def _is_sampling(self) -> bool:
        return any(recording.subject.detailed for recording in self._open)

    def _may_reset(self, *opening: Subject) -> bool:
        subjects = [*opening, *(recording.subject for recording in self._open)]
        wanted = any(subject.detailed for subject in subjects)
        return wanted and self.reset_peaks and all(subject.reset_peaks for subject in subjects)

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

    def _on_beat(self, beat: Beat) -> bool:
        try:
            with self._lock:
                moved = self._is_sampling() and self._sample_lines(beat)
            self._tell_progress()
            self._link.tend()
            self._beat_listener()
            if cluster := self._cluster_watch():
                cluster.on_beat(next(iter(self._open), None))
            if not self._open:
                self.history.condense(while_=lambda: not self._open)
        except Exception as error:
            self._sampling_fault = f"Lines inside loops and functions are missing ({error!r})."
            return False
        return moved

    def _tell_progress(self) -> None:
        if time.monotonic() - self._progress_told_at < _PROGRESS_INTERVAL_S:
            return
        self._progress_told_at = time.monotonic()
        with self._lock:
            if not self._open:
                return
            outermost, reading = self._open[0], self._meter.read()
        self._progress.tell_line(outermost)
        self._progress.tell_allocators(reading)

    def _sample_lines(self, beat: Beat) -> bool:
        stacks = [self.sources.stack(recording.thread) for recording in self._open]
        now, reading = time.monotonic(), self._meter.read()
        moved = [r.observe(now, reading, s, beat) for r, s in zip(self._open, stacks, strict=True)]
        for examination in list(self._examinations.values()):
            examination.heap.on_beat()
        host = reading.get(figures.HOST)
        if host and (host.mark or 0) > host.size + MIB and self._may_reset():
            self._reset(reading)
        return any(moved)
