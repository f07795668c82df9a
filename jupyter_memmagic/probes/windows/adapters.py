"""The graphics adapters, with their names and sizes, from DXGI. No device is created."""

import ctypes
import itertools
from ctypes import POINTER, byref, c_char_p, c_int32, c_size_t, c_uint32, c_void_p, c_wchar
from typing import Any, NamedTuple

from jupyter_memmagic.probes.gpu_device import VENDORS
from jupyter_memmagic.probes.windows.libraries import function
from jupyter_memmagic.records.units import MIB

_IID_FACTORY_1 = bytes.fromhex("78ae0a77 6ff2 ba4d a829253c83d1b387")
# Slots in the method tables of IUnknown, IDXGIFactory1 and IDXGIAdapter1.
_RELEASE, _ENUM_ADAPTERS_1, _GET_DESC_1 = 2, 12, 10
_SOFTWARE = 2
_MICROSOFT = 0x1414
_Method = getattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE)


class _Description(ctypes.Structure):
    """DXGI_ADAPTER_DESC1."""

    _fields_ = (
        ("name", c_wchar * 128),
        ("vendor", c_uint32),
        ("model", c_uint32 * 3),
        ("dedicated", c_size_t),
        ("set_aside", c_size_t),
        ("shared", c_size_t),
        ("luid_low", c_uint32),
        ("luid_high", c_uint32),
        ("flags", c_uint32),
    )


class Adapter(NamedTuple):
    luid: int
    name: str
    vendor: str
    dedicated: int
    shared: int

    @property
    def integrated(self) -> bool:
        """Guess whether it shares RAM, which DXGI does not say: by size, or by AMD's names."""
        by_name = self.vendor == "amd" and self.name.endswith("Graphics")
        return by_name or self.dedicated <= 512 * MIB


def list_adapters() -> list[Adapter]:
    factory = c_void_p()
    try:
        create = function("dxgi", "CreateDXGIFactory1", c_int32, c_char_p, POINTER(c_void_p))
    except (OSError, AttributeError):  # Some server images have no graphics at all.
        return []
    if create(_IID_FACTORY_1, factory) < 0:
        return []
    found = []
    for number in itertools.count():
        adapter, about = c_void_p(), _Description()
        if _call(factory, _ENUM_ADAPTERS_1, c_void_p(number), byref(adapter)) < 0:
            break
        described = _call(adapter, _GET_DESC_1, byref(about)) >= 0
        _call(adapter, _RELEASE)
        if described and not about.flags & _SOFTWARE and about.vendor != _MICROSOFT:
            luid, vendor = about.luid_high << 32 | about.luid_low, VENDORS.get(about.vendor, "")
            sizes = about.dedicated + about.set_aside, about.shared
            found.append(Adapter(luid, about.name.strip(), vendor, *sizes))
    _call(factory, _RELEASE)
    return found


def _call(instance: c_void_p, slot: int, *arguments: Any) -> int:
    methods = ctypes.cast(instance, POINTER(POINTER(c_void_p))).contents
    method = _Method(c_int32, c_void_p, *[c_void_p] * len(arguments))(methods[slot])
    return int(method(instance, *arguments))
