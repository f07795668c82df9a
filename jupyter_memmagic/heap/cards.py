"""Accounts for the memory of each GPU, up to the figure that nvidia-smi shows."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jupyter_memmagic.probes.cuda_devices import cuda_environment, find_card, uuid_from_driver
from jupyter_memmagic.probes.frameworks import all_frameworks
from jupyter_memmagic.probes.frameworks.base import AllocatorReading, FrameworkDevice
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.census import Census
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.gpu import Card, CardAccounts, held_by_others
from jupyter_memmagic.records.units import GIB, MIB, format_size
from jupyter_memmagic.safety import faults

_USES = {
    "weights": "weights",
    "gradients": "gradients",
    "optimizer": "optimizer state",
    "variable": "other variables",
    "graph": "kept autograd graphs",
    "output": "IPython's output cache",
    "traceback": "the last error",
}
_UNHELD = "tensors with no holder found"
_RELEASABLE, _SPLIT = "cache that %memfree releases", "cache in split blocks, not releasable"
_SET_ASIDE = "set aside for later tensors"
# These take memory straight from the driver.
_LIBRARIES = (
    *("xgboost", "lightgbm", "catboost", "cudf", "cuml", "rmm", "numba", "faiss"),
    *("llama_cpp", "onnxruntime", "tensorrt", "ctranslate2"),
)
_MATERIAL_BYTES = 64 * MIB


class DriverView(NamedTuple):
    """The recorder's cards, and its figures for them."""

    cards: Sequence[Card]
    sizes: Sizes


@dataclass(slots=True)
class _Ledger:
    card: Card
    readings: list[tuple[str, AllocatorReading]] = field(default_factory=list)
    uses: Counter[str] = field(default_factory=Counter)


def read_allocators() -> list[tuple[str, AllocatorReading]]:
    """Return each reading with its framework's name."""
    found = []
    for framework in all_frameworks():
        with faults.isolated(f"Figures from {framework.name} are missing"):
            found += [(framework.name, reading) for reading in framework.read()]
    return found


def releasable(framework: str, reading: AllocatorReading) -> int:
    """Return what emptying a cache gives back. TensorFlow and JAX never do."""
    if framework not in ("torch", "cupy") or reading.reserved is None:
        return 0
    return max(0, reading.reserved - reading.in_use - (reading.split or 0))


def account_for_cards(census: Census, driver: DriverView) -> list[CardAccounts]:
    """Return the accounts of the GPUs that the kernel uses, or may be using."""
    ledgers = {card["uuid"]: _Ledger(card) for card in driver.cards}
    readings = read_allocators()

    def ledger_of(device: FrameworkDevice) -> _Ledger:
        if device.kind == "cuda" and not device.uuid:
            device = device._replace(uuid=uuid_from_driver(device.ordinal))
        key = find_card(device, driver.cards, cuda_environment())
        key = key or f"{device.kind}:{device.ordinal}"
        name = f"{device.name} ({key})" if device.name else key
        card = Card(index=device.ordinal, uuid="", name=name, total_bytes=device.total)
        return ledgers.setdefault(key, _Ledger(card))

    for framework, reading in readings:
        ledger_of(reading.device).readings.append((framework, reading))
    for name, uses in census.gpu_uses.items():
        device = _device_named(name, [reading.device for _, reading in readings])
        ledger_of(device).uses.update({use: int(size) for use, size in uses.items()})
    return [found for one in ledgers.values() if (found := _account(one, driver.sizes))]


def _device_named(name: str, known: list[FrameworkDevice]) -> FrameworkDevice:
    """Return the device that a tensor's name for it means.

    PyTorch calls a ROCm device `cuda:0` too, and TensorFlow and JAX call any device `gpu:0`.
    """
    kind, _, number = name.partition(":")
    kinds = ("cuda", "rocm", "other") if kind in ("cuda", "gpu") else (kind,)
    ordinal = int(number) if number.isdecimal() else 0
    same = (device for device in known if device.kind in kinds and device.ordinal == ordinal)
    return next(same, FrameworkDevice(kinds[0], ordinal))


