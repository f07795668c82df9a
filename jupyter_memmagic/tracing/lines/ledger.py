"""Keeps count of the memory that each line, or phase, has taken and not given back."""

from collections import defaultdict
from itertools import takewhile
from typing import Generic, NamedTuple, TypeVar

from jupyter_memmagic.records.reading import When

_Step = TypeVar("_Step")

_MAX_BLOCKS = 2000


class Share(NamedTuple):
    """The figure when the line first grew it, what the line still holds, and its most."""

    base: int
    kept: int
    most: int


class Owners(Generic[_Step]):
    """Finds who is sure to have moved a figure that cannot always be read at once."""

    def __init__(self) -> None:
        # For each such figure, what has been running all the time since it was last read.
        self._unread: dict[str, tuple[_Step, ...]] = {}

    def of(self, figure: str, running: tuple[_Step, ...], when: When) -> tuple[_Step, ...]:
        """Call it at each reading, with what ran since the one before."""
        owner = running
        if figure in self._unread:
            pairs = zip(self._unread.pop(figure), running, strict=False)
            owner = tuple(step for step, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if when != "now":
            self._unread[figure] = running if when == "lately" else owner
        return owner


class Ledger(Generic[_Step]):
    """Growth that has not been given back, for each line and for each of its callers.

    A fall cancels a rise of its size, else the latest.
    """

    def __init__(self) -> None:
        self._blocks: list[tuple[tuple[_Step, ...], int]] = []
        self._open = False
        self._kept: dict[tuple[_Step, ...], int] = defaultdict(int)
        self._most: dict[tuple[_Step, ...], int] = defaultdict(int)
        self._base: dict[tuple[_Step, ...], int] = {}

    def grow(self, owner: tuple[_Step, ...], size: int, base: int) -> None:
        if size:
            self._credit(owner, size)
            for depth in range(len(owner)):
                self._base.setdefault(owner[: depth + 1], base)
            if self._open and self._blocks[-1][0] == owner:
                size += self._blocks.pop()[1]
            self._blocks.append((owner, size))
            del self._blocks[:-_MAX_BLOCKS]  # The oldest are taken to stay for good.
        self._open = size > 0

    def shrink(self, size: int) -> None:
        self._open = self._open and not size
        while size and self._blocks:
            recent = range(len(self._blocks) - 1, max(-1, len(self._blocks) - 9), -1)
            index = next((i for i in recent if abs(self._blocks[i][1] - size) < size / 10), -1)
            owner, held = self._blocks[index]
            freed = min(held, size)
            self._credit(owner, -freed)
            size -= freed
            if freed == held:
                del self._blocks[index]
            else:
                self._blocks[index] = (owner, held - freed)

    def shares(self) -> dict[tuple[_Step, ...], Share]:
        return {p: Share(base, self._kept[p], self._most[p]) for p, base in self._base.items()}

    def _credit(self, owner: tuple[_Step, ...], size: int) -> None:
        for path in (owner[: depth + 1] for depth in range(len(owner))):
            self._kept[path] += size
            self._most[path] = max(self._most[path], self._kept[path])
