"""The finished traces."""

from collections import deque

from jupyter_memmagic.records.trace import Trace

HISTORY_SIZE = 1000


class History:
    def __init__(self) -> None:
        self._traces: deque[Trace] = deque(maxlen=HISTORY_SIZE)

    def add(self, trace: Trace) -> None:
        self._traces.append(trace)

    def keep(self, count: int) -> None:
        self._traces = deque(self._traces, maxlen=count)

    def traces(self) -> list[Trace]:
        return list(self._traces)
