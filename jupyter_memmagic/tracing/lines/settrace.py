"""Line events from `sys.settrace`, in bursts. Python 3.11.

A trace function slows all Python code, so it is on only while its share of the time lasts.
The background thread turns it on again.
"""

import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator
from itertools import compress, repeat, takewhile
from operator import and_, eq, is_
from threading import get_ident
from time import perf_counter
from types import CodeType, FrameType
from typing import Any

from jupyter_memmagic.probes.main_thread import call_soon
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.tracing.lines.follower import Follower
from jupyter_memmagic.tracing.sources import Sources, Stack

_SHARE = 0.015
_ALLOWANCE_S, _MOST_CREDIT_S = 0.012, 0.02
# What Python spends outside our callback: on a line, and on a call with the slower code around it.
_LINE_S, _CALL_S = 1e-6, 4e-6
# Turning on costs a handover of the GIL and a reading.
_RESUME_S = 0.0003
# It is not worth turning on for less.
_BURST_S = 0.002
# A quick loop is known after this many lines in a row.
_QUICK_EVENTS = 60
# For so long, the end of a quick loop is watched for at every handover of the GIL.
_WATCH_S, _WATCH_PAUSE_S = 0.1, 0.0001
# A look costs about 1 ms. Time earns few, so a loop that takes no memory is soon left alone.
_FREE_LOOKS, _LOOKS_A_S, _LOOKS_A_BYTE = 12, 2, 0.25 / MIB
# Code that uses these must not find our trace function.
_TRACING_NAMES = frozenset({"gettrace", "settrace", "set_trace", "breakpoint"})
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _TraceFunction(functools.partial[Any]):
    """Our trace function. It is false, so `if sys.gettrace():` does not take it for a debugger."""

    __bool__ = staticmethod(bool)


class _CalleeMark(_TraceFunction):
    """Marks a library's frame. While that lasts, the user's line that called it has not moved."""


