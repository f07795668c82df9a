"""Says what a long estimate is doing, where the line can be removed afterwards."""

import sys
import time
from collections.abc import Callable
from contextvars import ContextVar

_QUIET_S = 1.0

# `%memfit` sets it, to show the line in the output that the answer then replaces.
listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


class Progress:
    """Call it with the work in hand. It tells the `listener`, or else a terminal."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._width = 0

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        if self._width:
            self._write("", end="\r")

    def __call__(self, doing: str) -> None:
        # A notebook, a file and a pipe keep what was printed, as a blank line at the least.
        say = listener.get() or (self._write if sys.stdout and sys.stdout.isatty() else None)
        if say and time.monotonic() - self._started > _QUIET_S:
            say(f"memfit: {doing}…")

    def _write(self, line: str, end: str = "") -> None:
        self._width = max(self._width, len(line))
        print("\r" + line.ljust(self._width), end=end, flush=True)
