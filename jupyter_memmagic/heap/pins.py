"""Plans `%memfree NAME`: what to delete with a variable, and what to keep.

A pin is anything else that refers to the variable's memory, and so keeps it from being freed.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jupyter_memmagic.heap import inspection
from jupyter_memmagic.heap.columns import kind_of
from jupyter_memmagic.heap.roots import figure_managers
from jupyter_memmagic.heap.sharing import Sharing, is_a, is_optimizer, look_at
from jupyter_memmagic.heap.walk import Root, Walk
from jupyter_memmagic.probes.frameworks.base import imported
from jupyter_memmagic.records.holder import Deletion, Pin
from jupyter_memmagic.records.units import MIB

_ARRAYS = ("numpy.ndarray", "torch.Tensor", "cupy.ndarray")
_PLAIN_CONTAINERS = (list, tuple, set, frozenset, dict)
_MOST_ITEMS = 10_000
# Nothing else is deleted unless this share of the memory then goes.
_WORTHWHILE_SHARE = 0.25


def figure_roots() -> list[Root]:
    """Return each figure that pyplot keeps open, as a root of its own."""
    return [Root(f"figure {one.num}", one, "figures") for one in figure_managers()]


def plan_deletion(roots: Sequence[Root], names: Sequence[str], budget_s: float) -> Deletion:
    """Return what deleting these variables would free, and what to do with each pin."""
    named = [root.value for root in roots if root.name in names]
    targets = [value for value in named if not _is_scalar(value)]
    figures = figure_roots()
    others = [root for root in roots if root.name not in names and root.role != "figures"] + figures
    sharing = Sharing(targets, others, budget_s)
    # A small thing is no reason to touch any other.
    least = max(MIB / 16, sharing.bytes / 100) if sharing.bytes >= MIB else None
    is_special = sharing.is_opaque or any(_figure_of(one) is not None for one in targets)
    sharers = set(sharing.sharers() if least or is_special else ())
    chooser = _PinChooser(targets, sharing)
    held = {root.name: sharing.held_by([root.name]) for root in others if root.name in sharers}
    pinning = [root for root in others if held.get(root.name, -1) >= (least or 0)]
    pinning += [
        root
        for root in figures
        if root.name not in {r.name for r in pinning} and chooser.is_named(root.value)
    ]
    chooser.closing = [_figure_of(root.value) for root in pinning if root.role == "figures"]
    pins = [chooser.pin(root, held.get(root.name, 0)) for root in pinning]
    kept = sharing.held_by(pin.name for pin in pins if pin.action == "keep")
    if kept > (1 - _WORTHWHILE_SHARE) * sharing.bytes:
        pins = [p for p in pins if p.action == "keep" or (p.action == "close" and is_special)]
    scale = _correction(targets, sharing, budget_s / 2)
    pins = [replace(pin, bytes=int(pin.bytes * scale)) for pin in pins]
    size, kept = int(sharing.bytes * scale), int(kept * scale)
    return Deletion(list(names), size, kept, pins, sharing.is_complete, sharing.is_opaque)


def _correction(targets: list[Any], sharing: Sharing, budget_s: float) -> float:
    """Return the factor that brings sampled sizes in line with those of `%memwho`.

    A walk knows better how many rows share one text. But it would count a graph's weights.
    """
    if not sharing.is_sampled or sharing.has_graph or not sharing.bytes:
        return 1.0
    parts = Walk(budget_s).run([Root(str(n), one) for n, one in enumerate(targets)]).roots.values()
    if any(part.partial for part in parts):
        return 1.0
    return sum(part.bytes for part in parts) / sharing.bytes


class _PinChooser:
    """Decides for each pin whether to delete, forget, close, detach or keep it."""

    def __init__(self, targets: list[Any], sharing: Sharing) -> None:
        self._targets, self._sharing = targets, sharing
        self.closing: list[Any] = []

    def is_named(self, manager: Any) -> bool:
        return self._is_target(_figure_of(manager))

    def pin(self, root: Root, size: int) -> Pin:
        name, value, role = root[:3]
        if role == "output":
            return Pin(name, "forget", "a cell's result, which Jupyter has stored", size)
        if role == "traceback":
            return Pin(name, "forget", "the last error; `%debug` can no longer open it", size)
        if role == "figures":
            return Pin(name, "close", "an open matplotlib figure", size)
        if role == "variable":
            if reason := self._reason_to_delete(value):
                return Pin(name, "delete", reason, size)
            if self._only_its_graph_pins(value):
                return Pin(name, "detach", "keeps its value, but not its autograd graph", size)
        return self._kept(root, size)

    def _is_target(self, value: Any) -> bool:
        return any(value is target for target in self._targets)

    def _reason_to_delete(self, value: Any, depth: int = 0) -> str | None:
        """Return why a value can go too, or None if that would lose something not asked for."""
        if self._is_target(value):
            return "another name for it"
        if self._is_view(value):
            return "a slice or view of it, with no data of its own"
        if self._optimizes_only_targets(value):
            return "the optimizer of its weights"
        if is_a(value, "torch.LRScheduler", "torch._LRScheduler", "torch.ReduceLROnPlateau"):
            optimizer = inspection.instance_dict(value).get("optimizer")
            is_gone = self._is_target(optimizer) or self._optimizes_only_targets(optimizer)
            return "the optimizer's scheduler" if is_gone else None
        if any(
            _figure_of(value) is one for one in (*self.closing, *self._targets) if one is not None
        ):
            return "part of the figure"
        items = _items(value) if depth < 3 else []
        if items and all(self._reason_to_delete(item, depth + 1) for item in items):
            return "holds nothing else"
        return None

    def _is_view(self, value: Any) -> bool:
        """Return whether a value is only a view of a target's data.

        A frame that shares columns is a copy to its user, unless it is a few of the rows.
        """
        if kind := kind_of(value):
            frames = [t for t in self._targets if (kind_of(t) or "")[:6] == kind[:6]]
            is_few = any(_rows(value) <= _rows(frame) / 20 for frame in frames)
            if not is_few:
                return False
            # A summary may share texts with its frame, but has numbers of its own.
            manager = inspection.instance_dict(value).get("_mgr")
            data = [value] if manager is None else [block.values for block in manager.blocks]
            return Sharing(data, [Root("frames", frames)], budget_s=1).has_no_data_beside("frames")
        library = next((name for name in _ARRAYS if is_a(value, name)), None)
        if library is None or self._is_base(value, library):
            return False
        # The other half of an array is no view of this half, though both share one block.
        whole = [b[:3] for t in self._targets if is_a(t, library) for b in _whole_buffers(t)]
        buffers = look_at(value).buffers
        return bool(buffers) and all(buffer[:3] in whole for buffer in buffers)

    def _is_base(self, array: Any, library: str) -> bool:
        if library == "numpy.ndarray":
            return imported("numpy").ndarray.base.__get__(array) is None
        if library == "torch.Tensor":
            tensors = [target for target in self._targets if is_a(target, library)]
            return any(_tensor_field(tensor, "_base") is array for tensor in tensors)
        return False

    def _optimizes_only_targets(self, value: Any) -> bool:
        if not is_optimizer(value):
            return False
        stored = inspection.instance_dict(value)
        groups = stored.get("param_groups", [])
        weights = [weight for group in groups for weight in group["params"]]
        weights += stored.get("_trainable_variables", [])
        return bool(weights) and all(map(self._sharing.includes, weights))

    def _only_its_graph_pins(self, value: Any) -> bool:
        if type(value) is not getattr(imported("torch"), "Tensor", None):
            return False
        if _tensor_field(value, "grad_fn") is None:
            return False
        alone = Sharing([detached(value)], [Root("targets", self._targets)], budget_s=0.2)
        return alone.held_by(["targets"]) < MIB

    def _kept(self, root: Root, size: int) -> Pin:
        way, reason = self._sharing.way(root.name), "also holds other things"
        if root.role != "variable":
            reason = "not a variable of the notebook"
        elif way != root.name:
            reason = f"{root.name} {reason}"
        elif self._sharing.includes(root.value):
            reason = "a part of it that has its own name"
        elif kind_of(root.value) or is_a(root.value, *_ARRAYS):
            reason = "shares some of its data"
        return Pin(root.name, "keep", reason, size, way, self._sharing.can_be_cut(root.name))


def _is_scalar(value: Any) -> bool:
    """Return whether it is a number or a short text.

    Equal ones are often one object, without being names for each other.
    """
    is_plain = any(type(value) is kind for kind in (type(None), bool, int, float, str, bytes))
    return is_plain and value.__sizeof__() < MIB


def detached(tensor: Any) -> Any:
    """Return `tensor.detach()`, without running a subclass's code."""
    native = imported("torch")._C
    with native.DisableTorchFunction():
        return native._TensorBase.detach(tensor)


