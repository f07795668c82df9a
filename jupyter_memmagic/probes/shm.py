"""How full /dev/shm is. DataLoader and joblib workers pass their batches through it."""

import os
import sys
from typing import NamedTuple


class SharedMemory(NamedTuple):
    used: int
    total: int


def read_shm() -> SharedMemory | None:
    if sys.platform != "linux":
        return None
    try:
        stats = os.statvfs("/dev/shm")
    except OSError:
        return None
    if not stats.f_blocks:  # A tmpfs without a size limit keeps no count.
        return None
    return SharedMemory(
        (stats.f_blocks - stats.f_bfree) * stats.f_frsize, stats.f_blocks * stats.f_frsize
    )
