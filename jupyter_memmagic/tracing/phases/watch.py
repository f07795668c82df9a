"""Knows which phase the main thread is in, and has a reading taken as that changes."""

import sys
import threading
from collections import Counter
from collections.abc import Callable
from functools import partial
from threading import get_ident
from time import thread_time
from types import CodeType
from typing import Any, NamedTuple

from jupyter_memmagic.probes.frameworks.base import imported
from jupyter_memmagic.records.phase import PhaseName
from jupyter_memmagic.tracing.intercept import Entry, Intercept, find_function
from jupyter_memmagic.tracing.lines.follower import EARNED_S_A_BYTE
from jupyter_memmagic.tracing.phases.libraries import MARKERS
from jupyter_memmagic.tracing.phases.marker import Marker

# Each phase has a budget of its own, so that quick steps leave a rare evaluation measured.
_SHARE, _ALLOWANCE_S = 0.001, 0.003
_MAX_SWITCHES = 32

Switch = tuple[float, PhaseName | None]
# Given a module, the function that calls it and whether it is outermost, returns one to call.
LayerCaller = Callable[[Any, Callable[..., Any], bool], Callable[..., Any]]


class Passage(NamedTuple):
    """What ran between two readings. It `is_sure` if only `phase` can have moved memory."""

    phase: PhaseName | None = None
    is_sure: bool = True
    switches: tuple[Switch, ...] = ()


class _State(NamedTuple):
    phase: PhaseName | None = None
    yields: bool = True
    outer: "_State | None" = None
    is_measured: bool = True


_NO_PHASE = _State()


class PhaseWatch:
    """`read` takes a reading, and returns by how many bytes memory has passed its peak."""

    def __init__(self, read: Callable[[], int], clock: Callable[[], float]) -> None:
        # Both only ever grow. A trace takes the difference.
        self.calls: Counter[PhaseName] = Counter()
        self.unmeasured: Counter[PhaseName] = Counter()
        self.layer_caller: LayerCaller | None = None
        self._read, self._clock = read, clock
        self._intercepts: dict[str, list[Intercept]] = {}
        self._installed: list[Intercept] = []
        self._awaited = list(MARKERS)
        self._thread: int | None = None
        self._state, self._is_sure, self._in_layer = _NO_PHASE, True, False
        self._switches: list[Switch] = []
        # When each phase's budget was, or will be, just used up.
        self._spent_until: dict[PhaseName, float] = {}

    def entries(self) -> list[CodeType]:
        """Return the code that a relay calls."""
        called = (self._enter, self._leave, Intercept.hide)
        return [function.__code__ for function in called]

    def start(self) -> None:
        """Watch the libraries that are imported. Call it again to find new ones."""
        self._thread = threading.main_thread().ident
        for module in [name for name in self._awaited if name in sys.modules and imported(name)]:
            self._awaited.remove(module)
            if module not in self._intercepts:
                self._intercepts[module] = self._make_intercepts(module)
            for intercept in self._intercepts[module]:
                self._installed.append(intercept)
                intercept.install()

    def stop(self) -> None:
        self._thread, self._awaited = None, list(MARKERS)
        self._state, self._is_sure, self._in_layer = _NO_PHASE, True, False
        self._switches, self._spent_until = [], {}
        while self._installed:
            self._installed.pop().remove()

    def passage(self) -> Passage:
        """A reading is being taken. Return what ran since the one before."""
        is_sure, self._is_sure = self._is_sure, True
        switches, self._switches = self._switches, []
        return Passage(self._state.phase, is_sure, tuple(switches))

    def _make_intercepts(self, module: str) -> list[Intercept]:
        markers = {find_function(module, marker.function): marker for marker in MARKERS[module]}
        return [
            Intercept(function, partial(self._enter, marker), self._leave)
            for function, marker in markers.items()
            if function
        ]

    def _enter(self, marker: Marker, intercept: Intercept, arguments: tuple[Any, ...]) -> Entry:
        __tracebackhide__ = True
        callee: Callable[..., Any] = intercept.original
        if get_ident() != self._thread:
            return callee, None
        outer, was_in_layer, paused = self._state, self._in_layer, None
        if marker.is_layer and self.layer_caller:
            callee, self._in_layer = self.layer_caller(arguments[0], callee, not was_in_layer), True
        elif marker.is_layer:
            paused = intercept  # The layers inside this one then run as they do untraced.
            paused.pause()
        counted = self._begin(marker, arguments) if outer.yields else None
        return callee, (outer, counted, paused, was_in_layer) if marker.extent == "call" else None

    def _begin(self, marker: Marker, arguments: tuple[Any, ...]) -> PhaseName | None:
        """Return the phase, if this counts as one of its calls."""
        __tracebackhide__ = True
        outer = self._state
        phase = marker.phase(arguments) if callable(marker.phase) else marker.phase
        if phase is None:
            return None
        if marker.extent == "ends":
            if phase == outer.phase and outer.outer:
                self._switch(outer.outer, phase, outer.is_measured)
        elif phase != outer.phase:
            is_measured = self._clock() > self._spent_until.get(phase, 0.0)
            self._switch(_State(phase, marker.yields, outer, is_measured), phase, is_measured)
            self.unmeasured[phase] += not is_measured
            if marker.counts(arguments) if callable(marker.counts) else marker.counts:
                self.calls[phase] += 1
                return phase
        elif marker.extent == "call":
            self._state = outer._replace(yields=marker.yields)
        return None

    def _leave(self, token: tuple[_State, PhaseName | None, Intercept | None, bool]) -> None:
        __tracebackhide__ = True
        if self._thread is None:
            return
        (outer, counted, paused, self._in_layer), inner = token, self._state
        if paused:
            paused.resume()
        if counted and sys.exc_info()[0] is StopIteration:  # A loader's end is no batch.
            self.calls[counted] -= 1
        if inner.phase and inner.phase != outer.phase:
            self._switch(outer, inner.phase, inner.is_measured)
        else:
            self._state = outer

    def _switch(self, state: _State, payer: PhaseName, is_measured: bool) -> None:
        __tracebackhide__ = True
        now = self._clock()
        if is_measured:
            started_s = thread_time()
            cost_s = -self._read() * EARNED_S_A_BYTE + thread_time() - started_s
            rested = now - _ALLOWANCE_S / _SHARE
            self._spent_until[payer] = max(self._spent_until.get(payer, rested), rested)
            self._spent_until[payer] += cost_s / _SHARE
            now = self._clock()
        self._state, self._is_sure = state, is_measured
        if len(self._switches) < _MAX_SWITCHES:
            self._switches.append((now, state.phase))
