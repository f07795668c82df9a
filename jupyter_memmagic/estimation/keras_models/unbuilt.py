"""A built stand-in for a model that has not made its weights yet, so that it can stay that way.

`from_config` is no use: a subclassed model that takes arguments seldom has a config.
"""

import contextlib
import inspect
from collections.abc import Mapping
from typing import Any

import keras

from jupyter_memmagic.estimation.patches import replaced

_SETTINGS = (bool, int, float, str, keras.InputSpec, keras.DTypePolicy)
_MADE_BY_COMPILE = ("_compile_loss", "_compile_metrics", "_loss_tracker", "optimizer", "compiled")


def built_copy(model: Any, sample: Any) -> Any:
    """Return a copy that has been built on the sample. It shares the layers that were built."""
    copy = _Copier().copy(model)
    with contextlib.ExitStack() as stack:
        # Building a Sequential links its layers to one another.
        for layer in model._flatten_layers():
            stack.enter_context(replaced(layer, "_inbound_nodes", list(layer._inbound_nodes)))
            stack.enter_context(replaced(layer, "_outbound_nodes", list(layer._outbound_nodes)))
        copy(sample)
    return copy


class _Copier:
    def __init__(self) -> None:
        self._copies: dict[int, Any] = {}

    def copy(self, value: Any) -> Any:
        if isinstance(value, keras.Layer):
            return self._layer(value)
        if inspect.ismethod(value) and id(value.__self__) in self._copies:
            return value.__func__.__get__(self._copies[id(value.__self__)])
        if isinstance(value, Mapping):
            return {key: self.copy(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.copy(item) for item in value]
        if isinstance(value, tuple) and any(isinstance(item, keras.Layer) for item in value):
            return tuple(self.copy(item) for item in value)
        return value

    def _layer(self, original: Any) -> Any:
        if id(original) in self._copies:
            return self._copies[id(original)]
        if all(layer.built for layer in original._flatten_layers()):
            return original
        kind: Any = type(original)
        copy = self._copies[id(original)] = kind.__new__(kind)
        bases = (keras.Sequential, keras.Model, keras.Layer)
        base = next(base for base in bases if issubclass(kind, base))
        base.__init__(copy, name=original.name)
        # What the base class has just made is Keras's book-keeping, which the two must not share.
        kept = {*vars(copy), *vars(copy).get("_modules", ()), *_MADE_BY_COMPILE, "_torch_params"}
        for name, value in {**vars(original), **vars(original).get("_modules", {})}.items():
            if name not in kept and not name.startswith("_self_"):
                setattr(copy, name, self.copy(value))
            elif name in vars(copy) and name != "compiled" and isinstance(value, _SETTINGS):
                vars(copy)[name] = value
        if base is keras.Sequential:
            for layer in original._layers:
                copy.add(self.copy(layer), rebuild=False)
        return copy
