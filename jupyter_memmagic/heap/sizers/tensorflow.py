"""TensorFlow and Keras: tensors, variables, and the graphs that tracing builds."""

import re
import sys
from collections import Counter
from typing import Any

from jupyter_memmagic.heap import inspection
from jupyter_memmagic.heap.buffers import Buffer
from jupyter_memmagic.heap.contents import Contents, ModelTensor, Scope, Sizer, nothing
from jupyter_memmagic.heap.sizers.python import instance, named_attributes
from jupyter_memmagic.records.census import KerasModel, TracedFunction
from jupyter_memmagic.records.holder import CPU

_NO_FIXED_SIZE = ("string", "resource", "variant")
_MAX_LAYERS = 5000


def _device(name: str) -> str:
    found = re.search(r"GPU:(\d+)$", name)
    return f"GPU:{found[1]}" if found else CPU


def _tensor(obj: Any, scope: Scope) -> Contents:
    if obj.dtype.name in _NO_FIXED_SIZE:
        return Contents()
    size, device, address = (
        obj._num_elements() * obj.dtype.size,
        _device(obj.backing_device),
        -id(obj),
    )
    if device == CPU and size >= 2**18 and obj.dtype.name.startswith(("float", "int", "uint")):
        # Reshaped tensors share a buffer, whose address only the buffer protocol tells.
        address = sys.modules["numpy"].asarray(memoryview(obj)).__array_interface__["data"][0]
    return Contents(buffers=[Buffer(device, address, size, dtype=obj.dtype.name)])


def _variable(obj: Any, scope: Scope) -> Contents:
    state = inspection.instance_dict(obj)
    handle, dtype, count = state["_handle"], state["_dtype"], state["_shape"].num_elements()
    if count is None or dtype.name in _NO_FIXED_SIZE:
        return Contents()
    buffer = Buffer(_device(handle.device), -id(handle), count * dtype.size, dtype=dtype.name)
    return Contents(buffers=[buffer])


def _function(obj: Any, scope: Scope) -> Contents:
    """Count a `tf.function`'s traces, from its cache: the public ways to list them can trace."""
    traces = list(inspection.instance_dict(obj)["_function_cache"].values())
    nodes = sum(trace.graph.version for trace in traces)
    identity, count = id(obj), len(traces)
    return Contents(fact=lambda holder: TracedFunction(holder, identity, count, nodes))


def _layer(obj: Any, scope: Scope) -> Contents:
    state = inspection.instance_dict(obj)
    named = named_attributes(obj, private=False) if scope.named else []
    weights = _values(state, "_trainable_variables", "_non_trainable_variables")
    model = [ModelTensor("weights", value) for value in weights]
    return Contents(2000, named=named, children=list(state.values()), model=model)


def _optimizer(obj: Any, scope: Scope) -> Contents:
    values = _values(inspection.instance_dict(obj), "_variables")
    return instance(obj, scope)._replace(model=[ModelTensor("optimizer", one) for one in values])


def _values(state: dict[str, Any], *lists: str) -> list[Any]:
    """Return the backend's own tensors of the Keras variables in these attributes."""
    variables = [variable for name in lists for variable in list(state.get(name, ()))]
    values = (inspection.instance_dict(variable).get("_value") for variable in variables)
    return [value for value in values if value is not None]


def _model(obj: Any, scope: Scope) -> Contents:
    state = inspection.instance_dict(obj)
    variables, compiled = _count_variables(obj), state.get("optimizer") is not None
    applied = Counter(
        inspection.instance_dict(operation).get("name")
        or inspection.instance_dict(operation).get("_name")
        for nodes in state.get("_nodes_by_depth", {}).values()
        for node in nodes
        if (operation := vars(node).get("operation", vars(node).get("layer"))) is not None
    )
    most = next(((str(name), count) for name, count in applied.most_common(1)), None)
    return _layer(obj, scope)._replace(
        fact=lambda holder: KerasModel(holder, variables, compiled, most)
    )


def _count_variables(model: Any) -> int:
    seen: set[int] = set()
    count, pending = 0, [model]
    while pending and len(seen) < _MAX_LAYERS:
        layer = pending.pop()
        if id(layer) not in seen:
            seen.add(id(layer))
            state = inspection.instance_dict(layer)
            count += len(state.get("_trainable_variables", state.get("_trainable_weights", ())))
            pending += state.get("_layers", state.get("_self_tracked_trackables", ()))
    return count


SIZERS: dict[str, Sizer] = {
    "tensorflow.EagerTensor": _tensor,
    "tensorflow.BaseResourceVariable": _variable,
    "tensorflow.PolymorphicFunction": _function,
    "keras.BaseOptimizer": _optimizer,
    **dict.fromkeys(("keras.Layer", "tf_keras.Layer"), _layer),
    **dict.fromkeys(("keras.Model", "tf_keras.Model"), _model),
    **dict.fromkeys(
        (
            *("tensorflow.Graph", "tensorflow.Operation", "tensorflow.SymbolicTensor"),
            *("tensorflow.ConcreteFunction", "tensorflow.Context", "tensorflow.StrategyBase"),
            *("keras.Node", "keras.KerasTensor", "keras.Tracker", "keras.DTypePolicy"),
            *("tf_keras.Node", "tf_keras.KerasTensor", "inspect.Signature"),
        ),
        nothing,
    ),
}
