"""Keeps the user's code off the real GPU and away from the user's real tensors."""

import sys
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from jupyter_memmagic.estimation.pytorch.recorder import Recorder
from jupyter_memmagic.estimation.pytorch.shapes import map_tensors
from jupyter_memmagic.estimation.pytorch.twin import Twins
from jupyter_memmagic.estimation.timeline import Kind

_DEVICES = (str, int, torch.device)
_IS_META = torch.Tensor.is_meta.__get__


class Redirection(TorchFunctionMode):
    """Every device that code names becomes the recorder's, and a stray weight becomes its twin."""

    def __init__(self, recorder: Recorder, twins: Twins) -> None:
        super().__init__()
        self._recorder, self._twins = recorder, twins
        self._device = torch.device(recorder.device)

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        args, kwargs = map_tensors(self._own, args), map_tensors(self._own, kwargs) or {}
        if function == _IS_META and _called_by_keras():
            return False  # Keras would swap the tensor for a new one, and cut autograd's graph.
        if function is torch.Tensor.cuda:
            return args[0].to(self._device)
        if function is torch.Tensor.to:
            args = [self._device if type(a) in _DEVICES else a for a in args]
        elif function in (torch.Tensor.numpy, torch.Tensor.tolist, torch.Tensor.__array__):
            args = (args[0].detach().cpu(), *args[1:])
        elif function is torch.Tensor.__format__ and not args[0].dim():
            return format(args[0].item(), args[1])
        named = kwargs.get("device")
        if named is not None and (
            str(named) != "cpu" or function is torch.Tensor.to or _called_by_keras()
        ):
            kwargs["device"] = self._device
        result = function(*args, **kwargs)
        if function in (torch.tensor, torch.as_tensor) and result.is_meta:
            self._keep_values(result, args)
        return result

    def _own(self, tensor: Any) -> Any:
        """Return the twin of a weight or GPU tensor of the user's, and any other as it is.

        A weight that is reached through a closure or a global would otherwise get a gradient.
        """
        if (
            tensor.is_meta
            and self._recorder.device == "meta"
            and id(tensor) not in self._twins.pairs
        ):
            return tensor
        stray = isinstance(tensor, torch.nn.Parameter) or not tensor.is_cpu
        if not stray or self._twins.owns(tensor):
            return tensor
        if id(tensor) in self._twins.left_out:
            raise LookupError("a layer that was left out is used from outside the model")
        twin = self._twins.tensor(tensor)
        self._recorder.adopt([twin], Kind.WEIGHT)
        return twin

    def _keep_values(self, result: Any, args: Any) -> None:
        """Record the result of `torch.tensor` or `as_tensor`, which run no operator."""
        if args and not isinstance(args[0], torch.Tensor):
            self._recorder.adopt([result], self._recorder.kind)
            with torch.utils._python_dispatch._disable_current_modes():
                self._recorder.values.learn(result, torch.as_tensor(args[0]))


def _called_by_keras() -> bool:
    return str(sys._getframe(2).f_globals.get("__name__")).startswith("keras.")
