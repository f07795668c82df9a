"""Everything that has to be in place for a PyTorch step to be followed."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from jupyter_memmagic.estimation import examples
from jupyter_memmagic.estimation.patches import replaced
from jupyter_memmagic.estimation.pytorch.autocast import cuda_autocast
from jupyter_memmagic.estimation.pytorch.devices import Redirection
from jupyter_memmagic.estimation.pytorch.kernels import cuda_kernels
from jupyter_memmagic.estimation.pytorch.recorder import Recorder
from jupyter_memmagic.estimation.pytorch.shields import shielded
from jupyter_memmagic.estimation.pytorch.twin import Twins
from jupyter_memmagic.estimation.pytorch.values import MAX_KNOWN_ELEMENTS
from jupyter_memmagic.estimation.refusals import gist, refusal
from jupyter_memmagic.estimation.request import EstimateError, NeedsValues, Request
from jupyter_memmagic.estimation.timeline import BATCH_LAYER, Kind, Timeline
from jupyter_memmagic.safety import signals

# With the first step, which makes the optimizer's state, and the second, which is traced.
_FURTHER_STEPS = 2


class DryRun:
    def __init__(self, device: str, fused: bool = True) -> None:
        self.device, self._fused = device, fused
        self.recorder, self.twins = Recorder(device), Twins(device)
        self.timeline = self.recorder.timeline
        # Whose code is running, to be named if it fails.
        self.culprit = "model"

    def perform(self, run: Callable[[], None], request: Request, batch: int) -> Timeline:
        try:
            # A mode that an interrupt left on would take over the user's later operations.
            with signals.held(), self._running(request):
                signals.let_through(run)
        except EstimateError:
            raise
        except Exception as error:
            # Keras wraps what its layers raise, so the recorder is asked, not the error.
            if self.recorder.missed_values:
                raise NeedsValues(self.recorder.missed_values) from None
            if self.device == "meta" and re.search(r"\bmeta\b", str(error), re.IGNORECASE):
                raise NeedsValues(gist(error)) from None
            raise refusal(request, batch, self.culprit, gist(error)) from None
        return self.timeline

    @contextlib.contextmanager
    def _running(self, request: Request) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.callback(self.recorder.close)
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(cuda_autocast(self.timeline))
            if self._fused:
                stack.enter_context(cuda_kernels(self.timeline, request))
            # Optimizers make sure that a fused kernel exists for the device.
            optimizers = __import__("torch.optim.optimizer", fromlist=["Optimizer"])
            supported = "_get_fused_kernels_supported_devices"
            stack.enter_context(replaced(optimizers, supported, lambda: [self.device]))
            stack.enter_context(shielded(self.twins))
            stack.enter_context(Redirection(self.recorder, self.twins))
            stack.enter_context(self.recorder)
            yield

    @contextlib.contextmanager
    def _unrecorded(self) -> Iterator[None]:
        """Stop recording, for our own work on the user's real tensors."""
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            yield

    def steps(self) -> Iterator[None]:
        """Yield for two steps, then repeat the second one's events for the further steps."""
        yield
        start = len(self.timeline.events)
        yield
        self.recorder.close()
        self.timeline.repeat_from(start, _FURTHER_STEPS)

    def batch(
        self, value: Any, size: int, halved: frozenset[int], floats: Any, converting: bool = False
    ) -> Any:
        """`value` as it would be on the GPU.

        Other libraries' floats become the type `floats`, and with `converting` PyTorch's too.
        """

        def upload(array: Any, whole: bool = False) -> Any:
            shape = tuple(array.shape) if whole else examples.shape_at(array, size, halved)
            dtype = dtype_of(array, floats)
            dtype = floats if converting and dtype.is_floating_point else dtype
            if self.device == "cpu":
                tensor = torch.as_tensor(examples.rows(array, shape)).to(dtype, copy=True)
            else:
                tensor = torch.empty(shape, dtype=dtype, device="meta")
                readable = not getattr(array, "is_meta", False) and not dtype.is_floating_point
                if readable and math.prod(shape) <= MAX_KNOWN_ELEMENTS:
                    self.recorder.values.learn(tensor, torch.as_tensor(examples.rows(array, shape)))
            self.recorder.adopt([tensor], Kind.ACTIVATION, BATCH_LAYER)
            return tensor

        def arranged(part: Any) -> Any:
            if isinstance(part, examples.Samples):
                return examples.map_arrays(partial(upload, whole=True), part.cycled(size))
            if isinstance(part, Mapping):
                return {key: arranged(item) for key, item in part.items()}
            return examples.map_arrays(upload, part)

        with self._unrecorded():
            return arranged(value)


def dtype_of(array: Any, floats: Any) -> Any:
    if isinstance(array, torch.Tensor):
        return array.dtype
    name = examples.dtype_name(array)
    dtype = floats if name.startswith("float") else getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype):
        raise EstimateError(f"PyTorch has no tensors of type {name}. Convert the data to numbers.")
    return dtype
