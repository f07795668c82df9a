"""PyTorch: storages by device, gradients, modules, and what an autograd graph has saved."""

import functools
import sys
from typing import Any

from jupyter_memmagic.heap import inspection
from jupyter_memmagic.heap.buffers import Buffer
from jupyter_memmagic.heap.contents import Contents, ModelTensor, Scope, Sizer

_HEADER = 200
_NODE_BYTES = 600
_SPARSE_PARTS = {
    "torch.sparse_coo": ("_indices", "_values"),
    "torch.sparse_csr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_bsr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_csc": ("ccol_indices", "row_indices", "values"),
    "torch.sparse_bsc": ("ccol_indices", "row_indices", "values"),
}


def _tensor(obj: Any, scope: Scope) -> Contents:
    native = sys.modules["torch"]._C
    base = native._TensorBase
    # Subclasses and modes would otherwise get a call for every attribute that we read.
    with native.DisableTorchFunction(), native._DisableTorchDispatch():
        node = base.grad_fn.__get__(obj)
        has_gradient = node is None or base.retains_grad.__get__(obj)
        children = [inspection.instance_dict(obj) or None] if type(obj) is not scope.base else []
        children.append(gradient := base.grad.__get__(obj) if has_gradient else None)
        buffers = []
        if sparse := _SPARSE_PARTS.get(str(base.layout.__get__(obj))):
            children += [getattr(base, part)(base.detach(obj)) for part in sparse]
        elif native._has_storage(obj):
            used = base.numel(obj) * base.element_size(obj)
            buffers = _storage_buffers(
                base.untyped_storage(obj), used, str(base.dtype.__get__(obj))
            )
    model = [] if gradient is None else [ModelTensor("gradients", gradient, obj)]
    return Contents(_HEADER, buffers, children, graph=[] if node is None else [node], model=model)


def _storage_buffers(storage: Any, used: int | None = None, dtype: str = "") -> list[Buffer]:
    device = str(storage.device)
    if device == "meta":
        return []
    try:
        address = storage.data_ptr()
    except RuntimeError:  # A wrapper subclass, whose memory is in its attributes.
        return []
    return [Buffer(device, address, storage.nbytes(), used, "torch", dtype)] if address else []


def _storage(obj: Any, scope: Scope) -> Contents:
    return Contents(buffers=_storage_buffers(obj))


def _module(obj: Any, scope: Scope) -> Contents:
    state = inspection.instance_dict(obj)
    named: list[tuple[str, Any]] = []
    children, model = [], []
    for name, value in list(state.items()):
        if name in ("_modules", "_parameters", "_buffers") and issubclass(type(value), dict):
            named += [(_step(key), member) for key, member in list(dict.items(value))]
            model += [ModelTensor("weights", one) for one in _tensors(list(dict.values(value)))]
        elif issubclass(type(value), dict) and not dict.__len__(value):
            continue  # Most of a module's many tables of hooks are empty.
        elif name[:1] != "_" or name.endswith("_hooks"):
            named.append((f".{name}", value))
        else:
            children.append(value)
    return Contents(2000, children=children, named=named, model=model)


def _optimizer(obj: Any, scope: Scope) -> Contents:
    """Size an optimizer's state. Its weights count here only if nothing else reaches them.

    A wrapper, such as Accelerate's, has no state of its own but another optimizer.
    """
    attributes = dict(inspection.instance_dict(obj))
    state, groups = attributes.pop("state", {}), attributes.pop("param_groups", [])
    by_weight = list(dict.items(state))
    model = [
        ModelTensor("optimizer", one, weight)
        for weight, kept in by_weight
        for one in _tensors(list(kept.values()) if type(kept) is dict else [kept])
    ]
    weights = [weight for group in list(groups) for weight in _tensors(group["params"])]
    model += [ModelTensor("weights", weight) for weight in weights]
    children = [*(kept for _, kept in by_weight), *attributes.values()]
    return Contents(2000, children=children, borrowed=weights, model=model)


def _tensors(values: list[Any]) -> list[Any]:
    """Return the tensors among these values, and in lists of them, which L-BFGS keeps."""
    flat = [one for value in values for one in (value if type(value) is list else [value])]
    base = sys.modules["torch"]._C._TensorBase
    return [one for one in flat if issubclass(type(one), base)]


def _step(key: str) -> str:
    return f".{key}" if key.isidentifier() else f"[{key}]" if key.isdigit() else f"[{key!r}]"


def graph_node(node: Any) -> Contents:
    """Return the tensors that a node of an autograd graph has saved, and the next nodes."""
    kind, children = type(node), []
    if inspection.type_name(kind) == "AccumulateGrad":
        return Contents(_NODE_BYTES, children=[node.variable])
    for name in _saved_names(kind):
        try:
            saved = getattr(node, name)
            # `data` is what is stored, as it is: no version check, and no user's unpack hook.
            children += [one.data for one in (saved if type(saved) is tuple else [saved])]
        except RuntimeError:  # Freed by backward().
            continue
        except AttributeError:  # Older releases give it only unpacked.
            children += _unpacked(node, name)
    following = [after for after, _ in node.next_functions if after is not None]
    return Contents(_NODE_BYTES, children=children, graph=following)


@functools.lru_cache(maxsize=1000)
def _native_saved_names(kind: type) -> tuple[str, ...]:
    return tuple(n for n in inspection.class_namespace(kind) if n.startswith("_raw_saved_"))


def _saved_names(kind: type) -> tuple[str, ...]:
    """Return the attributes in which a node of this class saves tensors.

    A class with ancestors is a user's own Function, which our cache must not keep alive.
    """
    return (
        ("_raw_saved_tensors",) if len(inspection.ancestry(kind)) > 2 else _native_saved_names(kind)
    )


def _unpacked(node: Any, raw_name: str) -> list[Any]:
    try:
        return [getattr(node, raw_name.removeprefix("_raw"))]
    except (RuntimeError, AttributeError):  # An optimizer has changed it since.
        return []


SIZERS: dict[str, Sizer] = {
    "torch.Tensor": _tensor,
    "torch.UntypedStorage": _storage,
    "torch.Module": _module,
    "torch.Optimizer": _optimizer,
}
