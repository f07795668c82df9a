"""The births and deaths of a step's blocks of memory. It holds numbers and names only."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from enum import Enum, auto


class Kind(Enum):
    WEIGHT = auto()
    GRADIENT = auto()
    STATE = auto()  # The optimizer's.
    ACTIVATION = auto()  # The batch, what is computed from it, and the gradients of that.
    UPDATE = auto()  # The optimizer's temporaries.
    LIBRARY = auto()  # Scratch space that a kernel always takes.
    WORKSPACE = auto()  # What a step may or may not take, such as cuDNN's for a convolution.


TENSORS = frozenset(Kind) - {Kind.LIBRARY, Kind.WORKSPACE}


@dataclass
class Timeline:
    """Blocks are numbered by birth. Event `n` allocates block n, and `~n` frees it."""

    events: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    kinds: list[Kind] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)
    # What the tracer had to assume, in sentences for the user.
    notes: list[str] = field(default_factory=list)
    # Which of "convolution", "recurrent", "mixed" and "approximate" apply. They set the margin.
    traits: set[str] = field(default_factory=set)

    def allocate(self, size: int, kind: Kind, layer: str = "") -> int:
        block = len(self.sizes)
        self.events.append(block)
        self.sizes.append(size)
        self.kinds.append(kind)
        self.layers.append(layer)
        return block

    def free(self, block: int) -> None:
        self.events.append(~block)

    def borrow(self, *sizes: int, kind: Kind = Kind.LIBRARY) -> None:
        """Blocks that last for one operation."""
        for block in [self.allocate(size, kind) for size in sizes if size]:
            self.free(block)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def peak(self, kinds: Collection[Kind] = TENSORS) -> int:
        return self._summit(kinds)[0]

    def layers_at_peak(self, kind: Kind) -> dict[str, int]:
        """Bytes of this kind by layer, at the moment when the kind is at its highest."""
        live: set[int] = set()
        for event in self.events[: self._summit({kind})[1] + 1]:
            if event >= 0:
                live.add(event)
            else:
                live.discard(~event)
        found: dict[str, int] = {}
        for block in sorted(live):
            if self.kinds[block] is kind:
                found[self.layers[block]] = found.get(self.layers[block], 0) + self.sizes[block]
        return found

    def resized(self, size_of: Callable[[int, Kind], int]) -> "Timeline":
        return replace(self, sizes=list(map(size_of, self.sizes, self.kinds)))

    def repeat_from(self, start: int, times: int) -> None:
        """Run the step that began at event `start` again, if it is in a steady state.

        It is if it leaves behind the same blocks as it found and freed. Tracing further steps
        would give the same events, but an allocator's cache takes a few steps to settle.
        """
        step = self.events[start:]
        born = {event for event in step if event >= 0}
        died = {~event for event in step if event < 0}
        inherited, left = sorted(died - born), sorted(born - died)
        if [self.sizes[b] for b in inherited] != [self.sizes[b] for b in left]:
            return
        renamed = {block: block for block in left}
        for _ in range(times):
            renamed = {old: renamed[new] for old, new in zip(inherited, left, strict=True)}
            for event in step:
                if event < 0:
                    self.free(renamed[~event])
                else:
                    renamed[event] = self.allocate(
                        self.sizes[event], self.kinds[event], self.layers[event]
                    )

    def _summit(self, kinds: Collection[Kind]) -> tuple[int, int]:
        wanted = tuple(kinds)
        sizes = [s if k in wanted else 0 for s, k in zip(self.sizes, self.kinds, strict=True)]
        now = highest = moment = 0
        for position, event in enumerate(self.events):
            now += sizes[event] if event >= 0 else -sizes[~event]
            if now > highest:
                highest, moment = now, position
        return highest, moment
