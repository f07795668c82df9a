"""The part of a card that a framework's allocator never gets."""

from jupyter_memmagic.estimation.cards import Card
from jupyter_memmagic.records.units import GIB, MIB

# The driver's reserve and one CUDA context, by the largest card that each applies to. Published
# start-up logs and error messages from Linux show 400 to 560, 560 to 750 and 1,050 to 1,450 MiB.
_CONTEXT_BYTES = ((16 * GIB, 512 * MIB), (32 * GIB, 768 * MIB))
_LARGE_CARD_CONTEXT_BYTES = 1280 * MIB
# What TensorFlow leaves for CUDA's libraries, by compute capability: MinSystemMemory in
# tensorflow/core/common_runtime/gpu/gpu_device.cc.
_HELD_BACK_BYTES = {6: 500 * MIB, 7: 1050 * MIB, 8: 1536 * MIB, 9: 1800 * MIB}
_SMALL_CARD_BYTES, _SMALL_CARD_HELD_BACK_BYTES = 2 * GIB, 225 * MIB


def context_bytes(framework: str, card: Card | None, safe: bool = False) -> int:
    """A card known only by its size is guessed to be middle-aged, but may be a recent one."""
    capacity = card.bytes if card else 8 * GIB
    fitting = (size for most, size in _CONTEXT_BYTES if capacity <= most)
    context = next(fitting, _LARGE_CARD_CONTEXT_BYTES)
    if framework != "tensorflow":
        return context
    if capacity - context < _SMALL_CARD_BYTES:
        return context + _SMALL_CARD_HELD_BACK_BYTES
    return context + _HELD_BACK_BYTES[(card and card.generation) or (8 if safe else 7)]
