"""Splits what models take into weights, gradients and optimizer state."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jupyter_memmagic.heap.buffers import Buffer
from jupyter_memmagic.heap.contents import ModelTensor
from jupyter_memmagic.records.holder import MAPPED_FILE, ModelMemory

# It gives None for a tensor that could not be sized.
BuffersOf = Callable[[Any], Sequence[Buffer] | None]


def split_models(
    tensors: Iterable[ModelTensor], buffers_of: BuffersOf, is_complete: bool
) -> list[ModelMemory]:
    """Return the bytes of weights, gradients and optimizer state on each device.

    Each buffer counts once, so tied weights and views of one flat buffer do too.
    """
    uses: dict[tuple[str, int], tuple[str, int]] = {}
    for tensor in tensors:
        buffers = buffers_of(tensor.value)
        is_complete &= buffers is not None
        uses |= {(one.device, one.address): (tensor.use, one.size) for one in buffers or ()}
    sizes: dict[str, Counter[str]] = defaultdict(Counter)
    for (device, _), (use, size) in uses.items():
        sizes[device][use] += size
    return [
        ModelMemory(device, of["weights"], of["gradients"], of["optimizer"], None, is_complete)
        for device, of in sizes.items()
        if device != MAPPED_FILE
    ]


def split_holder(
    inside: Sequence[ModelTensor],
    outside: Sequence[ModelTensor],
    buffers_of: BuffersOf,
    sizes: Mapping[str, float],
    is_complete: bool,
) -> list[ModelMemory]:
    """Split a holder of these `sizes`. The state for its weights counts wherever it is kept."""
    own = {model.device: model.bytes for model in split_models(inside, buffers_of, True)}
    weights = {id(tensor.value) for tensor in inside if tensor.use == "weights"}
    tensors = [*inside, *(tensor for tensor in outside if id(tensor.weight) in weights)]
    return [
        replace(m, other_bytes=max(0, int(sizes.get(m.device, 0)) - own.get(m.device, 0)))
        for m in split_models(tensors, buffers_of, is_complete)
    ]
