"""Makes Ctrl-C or SIGTERM stop the running cell, so that the command can still report."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Iterator

from jupyter_memmagic.cli.run.kernel import Kernel
from jupyter_memmagic.cli.run.outcome import tell

# CI services kill a job about ten seconds after they ask it to stop.
_PATIENCE_S = 5.0
_POLL_S = 0.05


class Interruption:
    """Counts the signals that have arrived."""

    def __init__(self) -> None:
        self.count = 0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        earlier = {n: signal.signal(n, self._on_signal) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    async def pass_on(self, kernel: Kernel) -> None:
        """Wait for a signal, then interrupt the kernel.

        Native code ignores an interrupt, so a second signal or a few seconds kill the kernel.
        """
        while not self.count:
            await asyncio.sleep(_POLL_S)
        tell("Stopping. Press Ctrl-C again to end the kernel at once.")
        await kernel.interrupt()
        deadline = time.monotonic() + _PATIENCE_S
        while self.count < 2 and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)
        await kernel.kill()

    def _on_signal(self, *details: object) -> None:
        self.count += 1