def _tensor_field(tensor: Any, name: str) -> Any:
    native = imported("torch")._C
    with native.DisableTorchFunction():
        return getattr(native._TensorBase, name).__get__(tensor)


def _whole_buffers(array: Any) -> list[Any]:
    return [one for one in look_at(array).buffers if one.used is None or one.used >= one.size]


def _rows(frame: Any) -> int:
    stored = inspection.instance_dict(frame)
    if "_mgr" in stored:
        return len(stored["_mgr"].axes[-1])
    return int(stored["_df"].height() if "_df" in stored else stored["_s"].len())


def _items(value: Any) -> list[Any]:
    """Return all items of a plain container or an array of axes, and none of anything else."""
    kind = type(value)
    if any(kind is plain for plain in _PLAIN_CONTAINERS) and len(value) <= _MOST_ITEMS:
        return list(value.values() if kind is dict else value)
    is_array = kind is getattr(imported("numpy"), "ndarray", None)
    return list(value.flat) if is_array and value.dtype == "O" and value.size <= _MOST_ITEMS else []


def _figure_of(value: Any) -> Any:
    """Return the figure that a manager shows or an artist is in, or None."""
    stored = inspection.instance_dict(value)
    if is_a(value, "matplotlib.FigureManagerBase"):
        return inspection.instance_dict(stored.get("canvas")).get("figure")
    if is_a(value, "matplotlib.Figure"):
        return value
    is_artist = is_a(value, "matplotlib.Artist")
    return stored.get("_parent_figure", stored.get("figure")) if is_artist else None
