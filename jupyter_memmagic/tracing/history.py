"""Closed traces. A quiet cell does not wait for its `Trace`; that is put together later."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from jupyter_memmagic.diagnosis.diagnostician import Diagnostician
from jupyter_memmagic.diagnosis.workers import find_deaths
from jupyter_memmagic.probes.shm import read_shm
from jupyter_memmagic.recorder.channel import Message
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.trace import Limit, Trace
from jupyter_memmagic.tracing.assembly import Ending, Surroundings, assemble
from jupyter_memmagic.tracing.meter import Meter
from jupyter_memmagic.tracing.recorder_link import RecorderLink
from jupyter_memmagic.tracing.recording import Recording
from jupyter_memmagic.tracing.sources import Sources

HISTORY_SIZE = 1000


class Entry:
    __slots__ = ("content", "is_quiet", "summary")

    def __init__(self, recording: Recording, ending: Ending) -> None:
        self.content: tuple[Recording, Ending] | Trace = (recording, ending)
        self.summary: Message | None = None
        self.is_quiet = ending.examination is None

    def receive(self, summary: Message) -> None:
        if not isinstance(self.content, Trace):
            self.summary = summary


class History:
    def __init__(self, link: RecorderLink, meter: Meter, sources: Sources) -> None:
        self._link, self._meter, self._sources = link, meter, sources
        self._entries: deque[Entry] = deque(maxlen=HISTORY_SIZE)
        self._lock = threading.RLock()
        self._has_drafts = False
        self._diagnostician = Diagnostician()

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._has_drafts = True

    def keep(self, count: int) -> None:
        self._entries = deque(self._entries, maxlen=count)

    def traces(self) -> list[Trace]:
        return [self.resolve(entry) for entry in list(self._entries)]

    def last(self) -> Trace | None:
        return self.resolve(self._entries[-1]) if self._entries else None

    def resolve(self, entry: Entry) -> Trace:
        if entry.summary is None and not isinstance(entry.content, Trace):
            self._link.settle()
        with self._lock:
            if not isinstance(entry.content, Trace):
                entry.content = self._assemble(*entry.content, entry.summary)
                entry.summary = None
            return entry.content

    def condense(self, while_: Callable[[], bool]) -> None:
        """Use idle time to turn drafts into traces, which are far smaller."""
        if self._has_drafts:
            self._has_drafts = False
            for entry in list(self._entries):
                # A detailed trace looks at the user's objects, which only their thread may do.
                if entry.summary and entry.is_quiet and while_():
                    self.resolve(entry)
                self._has_drafts |= not isinstance(entry.content, Trace)

    def _assemble(self, recording: Recording, ending: Ending, summary: Message | None) -> Trace:
        if summary and summary["limit"]:
            limit: Limit | None = Limit(**summary["limit"])
        else:  # Ours knows of changes to the kernel's environment.
            limit = self._meter.limit(summary["after"].get(figures.CHILDREN, 0) if summary else 0)
        if summary and recording.subject.detailed:
            ending.faults.extend(self._link.new_journal_fault(summary))
        shm = read_shm()
        surroundings = Surroundings(limit, shm.total if shm else None, self._link.fault)
        case = assemble(recording, ending, summary, surroundings, self._sources)
        trace = self._diagnostician.judge(case) if ending.examination else case.trace
        deaths = find_deaths(ending.cluster.workers) if ending.cluster else []
        return replace(trace, findings=deaths + trace.findings) if deaths else trace
