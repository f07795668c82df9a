"""Turns raw allocations into the stacks and layers that users see."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from jupyter_memmagic.records.stack import AllocationStack, Frame, Layer
from jupyter_memmagic.records.units import KIB
from jupyter_memmagic.tracing.deep.allocation import Allocation
from jupyter_memmagic.tracing.deep.layers import KnownLayer
from jupyter_memmagic.tracing.sources import Place, Sources, Stack, is_ours

_MAX_STACKS, _MAX_LAYERS = 300, 50
_SMALLEST_BYTES = 16 * KIB
# Every module's call goes through these, so they tell nothing.
_MODULE_CALLS = ("_wrapped_call_impl", "_call_impl")
_KERNELS = tuple(f"{os.sep}{name}{os.sep}" for name in ("IPython", "ipykernel", "memray"))

_Key = tuple[str, Stack]


def summarize(
    allocations: Iterable[Allocation], sources: Sources, layers: Mapping[str, KnownLayer]
) -> tuple[list[AllocationStack], list[Layer]]:
    """Return the stacks and the layers, the costliest first."""
    peak, kept, by_layer = Counter[_Key](), Counter[_Key](), Counter[str]()
    for device, raw, peak_bytes, kept_bytes in allocations:
        if (stack := _from_users_code(raw, sources, layers)) is not None:
            peak[device, stack] += peak_bytes
            kept[device, stack] += kept_bytes
            innermost = next((p.function for p in stack[::-1] if p.function in layers), "")
            by_layer[innermost] += peak_bytes
    stacks = [
        AllocationStack(
            device, at_peak, at_end, [_frame(place, sources, layers) for place in stack]
        )
        for (device, stack), (at_peak, at_end) in _merge_small(peak, kept, sources).items()
        if max(at_peak, at_end) >= _SMALLEST_BYTES
    ]
    costs = [Layer(k.name, k.type, by_layer[key], k.weights_bytes) for key, k in layers.items()]
    costs = [layer for layer in costs if _cost(layer) >= _SMALLEST_BYTES]
    stacks.sort(key=lambda stack: (-stack.peak_bytes, -stack.kept_bytes))
    return stacks, sorted(costs, key=_cost, reverse=True)[:_MAX_LAYERS]


def _cost(layer: Layer) -> int:
    return layer.peak_bytes + layer.weights_bytes


def _from_users_code(
    stack: Stack, sources: Sources, layers: Mapping[str, KnownLayer]
) -> Stack | None:
    """Return it without the kernel's frames; None for the kernel's own work, and for ours."""
    first = next((n for n, place in enumerate(stack) if sources.is_users(place.filename)), None)
    if first is None and any(
        is_ours(place.filename) or any(kernel in place.filename for kernel in _KERNELS)
        for place in stack
    ):
        return None
    return tuple(
        place._replace(line=0) if place.function in layers else place
        for place in stack[first or 0 :]
        if place.function in layers
        or not (is_ours(place.filename) or place.function in _MODULE_CALLS)
    )


def _merge_small(
    peak: Counter[_Key], kept: Counter[_Key], sources: Sources
) -> dict[_Key, list[int]]:
    """Keep the largest stacks whole, and end the others at the user's line. No byte is lost."""
    ranked = sorted(peak, key=lambda key: -max(peak[key], kept[key]))
    merged: dict[_Key, list[int]] = defaultdict(lambda: [0, 0])
    for rank, (device, stack) in enumerate(ranked):
        sizes = peak[device, stack], kept[device, stack]
        if rank >= _MAX_STACKS or max(sizes) < _SMALLEST_BYTES:
            users = (n + 1 for n, place in enumerate(stack) if sources.is_users(place.filename))
            stack = stack[: max(users, default=0)]
        merged[device, stack] = [a + b for a, b in zip(merged[device, stack], sizes, strict=True)]
    return merged


def _frame(place: Place, sources: Sources, layers: Mapping[str, KnownLayer]) -> Frame:
    if layer := layers.get(place.function):
        name = layer.name if layer.name == layer.type else f"{layer.name} ({layer.type})"
        return Frame(name, "", 0, "layer")
    return sources.frame(place)
