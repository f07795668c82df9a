"""From a timeline to a best guess, a safe figure and the largest batch."""

from dataclasses import dataclass, field

from jupyter_memmagic.estimation.allocators import bfc_allocator_peak, caching_allocator_peak
from jupyter_memmagic.estimation.cards import Card, find_card
from jupyter_memmagic.estimation.growth import Growth
from jupyter_memmagic.estimation.overhead import context_bytes
from jupyter_memmagic.estimation.timeline import Kind, Timeline
from jupyter_memmagic.records.units import MIB

# Kernels that load on first use.
LOADED_CODE_BYTES = 8 * MIB
# Identical runs have differed by 16%. With convolutions, runs have passed the replay by 21%.
_MARGIN, _MARGIN_UNCHECKED = 0.15, 0.25
_WORKSPACE_MARGIN = 0.05
# TensorFlow sizes its one region by what is free at its start. In published logs, cards in
# desktops and laptops lose about this much more than those in servers.
_FIXED_MARGIN_BYTES = {"pytorch": 96 * MIB, "tensorflow": 512 * MIB}
_LARGEST_BATCH = 2**30


def best_guess(timeline: Timeline, framework: str, card: Card | None) -> int:
    """Context included. On a card too small, what the step would take on a larger one."""
    context = context_bytes(framework, card)
    # On real runs a convolution's workspace mostly fits in blocks that are cached already.
    plain = _without_workspace(timeline)
    room = None if card is None else card.bytes - context - LOADED_CODE_BYTES
    squeezed = (
        None if room is None or framework != "pytorch" else caching_allocator_peak(plain, room)
    )
    return context + LOADED_CODE_BYTES + (squeezed or _reserved(plain, framework))


def safe_figure(timeline: Timeline, framework: str) -> int:
    """Context left out."""
    margin = _MARGIN_UNCHECKED if timeline.traits or framework != "pytorch" else _MARGIN
    safe = _reserved(_without_workspace(timeline), framework) * (1 + margin)
    if Kind.WORKSPACE in timeline.kinds:
        # TensorFlow has no cache for a workspace to fit into, so it gets the whole margin too.
        margin = _WORKSPACE_MARGIN if framework == "pytorch" else margin
        safe = max(safe, _reserved(timeline, framework) * (1 + margin))
    return int(safe) + LOADED_CODE_BYTES + _FIXED_MARGIN_BYTES[framework]


def _without_workspace(timeline: Timeline) -> Timeline:
    return timeline.resized(lambda size, kind: 0 if kind is Kind.WORKSPACE else size)


def _reserved(timeline: Timeline, framework: str) -> int:
    replay = caching_allocator_peak if framework == "pytorch" else bfc_allocator_peak
    return replay(timeline) or 0


@dataclass(frozen=True, slots=True)
class Sizer:
    """Answers for any batch size. It holds no object of the user's."""

    growth: Growth
    framework: str
    _safe: dict[int, int] = field(default_factory=dict)

    def safe(self, batch: int, card: Card | None) -> int:
        if batch not in self._safe:
            self._safe[batch] = safe_figure(self.growth.at(batch), self.framework)
        return self._safe[batch] + context_bytes(self.framework, card, safe=True)

    def max_batch(self, gpu: str | int) -> int:
        return self.largest_batch(find_card(gpu))

    def largest_batch(self, card: Card) -> int:
        """A batch that is safe while the next is not, or 0.

        The need is close to a straight line, so this interpolates, and bisects if that stalls.
        """
        capacity = card.bytes
        if self.safe(1, card) > capacity:
            return 0
        low, high = 1, 64
        while (need := self.safe(high, card)) <= capacity:
            if high == _LARGEST_BATCH:
                return high
            rise = max(1, need - self.safe(1, card))
            ahead = int(high * 1.1 * (capacity - need) / rise)
            low, high = high, min(high + max(ahead, high // 8), 64 * high, _LARGEST_BATCH)
        stalled = False
        while (width := high - low) > 1:
            below, above = self.safe(low, card), self.safe(high, card)
            step = width // 2 if stalled else width * (capacity - below) // (above - below)
            middle = min(max(low + step, low + 1), high - 1)
            low, high = (middle, high) if self.safe(middle, card) <= capacity else (low, middle)
            stalled = not stalled and high - low > width // 2
        return low
