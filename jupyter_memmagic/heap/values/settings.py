"""How a library's object is set up, read from its stored attributes."""

import sys
from itertools import islice
from typing import Any

from jupyter_memmagic.heap import inspection
from jupyter_memmagic.heap.values.cells import OTHER, plain
from jupyter_memmagic.heap.values.outline import Outlines

_MAX_SETTINGS, _MAX_MODULES, _MAX_STEPS = 400, 2000, 50
# Where libraries keep an object's options.
_NESTED = ("args", "config", "model")


def settings_of(obj: Any, prefix: str = "") -> dict[str, object]:
    """Return an object's plain attributes by name, and some facts about models and data sets."""
    found: dict[str, object] = {}
    outlines = Outlines()
    for name, value in inspection.attributes(obj, _MAX_SETTINGS):
        kept = plain(value)
        if kept is OTHER:
            shape = outlines.of(value)
            kept = shape.shape[0] if shape.shape else shape.kinds[0] if shape.kinds else True
            if name in _NESTED and prefix.count(".") < 2:
                found |= settings_of(value, f"{prefix}{name}.")
        found[prefix + name] = kept[:100] if type(kept) is str else kept
    if "torch.Module" in outlines.of(obj).kinds:
        states = _states(obj)
        words = found.get(f"{prefix}config.vocab_size")
        found[f"{prefix}is trainable"] = any(map(_has_trainable_weights, states))
        widths = (plain(state.get("out_features")) for state in states)
        found[f"{prefix}predicts words"] = type(words) is int and words in widths
    if not {"torch.Module", "keras.Model"}.isdisjoint(outlines.of(obj).kinds) and not prefix:
        found |= _flattened(_states(obj))
    return found | (_buffers(obj) if "tensorflow.DatasetV2" in outlines.of(obj).kinds else {})


def _buffers(dataset: Any) -> dict[str, object]:
    """Return what the steps of a `tf.data` pipeline hold on to. A size is None if it is unknown."""
    found: dict[str, object] = {}
    for _ in range(_MAX_STEPS):
        kind, state = inspection.type_name(type(dataset)), inspection.instance_dict(dataset)
        if (dataset := state.get("_input_dataset")) is None:
            break
        if kind not in ("_ShuffleDataset", "ShuffleDataset", "CacheDataset"):
            continue
        each, total = _element_bytes(dataset), _count(dataset)
        if kind != "CacheDataset" and "shuffled items" not in found:
            count = min(int(state["_buffer_size"]), total or 2**63)
            found |= {"shuffled items": count, "shuffled bytes": each and each * count}
        elif kind == "CacheDataset" and not state["_filename"].numpy():
            found |= {"is cached": True, "cached bytes": each and total and each * total}
    return found


def _element_bytes(dataset: Any) -> int | None:
    specs = sys.modules["tensorflow"].nest.flatten(dataset.element_spec)
    counts = [one.shape.num_elements() if one.dtype.is_numeric else None for one in specs]
    if None in counts:
        return None
    return sum(count * one.dtype.size for count, one in zip(counts, specs, strict=True))


def _count(dataset: Any) -> int | None:
    """Return a data set's length, or None. TensorFlow works it out without reading an element."""
    count = int(dataset.cardinality())
    return count if count > 0 else None


def _states(model: Any) -> list[dict[Any, Any]]:
    """Return the attributes of a model and of each layer in it."""
    states = [inspection.instance_dict(model)]
    for state in islice(states, _MAX_MODULES):  # It grows as we go.
        inner = [*dict.values(state.get("_modules", {})), *state.get("_layers", ())]
        states += map(inspection.instance_dict, inner)
    return states


def _flattened(states: list[dict[Any, Any]]) -> dict[str, object]:
    """Return the sides of the largest dense layer, in a model that has convolutions."""
    sides: list[tuple[Any, ...]] = []
    for state in states:
        kernel = inspection.instance_dict(state.get("_kernel")).get("_shape", ())
        shape = (
            kernel if "units" in state else (state.get("in_features"), state.get("out_features"))
        )
        if len(shape) == 2 and all(type(side) is int for side in shape):
            sides.append(tuple(shape))
    if not sides or not any("kernel_size" in state for state in states):
        return {}
    inputs, outputs = max(sides, key=lambda pair: pair[0] * pair[1])
    return {"dense inputs": inputs, "dense outputs": outputs}


def _has_trainable_weights(state: dict[Any, Any]) -> bool:
    native = sys.modules["torch"]._C
    weights = [one for one in dict.values(state.get("_parameters", {})) if one is not None]
    with native.DisableTorchFunction():
        return any(map(native._TensorBase.requires_grad.__get__, weights))
