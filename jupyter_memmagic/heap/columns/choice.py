"""What pandas and Polars share in choosing a smaller type for a column."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jupyter_memmagic.heap import clock
from jupyter_memmagic.records.column import Change
from jupyter_memmagic.safety import signals

SLICE_ROWS = 2**16
# Beyond this, float32 skips whole numbers, and so would merge identifiers or times.
FLOAT32_EXACT = 2**24
FLOAT32_SMALLEST = 1.2e-38


class OutOfTime(Exception):
    """The deadline passed before all of a column was read."""


class Choice(NamedTuple):
    dtype: str
    bytes: int
    change: Change

    def at_least_32_bits(self, rows: int) -> "Choice":
        """Return it with 32 bits in place of 8 or 16, in which everyday products overflow."""
        narrow = re.fullmatch(r"[uU]?([iI]nt)(8|16)(.*)", self.dtype)
        if narrow is None:
            return self
        added = rows * (32 - int(narrow[2])) // 8
        return self._replace(dtype=f"{narrow[1]}32{narrow[3]}", bytes=self.bytes + added)


class Integer(NamedTuple):
    name: str
    width: int

    @property
    def capitalised(self) -> str:
        """Its name in Polars, and in pandas where values may be missing."""
        return self.name.replace("u", "U").replace("i", "I")


def narrowest_integer(low: float, high: float) -> Integer | None:
    """Return the smallest integer type that holds this range, or None.

    It is unsigned only where that is narrower, since subtraction wraps around in it.
    """
    for width in (1, 2, 4, 8):
        bits = 8 * width
        if -(2 ** (bits - 1)) <= low and high < 2 ** (bits - 1):
            return Integer(f"int{bits}", width)
        if low >= 0 and high < 2**bits and width < 8:
            return Integer(f"uint{bits}", width)
    return None


def slices(rows: int, deadline: float, step: int = SLICE_ROWS) -> Iterator[slice]:
    """Yield slices that cover all rows, spread out from the start. Raises OutOfTime."""
    starts = range(0, rows, step)
    for turn, start in enumerate(s for first in range(16) for s in starts[first::16]):
        if turn and (clock.now() > deadline or signals.stopping()):
            raise OutOfTime
        yield slice(start, min(start + step, rows))
