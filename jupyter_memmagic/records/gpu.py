"""A GPU and its allocators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.base import Record
from jupyter_memmagic.records.usage import Usage


class _Details(TypedDict, total=False):
    vendor: str
    shared_with_host: bool
    shared_total_bytes: int | None
    no_device_reason: str | None
    no_process_reason: str | None
    # What is known to be other programs' where the kernel is not listed, and its children's.
    others_bytes: int
    children_bytes: int


class Card(_Details):
    """What a GPU is, apart from its figures. `uuid` is empty where nobody knows it."""

    index: int
    uuid: str
    name: str
    total_bytes: int | None


@dataclass(frozen=True, slots=True, repr=False)
class Allocator(Record):
    """One framework's memory on one GPU. `reserved` is `in_use` plus the framework's cache.

    `split_bytes` of the cache cannot be released, since each block has a tensor in its other part.
    While the code ran, the card was full `retries` times, so that the cache was emptied, and in
    `refusals` of those that did not help. One that `preallocates` takes most of a card at once.
    """

    name: str
    in_use: Usage
    reserved: Usage = field(default_factory=Usage)
    cached_bytes: int | None = field(init=False)
    split_bytes: int | None = None
    retries: int | None = None
    refusals: int | None = None
    preallocates: bool = False

    def __post_init__(self) -> None:
        reserved, in_use = self.reserved.after_bytes, self.in_use.after_bytes
        cached = None if reserved is None or in_use is None else max(0, reserved - in_use)
        object.__setattr__(self, "cached_bytes", cached)


@dataclass(frozen=True, slots=True, repr=False)
class Gpu(Record):
    """One GPU: the whole `device`, this kernel with its children, and each allocator.

    `shared` is the host's RAM that it holds for this kernel, and `device_shared` for everyone.
    On a card they come on top of `process` and `device`; with `shared_with_host` they are parts
    of those. Either way the host's limit counts them already, so never add them to its figures.
    Other programs hold at least `others_bytes` at the end.
    """

    index: int
    uuid: str | None
    name: str
    total_bytes: int | None
    device: Usage
    process: Usage | None = None
    allocators: list[Allocator] = field(default_factory=list)
    shared_with_host: bool = False
    shared: Usage | None = None
    device_shared: Usage | None = None
    shared_total_bytes: int | None = None
    others_bytes: int = 0


@dataclass(frozen=True, slots=True)
class CardAccounts:
    """A GPU's memory by its use. Where `used_bytes` is known, the parts add up to it."""

    index: int
    name: str
    used_bytes: int | None
    total_bytes: int | None
    parts: dict[str, int]
    notes: list[str]


def held_by_others(card: Card, used: int | None, ours: int | None) -> int:
    """Return the least that other programs hold. What is merely not known as ours is left out."""
    return card.get("others_bytes", 0) if used is None or ours is None else max(0, used - ours)


def build_gpu(
    card: Card, usage_of: Callable[[str], Usage], allocators: Sequence[Allocator] = ()
) -> Gpu:
    """Return a card's record. `usage_of` gives the usage of a part, such as `figures.DEVICE`."""

    def known(part: str) -> Usage | None:
        usage = usage_of(part)
        return None if usage.after_bytes is None else usage

    return Gpu(
        index=card["index"],
        uuid=card["uuid"] or None,
        name=card["name"],
        total_bytes=card["total_bytes"],
        device=usage_of(figures.DEVICE),
        process=known(figures.PROCESS),
        allocators=list(allocators),
        shared_with_host=card.get("shared_with_host", False),
        shared=known(figures.SHARED),
        device_shared=known(figures.DEVICE_SHARED),
        shared_total_bytes=card.get("shared_total_bytes"),
        others_bytes=held_by_others(
            card, usage_of(figures.DEVICE).after_bytes, usage_of(figures.PROCESS).after_bytes
        ),
    )
