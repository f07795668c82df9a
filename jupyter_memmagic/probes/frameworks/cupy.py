"""CuPy's default pool. It keeps no peak, and answers only for this thread's current device."""

from typing import Any

from jupyter_memmagic.probes.frameworks.base import (
    AllocatorReading,
    Framework,
    FrameworkDevice,
    imported,
)


class CuPy(Framework):
    name = "cupy"

    def __init__(self) -> None:
        # The CUDA contexts in which the user's code was seen. A context belongs to one device.
        self._contexts: set[int] = set()

    def read(self) -> list[AllocatorReading]:
        cupy = imported("cupy")
        # The pool calls the CUDA runtime, which would start it.
        if not (context := cupy and _current_context(cupy)):
            return []
        self._contexts.add(context)
        return [_read_pool(cupy)]

    def read_from_afar(self) -> list[AllocatorReading]:
        """Read each device by borrowing its context, since this thread has none of its own.

        Before any has been seen, the pool answers for the first device.
        """
        cupy = imported("cupy")
        if cupy is None or _current_context(cupy) is None:
            return []
        readings = []
        for context in list(self._contexts) or [0]:
            try:
                cupy.cuda.driver.ctxSetCurrent(context)
                readings.append(_read_pool(cupy))
            except RuntimeError:  # The user's code has destroyed it.
                self._contexts.discard(context)
        cupy.cuda.driver.ctxSetCurrent(0)
        return readings

    def empty_cache(self) -> None:
        if self.read():
            imported("cupy").get_default_memory_pool().free_all_blocks()


def _current_context(cupy: Any) -> int | None:
    """Return None while CUDA is down, and 0 on a thread that has not used the GPU."""
    try:
        return int(cupy.cuda.driver.ctxGetCurrent())
    except RuntimeError:
        return None


def _read_pool(cupy: Any) -> AllocatorReading:
    pool = cupy.get_default_memory_pool()
    kind = "rocm" if cupy.cuda.runtime.is_hip else "cuda"
    device = FrameworkDevice(kind, cupy.cuda.runtime.getDevice())
    return AllocatorReading(device, pool.used_bytes(), reserved=pool.total_bytes())
