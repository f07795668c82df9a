"""Has Linux refuse this process an allocation that there is no room for.

`RLIMIT_DATA` counts what was asked for, while RAM runs out by what was written to. So the limit
moves: it is what is written, plus the room, plus what was asked for and has lain unused.
"""

import mmap
import os
import sys
import threading
from time import monotonic
from typing import NamedTuple

from jupyter_memmagic.probes.limits import as_guards_limit, is_guards_limit
from jupyter_memmagic.probes.procfs import read_file, size_field
from jupyter_memmagic.records.units import GIB, MIB

if sys.platform == "linux":
    import resource

# Until then a new allocation is taken to be one that is about to be filled.
_UNUSED_AFTER_S = 0.1
# OpenBLAS takes 32 MiB and a stack for each core, and NumPy and SciPy each have a copy.
_START_UP_BYTES_A_CORE = 80 * MIB
_GPU_START_UP_BYTES = GIB
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


class DataSize(NamedTuple):
    """The private memory that this process has asked for, and how much of that is written to."""

    asked: int
    written: int


def read_data() -> DataSize:
    status = read_file("/proc/self/status")
    asked, in_ram, swapped = (
        size_field(status, name) or 0 for name in (b"\nVmData:", b"\nRssAnon:", b"\nVmSwap:")
    )
    return DataSize(asked, in_ram + swapped)


def start_up_bytes() -> int:
    """Return what libraries may ask for as they start. Most end the process if it is refused."""
    has_gpu = any(map(os.path.exists, _GPU_DRIVERS))
    return len(os.sched_getaffinity(0)) * _START_UP_BYTES_A_CORE + has_gpu * _GPU_START_UP_BYTES


def why_not_here() -> str | None:
    """Return why no allocation can be refused on this system. Sandboxes may ignore the limit."""
    if sys.platform != "linux":
        return "it needs Linux"
    if b"\nRssAnon:" not in read_file("/proc/self/status"):
        return "this system does not report how much memory is really in use"
    limit, room = DataLimit(), start_up_bytes()
    limit.hold(room)
    try:
        mmap.mmap(-1, 2 * room, mmap.MAP_PRIVATE).close()
    except OSError:
        return None
    finally:
        limit.release()
    return "this system does not enforce memory limits for a process"


class DataLimit:
    """The process's `RLIMIT_DATA`, in force between `hold` and `release`. Any thread may call.

    While any thread has lifted it, it binds none.

    A lower limit of the user's own stays as it is, and a higher one comes back.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._users = resource.RLIM_INFINITY
        # The most that may be written to.
        self._top: int | None = None
        self._unused = 0
        # The least that has been unused since a moment.
        self._least = (0.0, 0)
        # Until when each thread has lifted it.
        self._lifted: dict[int, float] = {}

    def hold(self, room: int) -> None:
        """Allow this much more, whatever has been asked for so far."""
        with self._lock:
            self._lifted.pop(threading.get_ident(), None)  # An interrupt can skip `lower`.
            data = read_data()
            self._top = data.written + room
            self._start_from(data)

    def follow(self, top: int | None) -> None:
        """Move the limit with the present use. `top` is the most that may now be written to."""
        with self._lock:
            if self._top is not None:
                data, now = read_data(), monotonic()
                unused, (since, least) = data.asked - data.written, self._least
                self._unused, self._least = min(self._unused, unused), (since, min(least, unused))
                if now - since >= _UNUSED_AFTER_S:
                    self._unused, self._least = min(least, unused), (now, unused)
                self._top = self._top if top is None else top
                self._apply()

    def release(self) -> None:
        with self._lock:
            self._top = None
            self._apply()

    def release_in_child(self) -> None:
        """Release it after a fork, with a new lock: a lost thread may hold the old one."""
        self._lock = threading.RLock()
        self.release()

    def lift(self, at_most_s: float) -> bool:
        """Suspend the limit. Return whether to call `lower`: not inside an earlier lift."""
        with self._lock:
            if threading.get_ident() in self._lifted:
                return False
            self._lifted[threading.get_ident()] = monotonic() + at_most_s
            self._apply()
            return True

    def lower(self) -> None:
        """Put the limit back, above whatever was asked for meanwhile."""
        with self._lock:
            self._lifted.pop(threading.get_ident(), None)
            if self._top is not None:
                self._start_from(read_data())

    def _start_from(self, data: DataSize) -> None:
        self._unused = data.asked - data.written
        self._least = (monotonic(), self._unused)
        self._apply()

    def _apply(self) -> None:
        present, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if not is_guards_limit(present):
            self._users = present
        wanted = self._users
        if self._top is not None and monotonic() > max(self._lifted.values(), default=0.0):
            ours = as_guards_limit(self._top + self._unused)
            wanted = ours if wanted == resource.RLIM_INFINITY else min(wanted, ours)
        if wanted != present:
            resource.setrlimit(resource.RLIMIT_DATA, (wanted, hard))
