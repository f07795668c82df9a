"""CuPy's default pool. It keeps no peak, and answers only for this thread's current device."""

from jupyter_memmagic.probes.frameworks.base import (
    AllocatorReading,
    Framework,
    FrameworkDevice,
    imported,
)


class CuPy(Framework):
    name = "cupy"

    def read(self) -> list[AllocatorReading]:
        cupy = imported("cupy")
        if cupy is None:
            return []
        # The pool calls the CUDA runtime, which would start it. This driver call does not:
        # it fails while CUDA is down, and gives 0 on a thread that has not used the GPU.
        try:
            if not cupy.cuda.driver.ctxGetCurrent():
                return []
        except RuntimeError:
            return []
        pool = cupy.get_default_memory_pool()
        kind = "rocm" if cupy.cuda.runtime.is_hip else "cuda"
        device = FrameworkDevice(kind, cupy.cuda.runtime.getDevice())
        return [AllocatorReading(device, pool.used_bytes(), reserved=pool.total_bytes())]

    def empty_cache(self) -> None:
        if self.read():
            imported("cupy").get_default_memory_pool().free_all_blocks()
