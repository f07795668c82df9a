"""How far Windows may enlarge its page files, and with them the commit limit."""

import os
import shutil
import sys

from jupyter_memmagic.records.units import GIB, MIB

_SETTINGS = r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management"


def room_to_grow(settings: list[str], ram: int, present: int) -> int:
    """Return the bytes that page files of `present` bytes in all can gain.

    A setting is a path with the first and the largest size in MiB. Without them Windows manages
    the file: up to three times RAM or 4 GiB, within an eighth of the disk.
    """
    most = free = 0
    for setting in filter(None, settings):
        drive, largest = setting.removeprefix("\\??\\")[0], setting.split()[-1]
        drive = os.environ.get("SYSTEMDRIVE", "C")[0] if drive == "?" else drive
        try:
            disk = shutil.disk_usage(f"{drive}:\\")
        except OSError:
            continue
        chosen = int(largest) * MIB if largest.isdecimal() else 0
        most += chosen or min(max(3 * ram, 4 * GIB), disk.total // 8)
        free += disk.free
    return max(0, min(most - present, free))


def read_settings() -> list[str]:
    if sys.platform == "win32":
        import winreg

        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _SETTINGS) as key:
                value, kind = winreg.QueryValueEx(key, "PagingFiles")
            return value if kind == winreg.REG_MULTI_SZ else []
        except OSError:
            return []
    return []
