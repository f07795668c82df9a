"""Copies of the user's model and optimizer, so that the originals are never run."""

import copy
import inspect
from collections.abc import Iterator
from typing import Any

import torch

from jupyter_memmagic.estimation.refusals import gist
from jupyter_memmagic.estimation.request import EstimateError

_CONTAINERS = (list, tuple, set, dict)


class Twins:
    """One stand-in for each of the user's tensors: without data on `meta`, a copy on `cpu`."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.pairs: dict[int, tuple[Any, Any]] = {}
        self._ours: set[int] = set()

    def owns(self, tensor: Any) -> bool:
        return id(tensor) in self._ours

    def tensor(self, original: Any) -> Any:
        if id(original) not in self.pairs:
            twin = self._make(original)
            self.pairs[id(original)] = original, twin
            self._ours.add(id(twin))
        return self.pairs[id(original)][1]

    def module(self, original: Any) -> Any:
        attributes = list(_attributes(original))
        memo = {id(v): self.tensor(v) for v in attributes if isinstance(v, torch.Tensor)}
        # An array that a model keeps may be a whole data set.
        memo |= {id(v): v for v in attributes if type(v).__module__.startswith(("numpy", "pandas"))}
        try:
            return copy.deepcopy(original, dict(memo))
        except Exception:
            # Locks, open files and the like cannot be copied, so they are shared.
            shared = {id(v): v for v in attributes if not _can_copy(v, memo)}
            return copy.deepcopy(original, shared | memo)

    def optimizer(self, original: Any, model: Any) -> Any:
        """`original` is an instance, or a class or function to call with the parameters."""
        try:
            if isinstance(original, torch.optim.Optimizer):
                twin = self._rebuild(original)
            else:
                twin = original([p for p in model.parameters() if p.requires_grad])
            groups = twin.param_groups
        except EstimateError:
            raise
        except Exception as error:
            raise EstimateError(
                f"The optimizer could not be made: {gist(error)}. Pass a PyTorch optimizer, its "
                "class, or a function of the parameters that returns one."
            ) from None
        for group in groups:
            if group.get("capturable"):
                group["capturable"] = False
            # On a GPU the default updates all tensors at once, and needs temporaries for all.
            if group.get("foreach", False) is None and not group.get("fused"):
                group["foreach"] = not isinstance(twin, getattr(torch.optim, "Adafactor", ()))
        return twin

    def _rebuild(self, original: Any) -> Any:
        if not any(id(p) in self.pairs for g in original.param_groups for p in g["params"]):
            raise EstimateError(
                "The optimizer holds none of this model's parameters. Make it again for this "
                "model, or pass its class."
            )
        groups = [
            {**group, "params": [self.tensor(p) for p in group["params"]]}
            for group in original.param_groups
        ]
        accepted = inspect.signature(type(original)).parameters
        return type(original)(
            groups, **{key: value for key, value in original.defaults.items() if key in accepted}
        )

    def _make(self, original: Any) -> Any:
        if torch.nn.parameter.is_lazy(original):
            return type(original)(original.requires_grad, self.device, original.dtype)
        if self.device == "meta" and original.layout == torch.strided:
            data = torch.empty_like(original, device="meta", requires_grad=False)
        else:
            data = original.detach().to("cpu", copy=True)
        if isinstance(original, torch.nn.Parameter):
            return torch.nn.Parameter(data, original.requires_grad)
        return data.requires_grad_(original.requires_grad and original.is_leaf)


def unwrap(model: Any) -> Any:
    """The module inside `torch.compile` and the data-parallel wrappers."""
    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return unwrap(model.module)
    if isinstance(model, torch.jit.ScriptModule):
        raise EstimateError("A TorchScript model cannot be followed. Pass the module it came from.")
    return unwrap(model._modules["_orig_mod"]) if "_orig_mod" in model._modules else model


def _attributes(model: Any) -> Iterator[Any]:
    pending = [value for module in model.modules() for value in vars(module).values()]
    seen: set[int] = set()
    while pending:
        value = pending.pop()
        if isinstance(value, _CONTAINERS):
            if value and id(value) not in seen:
                seen.add(id(value))
                pending += value.values() if isinstance(value, dict) else value
        elif not isinstance(value, torch.nn.Module | bool | int | None):
            yield value


def _can_copy(value: Any, memo: dict[int, Any]) -> bool:
    try:
        if not inspect.ismethod(value):
            copy.deepcopy(value, dict(memo))
    except Exception:
        return False
    return True