class SettraceFollower(Follower):
    """Follows lines, and gives way to any other trace function, such as a debugger's."""

    def __init__(self, sources: Sources, read: Callable[[], int], wake: Callable[[], None]) -> None:
        super().__init__(sources, read)
        self.why_not = None
        self._wake, self._thread = wake, get_ident()
        self._function = _TraceFunction(self._on_event)
        self._is_on = False
        self._credit_s, self._credited_at = _ALLOWANCE_S, perf_counter()
        self._quick_events, self._looks_left = 0, float(_FREE_LOOKS)
        # While off: the lines that were running when last seen. Their frames have `_mark`.
        self._last_seen: Stack = ()
        self._mark = self._function
        self._callee_mark: _CalleeMark | None = None
        self._at_sample: Stack = ()
        self._watch_until, self._is_watching = 0.0, False
        # While off inside a call: a reference that dies as it returns, and the lines that made it.
        self._returned: weakref.ref[_TraceFunction] | None = None
        self._callers: Stack = ()
        self._awaits_return = False

    def begin_statement(self, frame: FrameType | None) -> None:
        if self.why_not or sys.gettrace() not in (None, self._function):
            self._give_way()
        elif self._balance_s() > 0:
            self._listen(frame)
            sys.settrace(self._function)
        else:
            self._go_off(frame)

    def stop(self) -> None:
        self._is_on, self._returned = False, None
        call_soon("settrace", iter(()))
        self.pause()

    def pause(self) -> None:
        if sys.gettrace() is self._function:
            sys.settrace(None)

    def _entries(self) -> list[CodeType]:
        return [self._on_event.__code__]

    def before_sample(self, frame: FrameType | None) -> None:
        self._at_sample = self._sources.stack(frame)
        self.before_phase(frame)

    def before_phase(self, frame: FrameType | None) -> None:
        if not self._is_on and not self.why_not:
            self.owner = self._unmoved(frame)
            for running in self._sources.frames(frame):
                if running.f_trace is None:  # This call began unseen.
                    self._miss(running.f_code)

    def after_phase(self) -> None:
        if not self._is_on:
            self.owner = ()

    def after_sample(self, frame: FrameType | None, earned_bytes: int) -> float | None:
        if self._is_on or self.why_not:
            return None
        if self._sources.stack(frame) != self._at_sample:
            # We lost the GIL after the reading, so the next one has some of other lines' memory.
            for running in self._sources.frames(frame)[-1:]:
                self._miss(running.f_code, range(running.f_lineno, running.f_lineno + 1))
        self._credit_s += self._earned_s(earned_bytes)
        if self._awaits_return and self._returned and not self._has_returned():
            return None
        is_early = perf_counter() < self._watch_until
        self._looks_left -= is_early
        self._is_watching = self._can_watch() and is_early and self._is_in_same_loop(frame)
        if self._is_watching:
            self._note_off(frame)
            return _WATCH_PAUSE_S
        self._watch_until = 0.0
        if self._credit_s < _BURST_S:
            self._note_off(frame)
            return None
        self._credit_s -= _RESUME_S
        self._listen(frame)
        call_soon("settrace", self._turn_on())
        return None

    def _is_in_same_loop(self, frame: FrameType | None) -> bool:
        frames = self._sources.frames(frame)
        if not frames or len(frames) != len(self._last_seen) or not self._is_marked(frames[-1]):
            return False
        loops = (loop.lines for loop in self._loops_of(frames[-1].f_code))
        return frames[-1].f_lineno in next(
            (one for one in loops if self._last_seen[-1].line in one), ()
        )

    def _balance_s(self) -> float:
        now = perf_counter()
        self._credit_s = min(_MOST_CREDIT_S, self._credit_s + (now - self._credited_at) * _SHARE)
        self._looks_left += (now - self._credited_at) * _LOOKS_A_S
        self._credited_at = now
        return self._credit_s

    def _can_watch(self) -> bool:
        return self._balance_s() > 0 and self._looks_left >= 1

    def _earned_s(self, new_bytes: int) -> float:
        self._looks_left += new_bytes * _LOOKS_A_BYTE
        return super()._earned_s(new_bytes)

    def _listen(self, frame: FrameType | None) -> None:
        self._returned, self._is_watching = None, False
        self._mark_frames(frame, self._function)
        self.owner, self._frame_id, self._quick_events = self._sources.stack(frame), 0, 0
        self._is_on = True

    def _mark_frames(self, frame: FrameType | None, function: _TraceFunction) -> None:
        for running in self._sources.frames(frame):
            is_ours = running.f_trace is None or type(running.f_trace) is _TraceFunction
            if is_ours and not self._tells_of_return(running):
                running.f_trace = function

    def _on_event(self, frame: FrameType, event: str, argument: object) -> Any:
        __tracebackhide__ = True
        if sys.gettrace() is not self._function:  # Another tool has taken over.
            self._give_way()
            return None
        if type(frame.f_trace) is _CalleeMark:
            return None
        if not self._is_on and not self._resume(frame.f_back if event == "call" else frame):
            sys.settrace(None)
            return None
        if event == "call":
            self._credit_s -= _CALL_S
            if self._credit_s < 0 and self._balance_s() < 0:
                self._leave_line(perf_counter())
                self._go_off(frame.f_back)
            elif self._sources.is_users(frame.f_code.co_filename):
                if _TRACING_NAMES.isdisjoint(frame.f_code.co_names):
                    return self._function
                self._give_way()
        elif event != "exception":
            self._on_line(frame, event)
        return None

    def _resume(self, frame: FrameType | None) -> bool:
        """Listen again, if the call that was too quick to follow has just returned."""
        if not self._has_returned():
            return False
        self.owner, self._returned = self._callers, None
        self._credit_s += self._leave_line(perf_counter()) - _RESUME_S
        if self._balance_s() < 0:
            self._note_off(frame)
            return False
        callers = self._callers
        self._listen(frame)
        self.owner = callers
        return True

    def _on_line(self, frame: FrameType, event: str) -> None:
        now = perf_counter()
        self._quick_events = self._quick_events + 1 if now - self._left_at < 10e-6 else 0
        self._credit_s += self._leave_line(now)
        if event == "line":
            self._enter_line(frame, frame.f_lineno)
        else:
            self.owner, self._frame_id = self._sources.stack(frame.f_back), 0
        self._credit_s -= self._event_cost_s() + _LINE_S
        if self._quick_events > _QUICK_EVENTS or (self._credit_s < 0 and self._balance_s() < 0):
            self._go_off(frame if event == "line" else frame.f_back)

    def _go_off(self, frame: FrameType | None) -> None:
        self.pause()
        self._returned = None
        self._note_off(frame)
        self._is_on = self._is_watching = False
        frames = self._sources.frames(frame)
        if len(frames) > 1 and not frames[-1].f_code.co_flags & _RESUMABLE:
            # A frame lets go of its trace function as it returns, which tells us so for free.
            frames[-1].f_trace = own = _TraceFunction(self._on_event)
            self._returned = weakref.ref(own, functools.partial(next, self._turn_on()))
            self._callers = self._last_seen[:-1]
        is_quick = self._quick_events > _QUICK_EVENTS
        # A comprehension is all on its caller's line, so there is nothing to see until it ends.
        self._awaits_return = (
            is_quick and len(frames) > 1 and frames[-1].f_code.co_name in _COMPREHENSIONS
        )
        if is_quick and not self._awaits_return and self._can_watch():
            self._watch_until = perf_counter() + _WATCH_S
            self._wake()

    def _turn_on(self) -> Iterator[None]:
        """Return an iterator, all C, that sets our trace function unless another is set."""
        is_free = map(is_, iter(sys.gettrace, False), repeat(None))
        # A frame can be let go of by any thread.
        is_here = map(eq, iter(get_ident, None), repeat(self._thread))
        return map(sys.settrace, compress([self._function], map(and_, is_free, is_here)))

    def _has_returned(self) -> bool:
        return self._returned is not None and self._returned() is None

    def _note_off(self, frame: FrameType | None) -> None:
        self._mark = _TraceFunction(self._on_event)
        self._mark_frames(frame, self._mark)
        self._last_seen, self.owner = self._sources.stack(frame), ()
        callee, self._callee_mark = self._sources.callee(frame), _CalleeMark(self._on_event)
        # A generator's frame outlasts the line that resumed it.
        is_free = callee and (callee.f_trace is None or type(callee.f_trace) is _CalleeMark)
        if callee and is_free and not callee.f_code.co_flags & _RESUMABLE:
            callee.f_trace = self._callee_mark

    def _is_marked(self, frame: FrameType) -> bool:
        """Return whether it is the very call that was last seen."""
        return frame.f_trace is self._mark or self._tells_of_return(frame)

    def _tells_of_return(self, frame: FrameType) -> bool:
        returned = self._returned
        return returned is not None and frame.f_trace is not None and frame.f_trace is returned()

    def _unmoved(self, frame: FrameType | None) -> Stack:
        """Return the lines that have been running all the time since they were last seen."""
        callee = self._sources.callee(frame)
        if callee and callee.f_trace is not None and callee.f_trace is self._callee_mark:
            return self._last_seen
        sure = self._callers if self._returned else ()
        pairs = zip(self._sources.frames(frame), self._last_seen, strict=False)
        same = list(takewhile(lambda pair: self._is_marked(pair[0]), pairs))
        while len(same) > 1 and same[-1][0].f_code.co_flags & _RESUMABLE:
            if not self._loops_around(same[-2][0]):
                break
            same.pop()
        if len(same) <= len(sure):
            return sure
        (running, then), callers = same[-1], self._last_seen[: len(same) - 1]
        code, line, loops = running.f_code, running.f_lineno, self._loops_around(running)
        left = next((loop.lines for loop in self._loops_of(code) if then.line in loop.lines), None)
        if left and line == left.stop and self._is_watching:
            self._miss(code, range(line, line + 1))
            return (*callers, then._replace(line=line))
        if loops and then.line in loops[-1]:
            self._miss(code, loops[-1][1:] or loops[-1])
            return (*callers, then._replace(line=loops[-1].start))
        if loops or line != then.line:
            self._miss(code, range(min(line, then.line), max(line, then.line) + 1))
            return callers
        return (*callers, then)

    def _loops_around(self, frame: FrameType) -> list[range]:
        return [loop.lines for loop in self._loops_of(frame.f_code) if frame.f_lineno in loop.lines]