def _account(ledger: _Ledger, sizes: Sizes) -> CardAccounts | None:
    card, parts = ledger.card, _framework_parts(ledger)
    used = sizes.get(figures.gpu_figure(card["uuid"], figures.DEVICE))
    ours = sizes.get(figures.gpu_figure(card["uuid"], figures.PROCESS))
    ours = None if card.get("no_process_reason") else ours
    others, counted = held_by_others(card, used, ours), sum(parts.values())
    children = card.get("children_bytes", 0) if ours else 0
    at_most = ours if ours is not None else None if used is None else used - others
    if not (counted or ours or (ours is None and (at_most or 0) >= _MATERIAL_BYTES)):
        return None
    rest = max(0, (at_most or 0) - children - counted)
    parts[_name_of_rest(ledger, ours is not None)] = rest
    parts |= {"child processes": children, "other programs": others}
    notes = list(_notes(ledger, parts, rest, is_listed=ours is not None or used is None))
    if used is not None and counted > used + _MATERIAL_BYTES:
        notes.append(f"That is more than the {format_size(used)} on the card: the rest is in RAM.")
    return CardAccounts(card["index"], card["name"], used, card["total_bytes"], parts, notes)


def _framework_parts(ledger: _Ledger) -> dict[str, int]:
    readings = [reading for _, reading in ledger.readings]
    # A sampled container may seem larger than it is. A pluggable allocator gives no reading.
    left = sum(r.in_use for r in readings) if readings else sum(ledger.uses.values())
    parts = {}
    for use, name in _USES.items():
        parts[name] = min(ledger.uses[use], left)
        left -= parts[name]
    cached = sum(max(0, r.reserved - r.in_use) for r in readings if r.reserved is not None)
    free = sum(releasable(*one) for one in ledger.readings)
    split = sum(reading.split or 0 for reading in readings)
    return parts | {
        _UNHELD: left,
        _RELEASABLE: free,
        _SPLIT: split,
        _SET_ASIDE: cached - free - split,
    }


def _name_of_rest(ledger: _Ledger, is_listed: bool) -> str:
    names = [f"{name}'s reserve" for name, one in ledger.readings if one.reserved is None]
    names += ["CUDA context" if ledger.card.get("vendor") == "nvidia" else "context"]
    names += ["other libraries"] if is_listed else ["other libraries", "maybe other programs"]
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _notes(ledger: _Ledger, parts: dict[str, int], rest: int, is_listed: bool) -> Iterator[str]:
    total = ledger.card["total_bytes"] or sum(parts.values())
    large = max(_MATERIAL_BYTES, total / 20)
    if parts[_USES["output"]] + parts[_USES["traceback"]] >= large:
        yield "`%memfree` releases what the last error and IPython's outputs hold on the GPU."
    if parts[_USES["graph"]] >= large:
        yield (
            "A loss or output keeps all that `backward()` would need. "
            "Keep `loss.item()` or `output.detach()` instead, or delete it."
        )
    if parts[_UNHELD] >= large + _MATERIAL_BYTES:
        yield (
            "Tensors with no holder are either no longer used, and `%memfree` frees them, "
            "or belong to a library itself."
        )
    if parts[_SPLIT] >= large:
        yield (
            "A split block is partly in use. PyTorch can put new tensors in the rest of it, "
            "but cannot give it back to the GPU until all of it is free."
        )
    if not is_listed and rest >= large:
        yield (
            "The driver does not say how much of the GPU this kernel uses. "
            "That is usual in a container or WSL."
        )
    loaded = [f"`{name}`" for name in _LIBRARIES if name in sys.modules]
    # No context is known to be larger.
    if loaded and rest > min(1.5 * GIB, total / 8):
        yield f"{', '.join(loaded)} can take GPU memory that we cannot trace to a variable."
