"""Records the stacks of one trace."""

from dataclasses import replace
from itertools import chain

from jupyter_memmagic.safety import faults
from jupyter_memmagic.tracing.deep.allocation import Allocation, Unavailable
from jupyter_memmagic.tracing.deep.cuda import CudaHistory
from jupyter_memmagic.tracing.deep.host import HostHistory
from jupyter_memmagic.tracing.deep.layers import Layers
from jupyter_memmagic.tracing.deep.stacks import summarize
from jupyter_memmagic.tracing.measure.measurements import Measurements
from jupyter_memmagic.tracing.sources import Sources

_NO_HOST, _NO_GPU = "Stacks for RAM are missing", "Stacks for the GPU are missing"


class Capture:
    """Records from when it is made. A source that fails gives a notice, and no stacks."""

    def __init__(self) -> None:
        self.layers = Layers()
        self._notices: list[str] = []
        self._cuda, self._host = CudaHistory(), None
        self.look_for_libraries()
        with faults.isolated(_NO_HOST, self._notices.append):
            try:
                self._host = HostHistory()
            except Unavailable as reason:
                self._notices.append(f"{_NO_HOST}: {reason}.")

    def look_for_libraries(self) -> None:
        with faults.isolated(_NO_GPU, self._notices.append):
            self._cuda.start()

    def stop(self) -> None:
        with faults.isolated(_NO_HOST, self._notices.append):
            if self._host:
                self._host.stop()

    def complete(self, measured: Measurements, sources: Sources) -> Measurements:
        self.stop()
        on_host: list[Allocation] = []
        on_gpus: list[Allocation] = []
        with faults.isolated(_NO_GPU, self._notices.append):
            on_gpus = self._cuda.finish()
        with faults.isolated(_NO_HOST, self._notices.append):
            on_host = list(self._host.allocations()) if self._host else []
        stacks, layers = summarize(chain(on_host, on_gpus), sources, self.layers.by_function)
        notices = [*measured.notices, *self._notices, *self._cuda.notices]
        return replace(measured, stacks=stacks, layers=layers, notices=notices)
