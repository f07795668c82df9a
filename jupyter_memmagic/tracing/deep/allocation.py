"""What a source of stacks reports."""

from typing import NamedTuple

from jupyter_memmagic.tracing.sources import Stack


class Allocation(NamedTuple):
    """Bytes that one stack, outermost first, had alive at its device's peak and at the end."""

    device: str
    stack: Stack
    peak_bytes: int = 0
    kept_bytes: int = 0


class Unavailable(Exception):
    """A source cannot record. The message says why, and what to do."""
