"""Puts each PyTorch module's name into the stacks, which otherwise only say `forward`."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from jupyter_memmagic.heap.inspection import instance_dict, type_name
from jupyter_memmagic.tracing.intercept import HIDDEN_FILE

_MAX_LAYERS = 20_000
_PREFIX = "layer "


class KnownLayer(NamedTuple):
    name: str
    type: str
    weights_bytes: int


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    return function(*args, **kwargs)


class Layers:
    """Calls each module through a function named after it, a key of `by_function`."""

    def __init__(self) -> None:
        self.by_function: dict[str, KnownLayer] = {}
        self._callers: dict[tuple[str, int], FunctionType] = {}
        # Of the modules in the running model, by their ids.
        self._paths: dict[int, str] = {}

    def caller(
        self, module: Any, function: Callable[..., Any], is_outermost: bool
    ) -> Callable[..., Any]:
        if is_outermost:
            self._paths = _paths(module)
        kind = type_name(type(module))
        key = (self._paths.get(id(module)) or kind, id(module))
        if key not in self._callers:
            if len(self._callers) >= _MAX_LAYERS:
                return function
            # Modules made afresh in each step, such as a loss, come out as one layer.
            name = f"{_PREFIX}{key[0]} {kind}"
            self.by_function[name] = KnownLayer(key[0], kind, _weights_bytes(module))
            code = _call.__code__.replace(co_name=name, co_filename=HIDDEN_FILE)
            if sys.version_info >= (3, 11):
                code = code.replace(co_qualname=name)
            self._callers[key] = FunctionType(code, {})
        return functools.partial(self._callers[key], function)


def _paths(model: Any) -> dict[int, str]:
    paths, pending = {id(model): ""}, [model]
    for module in pending:
        for name, child in instance_dict(module).get("_modules", {}).items():
            if id(child) not in paths:
                paths[id(child)] = f"{paths[id(module)]}.{name}".lstrip(".")
                pending.append(child)
    return paths


def _weights_bytes(module: Any) -> int:
    native = sys.modules["torch"]._C
    base, own = native._TensorBase, instance_dict(module).get("_parameters", {})
    with native.DisableTorchFunction():
        weights = [one for one in own.values() if issubclass(type(one), base)]
        return sum(base.numel(one) * base.element_size(one) for one in weights)
