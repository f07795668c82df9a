"""Reading the small text files of /proc and /sys."""

import os
import re

from jupyter_memmagic.records.units import KIB

_KILOBYTE_FIELD = re.compile(rb"^(\w+):\s+(\d+) kB", re.MULTILINE)


def read_file(path: str) -> bytes:
    """Return a file's content, or nothing: such files come and go with processes and kernels."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return b"".join(iter(lambda: os.read(descriptor, 16384), b""))
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def read_number(path: str) -> int | None:
    text = read_file(path).strip()
    return int(text) if text.isdigit() else None


def read_sizes(path: str) -> dict[str, int]:
    """Return every `Name: 12 kB` field of a file, in bytes."""
    fields = _KILOBYTE_FIELD.findall(read_file(path))
    return {name.decode(): int(size) * KIB for name, size in fields}


def size_field(content: bytes, name: bytes) -> int | None:
    """Return one `Name: 12 kB` field in bytes. That is far cheaper than parsing them all."""
    start = content.find(name)
    if start < 0:
        return None
    return int(content[start + len(name) : content.index(b"kB", start)]) * KIB
