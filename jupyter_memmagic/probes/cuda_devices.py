"""Which card a CUDA device number means. NVML numbers the cards differently."""

import ctypes
import os
import sys
import uuid
from collections.abc import Mapping, Sequence
from typing import Any


def uuid_from_driver(ordinal: int) -> str | None:
    """Ask the CUDA driver, if a framework has started it. These calls never start it."""
    if sys.platform != "linux":
        return None
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
        # Only _v2 gives a MIG instance's own id.
        get_uuid = getattr(driver, "cuDeviceGetUuid_v2", None) or driver.cuDeviceGetUuid
    except (OSError, AttributeError):
        return None
    device, raw = ctypes.c_int(), ctypes.create_string_buffer(16)
    if driver.cuDeviceGet(ctypes.byref(device), ordinal) or get_uuid(raw, device):
        return None
    return str(uuid.UUID(bytes=raw.raw))


def match_uuid(wanted: str, cards: Sequence[Mapping[str, Any]]) -> str | None:
    """The card with this UUID. CUDA and PyTorch leave out NVML's `GPU-` or `MIG-` prefix."""
    bare = wanted.removeprefix("GPU-").removeprefix("MIG-")
    return next((str(card["uuid"]) for card in cards if card["uuid"][4:] == bare), None)


def guess_uuid(
    ordinal: int, cards: Sequence[Mapping[str, Any]], environment: Mapping[str, str]
) -> str | None:
    """Work the card out from the environment, or give None where the order is not certain."""
    # CUDA puts the fastest card first, which is NVML's order only among equal cards.
    same_order = (
        environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
        or len({card["name"] for card in cards}) == 1
    )
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    entries = [str(i) for i in range(len(cards))] if listed is None else listed.split(",")
    entries = [entry.strip() for entry in entries]
    if len(set(entries)) < len(entries):
        return None
    visible = []
    for entry in entries:
        if entry.isdecimal():
            matches = [card for card in cards if card["index"] == int(entry)]
        elif entry.startswith(("GPU-", "MIG-")):
            matches = [card for card in cards if card["uuid"].startswith(entry)]
        else:
            matches = []
        if len(matches) != 1:
            break  # An invalid entry ends the list.
        visible.append(str(matches[0]["uuid"]) if same_order or not entry.isdecimal() else None)
    return visible[ordinal] if ordinal < len(visible) else None
