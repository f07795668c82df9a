"""The host's allocations, from memray."""

import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jupyter_memmagic.records.holder import CPU
from jupyter_memmagic.tracing.deep.allocation import Allocation, Unavailable
from jupyter_memmagic.tracing.sources import Place, Stack


class HostHistory:
    """Records from when it is made. Its one file is in the system's temporary folder."""

    def __init__(self) -> None:
        if sys.platform == "win32":
            raise Unavailable("they need memray, which does not run on Windows")
        if importlib.util.find_spec("memray") is None:
            raise Unavailable("they need memray. Run `%pip install memray`, then this cell again")
        if sys.getprofile() is not None:
            raise Unavailable("a profiler is running, and memray would turn it off")
        import memray

        self._memray = memray
        self._folder = tempfile.TemporaryDirectory(prefix="memmagic-")
        self._path = os.path.join(self._folder.name, "allocations")
        self._tracker: Any = memray.Tracker(
            destination=memray.FileDestination(self._path, compress_on_exit=False),
            file_format=memray.FileFormat.AGGREGATED_ALLOCATIONS,
            memory_interval_ms=1000,
        )
        try:
            # From the stacks of the thread that starts it, memray cuts as many frames as that
            # thread has then. Ours are more than those above the user's code.
            with ThreadPoolExecutor(1) as elsewhere:
                elsewhere.submit(self._tracker.__enter__).result()
        except RuntimeError as error:
            self._folder.cleanup()
            raise Unavailable("memray is recording already") from error

    def stop(self) -> None:
        tracker, self._tracker = self._tracker, None
        if tracker:
            tracker.__exit__(None, None, None)

    def allocations(self) -> Iterator[Allocation]:
        with self._folder, self._memray.FileReader(self._path) as reader:
            for record in reader.get_high_watermark_allocation_records():
                yield Allocation(CPU, _stack(record), peak_bytes=record.size)
            for record in reader.get_leaked_allocation_records():
                yield Allocation(CPU, _stack(record), kept_bytes=record.size)


def _stack(record: Any) -> Stack:
    return tuple(Place(file, line, name) for name, file, line in reversed(record.stack_trace()))
