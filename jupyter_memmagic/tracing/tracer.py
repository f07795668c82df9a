"""Opens and closes traces. One tracer serves the whole process, as the peak counters do."""

import itertools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from jupyter_memmagic.heap.inventory import Inventory
from jupyter_memmagic.probes.clusters import may_have_cluster
from jupyter_memmagic.recorder.channel import Message
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.trace import Limit, Status
from jupyter_memmagic.tracing.activity import Beat
from jupyter_memmagic.tracing.assembly import Ending
from jupyter_memmagic.tracing.companion import Companion
from jupyter_memmagic.tracing.examination import Examination
from jupyter_memmagic.tracing.history import Entry, History
from jupyter_memmagic.tracing.imports import ImportLedger
from jupyter_memmagic.tracing.meter import Meter
from jupyter_memmagic.tracing.open_traces import OpenTraces
from jupyter_memmagic.tracing.pace import Rise
from jupyter_memmagic.tracing.progress import Progress
from jupyter_memmagic.tracing.recorder_link import RecorderLink
from jupyter_memmagic.tracing.recording import Recording, Subject
from jupyter_memmagic.tracing.sources import Sources

if TYPE_CHECKING:
    from jupyter_memmagic.tracing.cluster_watch import ClusterWatch


class Tracer:
    def __init__(self, kernel_id: str | None = None) -> None:
        self.sources = Sources()
        self._meter = Meter()
        self._link = RecorderLink(kernel_id)
        self.kernel_id, self.journal_path = kernel_id, self._link.journal_path
        self._traces = OpenTraces(self._meter)
        self._progress = Progress(self._link, self._meter, self.sources)
        self.history = History(self._link, self._meter, self.sources)
        self._numbers = itertools.count(1)
        self.last_source = ""
        self._beat_listener: Callable[[], None] = lambda: None
        self._examinations: dict[int, Examination] = {}
        self.inventory = Inventory(vars(sys.modules["__main__"]))
        self.imports = ImportLedger()
        self._sampling_fault: str | None = None
        self._cluster: ClusterWatch | None = None
        # Started now, so that its stack is not counted in the first trace.
        self._companion = Companion(self._on_beat)

    def allow_resets(self, allowed: bool) -> None:
        self._traces.reset_peaks = allowed

    def begin(self, subject: Subject, inventory: Inventory | None = None) -> Recording:
        number, outermost = next(self._numbers), self._traces.outermost() is None
        if outermost:
            self._sampling_fault = None
        if subject.detailed:
            return self._begin_detailed(number, subject, outermost, inventory or self.inventory)
        recording = self._open(number, subject, gpus={})
        self._link.begin(number, subject, self._meter.latest.resident, outermost)
        return recording

    def statement(self, recording: Recording, line: int, source: str) -> None:
        """The next top-level statement is about to run."""
        if recording.running and recording.running.line == line:
            return
        self._link.line(recording.number, line, source, is_statement=True)
        if recording.subject.detailed:
            self._traces.begin_statement(recording, line, source, self._link.gpu_sizes())
            if len(recording.statements) == 1:
                self._companion.wake()

    def end_statements(self, recording: Recording) -> None:
        """What follows, such as the drawing of figures, belongs to the cell but to no line."""
        if recording.running:
            self._traces.end_statement(recording, self._link.gpu_sizes())
            self._examinations[recording.number].end_statements()

    def mark(self, name: str) -> None:
        self._traces.mark(name)

    def stop(self, recording: Recording) -> None:
        """Take a trace's last reading, ahead of its `end` if what follows is not its doing."""
        if recording not in self._traces:
            return
        try:
            self.end_statements(recording)
        finally:
            reading = self._traces.close(recording)
            self._set_pace()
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
        return {figure: level.size for figure, level in self._traces.read().items()}

    def resident(self) -> int | None:
        return self.sizes().get(figures.HOST)

    def limit(self) -> Limit | None:
        self._traces.read()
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
        recording = self._traces.outermost()
        return recording.subject if recording else None

    def close(self, reason: str) -> None:
        self._companion.stop()
        if self._cluster:
            self._cluster.close()
        self._link.close(reason)
        self._traces.close_all()

    def abandon(self) -> None:
        """In a forked child: drop the parent's descriptors. No lock is safe to take here."""
        self._link.abandon()
        self._meter.close()

    def _begin_detailed(
        self, number: int, subject: Subject, outermost: bool, inventory: Inventory
    ) -> Recording:
        """Whatever may wait or take memory comes before the trace's first reading."""
        examination = Examination(inventory, self.sizes, self._meter)
        if cluster := self._cluster_watch():
            cluster.begin(number, self._traces.may_reset_all(subject))
        gpus = self._link.begin(number, subject, self._meter.latest.resident, outermost)
        recording = self._open(number, subject, gpus)
        self._examinations[number] = examination
        if not subject.source:  # No statement will be announced.
            self._companion.wake()
        return recording

    def _open(self, number: int, subject: Subject, gpus: Sizes) -> Recording:
        recording = self._traces.open(number, subject, gpus)
        self._set_pace()
        return recording

    def _set_pace(self) -> None:
        running = self._traces.outermost() is not None
        self._companion.set_work(running, sampling=self._traces.any_detailed())

    def _cluster_watch(self) -> "ClusterWatch | None":
        if self._cluster is None and may_have_cluster():
            from jupyter_memmagic.tracing.cluster_watch import ClusterWatch

            self._cluster = self._cluster or ClusterWatch(self._link.note)
        return self._cluster

    def _on_beat(self, beat: Beat) -> Rise | None:
        try:
            rise = self._traces.sample_lines(self.sources, beat)
            for examination in list(self._examinations.values()):
                examination.heap.on_beat()
            if running := self._traces.outermost():
                self._progress.tell_if_due(running, self._traces.read)
            self._link.tend()
            self._beat_listener()
            if cluster := self._cluster_watch():
                cluster.on_beat(running)
            if not running:
                self.history.condense(while_=lambda: not self._traces.outermost())
        except Exception as error:
            self._sampling_fault = f"Lines inside loops and functions are missing ({error!r})."
            return None
        return rise
