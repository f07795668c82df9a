"""Sends snapshots of this kernel's journal to its widgets."""

import threading
import time
from collections.abc import Callable

from jupyter_memmagic.live.feed import PROTOCOL, Follower, Update
from jupyter_memmagic.live.survey import swap_total
from jupyter_memmagic.recorder.reader import JournalError
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.tracing import current

_INTERVAL_S = 0.4
_SHARE_OF_A_CORE = 0.01
_IDLE_CHANGE_BYTES = 8 * MIB

Listener = Callable[[Update], None]


class Pusher:
    """One thread for all widgets. It ends with the last of them.

    Any message counts as activity and so defeats idle culling: an idle kernel sends none,
    unless its own memory moves.
    """

    def __init__(self) -> None:
        self._listeners: list[Listener] = []
        self._lock = threading.RLock()
        self._stop = threading.Event()
        self._follower: Follower | None = None
        self._sent: tuple[object, int] = (None, 0)
        self._swap_total = swap_total()

    def add(self, listener: Listener) -> None:
        with self._lock:
            self._listeners.append(listener)
            if len(self._listeners) == 1:
                self._stop = threading.Event()
                threading.Thread(
                    target=self._run, args=(self._stop,), name="memmagic-widgets", daemon=True
                ).start()

    def remove(self, listener: Listener) -> None:
        with self._lock:
            if listener in self._listeners:
                self._listeners.remove(listener)
            if not self._listeners:
                self._stop.set()

    def snapshot(self) -> Update:
        with self._lock:
            return self._wrap(self._catch_up())

    def _run(self, stop: threading.Event) -> None:
        cost_s = 0.0
        while not stop.wait(max(_INTERVAL_S, min(2.0, cost_s / _SHARE_OF_A_CORE))):
            started = time.thread_time()
            with self._lock:
                fault = self._catch_up()
                snapshot = self._wrap(fault) if self._is_news(fault) else None
            for listener in list(self._listeners) if snapshot else ():
                listener(snapshot or {})
            cost_s = time.thread_time() - started

    def _catch_up(self) -> str | None:
        tracer = current.get()
        if tracer is None:
            return "Nothing is being recorded. Run %load_ext jupyter_memmagic."
        if self._follower is None or self._follower.path != tracer.journal_path:
            self._follower = Follower(tracer.journal_path)
        try:
            self._follower.catch_up()
        except JournalError as error:
            return f"The journal in {tracer.journal_path.parent} cannot be shown: {error}."
        return None

    def _is_news(self, fault: str | None) -> bool:
        state: object = fault
        size, running = 0, False
        if self._follower and self._follower.digest.recent and not fault:
            digest = self._follower.digest
            newest: dict[str, Update] = next(reversed(digest.cells.values()), {"end": {}})
            running = "end" not in newest
            sizes = digest.recent[-1]["bytes"]
            size = sum(s for f, s in sizes.items() if f in (figures.HOST, figures.CHILDREN))
            state = (newest.get("end"), digest.states.get("variables"))
        news = running or state != self._sent[0] or abs(size - self._sent[1]) > _IDLE_CHANGE_BYTES
        if news:
            self._sent = (state, size)
        return news

    def _wrap(self, fault: str | None) -> Update:
        return {
            "protocol": PROTOCOL,
            "now": time.time(),
            "swap_total_bytes": self._swap_total,
            "journal": None if fault or not self._follower else self._follower.snapshot(),
            "journal_fault": fault,
        }
