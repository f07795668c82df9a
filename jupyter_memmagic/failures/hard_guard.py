"""`%memguard --hard`: makes an allocation that is too large raise an error."""

import contextlib
import sys

from jupyter_memmagic.failures.data_limit import read_data, start_up_bytes, why_not_here
from jupyter_memmagic.failures.exemptions import exemptions
from jupyter_memmagic.probes.frameworks.base import imported
from jupyter_memmagic.probes.frameworks.tensorflow import started_context
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.units import MIB, format_size
from jupyter_memmagic.safety import faults

_STILL_BYTES = 8 * MIB
# Their errors are about a server's memory.
_SERVERS = ("ray", "ollama")


def why_unavailable() -> str | None:
    """Return why the hard guard cannot work in this kernel, or None if it can."""
    return _fragile_library() or why_not_here()


def _fragile_library() -> str | None:
    """Return a sentence on a loaded library that crashes when it is refused memory, if any.

    Other libraries import TensorFlow and never use it, so it counts only once it runs.
    """
    if "polars" in sys.modules:
        return "Polars is imported, and it crashes the kernel when it cannot get memory"
    if started_context():
        return "TensorFlow is running, and it may crash the kernel when it cannot get memory"
    return None


class HardGuard:
    """Refuses memory from `begin_statement` until `end`. `room` is what the guard has left."""

    def __init__(self) -> None:
        self._exemptions = exemptions()
        self._limit, self._start_up = self._exemptions.limit, start_up_bytes()
        self._allowed: int | None = None
        self._arrow_is_ready = False
        self._is_off = False
        self._exemptions.install(self._turn_off_if_unsafe)

    def allows(self, room: int) -> int:
        return max(room, self._start_up)

    def begin_statement(self, room: int) -> None:
        self._turn_off_if_unsafe()
        if self._is_off:
            return
        self._allowed = self.allows(room)
        self._limit.hold(self._allowed)
        if not self._arrow_is_ready and (arrow := imported("pyarrow")):
            # Arrow's first buffer sets 1 GiB aside if it can, which would pass for memory in use.
            self._arrow_is_ready = True
            with contextlib.suppress(MemoryError):
                arrow.allocate_buffer(1)
            self._limit.hold(self._allowed)

    def written(self) -> int:
        return read_data().written

    def follow(self, room: int, written_before: int, is_stopping: bool) -> None:
        """Move the limit to leave `room`, unless memory has changed since `room` was read.

        `written_before` is from just before that reading; a native call may have run since. A cell
        that `is_stopping` no longer needs extra room for libraries to start in.
        """
        self._turn_off_if_unsafe()
        written = self.written()
        top = written + (room if is_stopping else self.allows(room))
        self._limit.follow(top if abs(written - written_before) < _STILL_BYTES else None)

    def end(self) -> None:
        self._limit.release()

    def close(self) -> None:
        self._exemptions.remove()

    def finding(self, error: BaseException, size: int | None) -> Finding | None:
        """Return the guard's part in the error that ended a cell, if it is for lack of RAM.

        `size` is the guard's threshold, where the user gave it as a size.
        """
        from jupyter_memmagic.diagnosis.oom import forms
        from jupyter_memmagic.failures.errors import read_error

        message = read_error(error, None) if self._allowed is not None else None
        if not message or message.device == forms.GPU or message.kind or not message.certain:
            return None
        if message.is_from_worker or message.library in _SERVERS:
            return None  # The limit is this process's alone.
        advice = (
            "Ask for less memory. If your code fills only a small part of what it asks for, as "
            "with a mostly empty `np.zeros`, you can run `%memguard` without `--hard` and try "
            "again. The kernel may then die."
        )
        if size is not None:
            advice = (
                f"You set the guard at {format_size(size)}. To allow more, give it a larger size, "
                "or use `%memguard --hard 90%`."
            )
        return Finding(
            "memguard",
            "%memguard --hard refused the request, to keep the kernel alive. This statement could "
            f"use {format_size(self._allowed or 0)}. Your variables are safe.",
            advice,
            self._allowed,
        )

    def _turn_off_if_unsafe(self) -> None:
        if not self._is_off and (reason := _fragile_library()):
            self._allowed, self._is_off = None, True
            faults.note(
                f"%memguard --hard is off from now on: {reason}. The normal guard is still on."
            )
        if self._is_off:
            self._limit.release()
