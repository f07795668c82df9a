"""Finds a function in a loaded library, also one that the library does not export."""

import mmap
import struct

from jupyter_memmagic.probes.mappings import Mapping

_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_SECTION, _SYMBOL = struct.Struct("<4xI8xQQQI20x"), struct.Struct("<4xB1xHQQ")
_SYMBOL_TABLES, _FUNCTION = (2, 11), 2


def find_function(name: bytes, code: Mapping) -> int | None:
    """Return a function's address, given the executable mapping of its library.

    The file may have been replaced since it was loaded, so the function's bytes in the file must be
    those in memory.
    """
    try:
        with (
            open(code.path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image,
            open("/proc/self/mem", "rb", buffering=0) as memory,
        ):
            offset, size = _place_in_file(name, image)
            address = code.start + offset - code.offset
            if size and code.start <= address <= code.end - size:
                memory.seek(address)
                return address if memory.read(size) == image[offset : offset + size] else None
    except (OSError, ValueError, IndexError, struct.error):
        pass
    return None


def _place_in_file(name: bytes, image: mmap.mmap) -> tuple[int, int]:
    """Return the function's offset and size, or zeros."""
    if image[:6] != _ELF_64_LITTLE_ENDIAN:
        return 0, 0
    first, count = struct.unpack_from("<40xQ12xH", image)
    sections = [_SECTION.unpack_from(image, first + i * _SECTION.size) for i in range(count)]
    for kind, _, start, size, names in sections:
        if kind not in _SYMBOL_TABLES:
            continue
        _, _, names_start, names_size, _ = sections[names]
        found = image.find(name + b"\0", names_start, names_start + names_size)
        # An entry starts with the place of its name.
        key, at = struct.pack("<I", max(0, found - names_start)), start - 1
        while found >= 0 and (at := image.find(key, at + 1, start + size)) >= 0:
            if (at - start) % _SYMBOL.size == 0:
                info, section, address, length = _SYMBOL.unpack_from(image, at)
                if info & 0xF == _FUNCTION:
                    return address - sections[section][1] + sections[section][2], length
    return 0, 0
