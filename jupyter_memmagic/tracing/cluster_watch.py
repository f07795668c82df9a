"""When to ask the notebook's cluster for its memory, and how long to wait."""

import concurrent.futures
import time
from collections import deque
from collections.abc import Callable

from jupyter_memmagic.probes.clusters import find_cluster
from jupyter_memmagic.probes.clusters.base import PATIENCE_S, Cluster, Question, WorkerReading
from jupyter_memmagic.records.cluster import ClusterOutcome
from jupyter_memmagic.tracing.cluster_state import SILENT, live_state
from jupyter_memmagic.tracing.recording import Recording
from jupyter_memmagic.tracing.workers import join_readings

# The scheduler waits for slow workers, and must then have time to say so.
_RELAY_S = 0.1
# A quiet cell this long does not notice one question.
_WORTH_ASKING_S = 0.2
_POLL_INTERVAL_S = 0.95
_DEATHS_SHOWN_FOR_S = 600.0

Answer = concurrent.futures.Future[list[WorkerReading]]


class _Unanswered(Exception):
    """The message is the reason, for the user."""


class ClusterWatch:
    """`note` takes the cluster's state for the journal."""

    def __init__(self, note: Callable[..., None]) -> None:
        self._note = note
        self._cluster: Cluster | None = None
        self._first_readings: dict[int, list[WorkerReading]] = {}
        self._overdue: Answer | None = None
        self._poll: tuple[float, Answer | None] = (0.0, None)
        self._noted: dict[str, object] | None = None
        self._cell_starts: deque[tuple[float, int | None]] = deque(maxlen=200)

    def begin(self, number: int, reset_peaks: bool) -> None:
        try:
            if cluster := self._find():
                self._first_readings[number] = self._read(cluster, Question(True, 0, reset_peaks))
        except _Unanswered:
            return

    def end(self, recording: Recording) -> ClusterOutcome | None:
        span, before = recording.span, self._first_readings.pop(recording.number, None)
        self._cell_starts.append((span.started_at, recording.subject.execution_count))
        cluster = self._find()
        if cluster is None:
            return None
        if not recording.subject.detailed and span.ended_at - span.started_at < _WORTH_ASKING_S:
            return ClusterOutcome([], "a quick cell that is not traced does not wait for them")
        try:
            after = self._read(cluster, Question(True, time.monotonic() - span.started_at))
        except _Unanswered as reason:
            silent = [WorkerReading(w.address, w.name, "unknown", w.limit) for w in before or ()]
            return ClusterOutcome(join_readings(before, silent, 0), str(reason))
        workers = join_readings(before, after, time.monotonic() - span.started_at)
        if any(worker.host.after_bytes is None for worker in workers):
            return ClusterOutcome(workers, "some did not answer in half a second")
        if any(worker.host.before_bytes is None for worker in workers):
            return ClusterOutcome(workers, "some have no reading from the start")
        return ClusterOutcome(workers)

    def on_beat(self, running: Recording | None) -> None:
        """Keeps the live view fed from heartbeats. Never waits."""
        asked_at, answer = self._poll
        cluster, waited_s = self._find(), time.monotonic() - asked_at
        if cluster is None:
            self._poll = (0.0, None)
            self._tell(None)
        elif answer is None:
            if waited_s > _POLL_INTERVAL_S:
                self._poll = (time.monotonic(), cluster.ask(Question(False, _DEATHS_SHOWN_FOR_S)))
        elif answer.done():
            failed = answer.cancelled() or answer.exception()
            self._tell(SILENT if failed else self._state(answer.result(), asked_at, running))
            self._poll = (asked_at, None)
            self.on_beat(running)
        elif waited_s > 3 * _POLL_INTERVAL_S:
            self._tell(SILENT)

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()

    def _find(self) -> Cluster | None:
        known = self._cluster
        self._cluster = cluster = find_cluster(known)
        if known and known is not cluster:
            self._overdue, self._poll = None, (0.0, None)
            known.close()
        return cluster

    def _read(self, cluster: Cluster, question: Question) -> list[WorkerReading]:
        if not cluster.can_wait():
            raise _Unanswered("an asynchronous client cannot answer while the kernel waits")
        # A scheduler that has let us wait once delays no further cell until it answers.
        if self._overdue is None or self._overdue.done():
            answer = self._overdue = cluster.ask(question)
            try:
                return answer.result(PATIENCE_S + _RELAY_S)
            except concurrent.futures.TimeoutError:
                pass
            except Exception as error:
                raise _Unanswered(f"the scheduler failed with {type(error).__name__}") from None
        raise _Unanswered("the scheduler did not answer in half a second")

    def _tell(self, state: dict[str, object] | None) -> None:
        if state != self._noted:
            self._noted = state
            self._note("cluster", cluster=state)

    def _state(
        self, readings: list[WorkerReading], asked_at: float, running: Recording | None
    ) -> dict[str, object]:
        starts = list(self._cell_starts)
        starts += [(running.span.started_at, running.subject.execution_count)] if running else []
        cells = {
            r.address: max(
                (start for start in starts if start[0] <= asked_at - r.gone_for_s),
                key=lambda start: start[0],
                default=(0, None),
            )[1]
            for r in readings
            if r.gone_for_s is not None
        }
        return live_state(join_readings(None, readings, 0), cells)
