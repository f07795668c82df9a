"""Who made the memory: the answers of `%%memtrace --deep`."""

import os
import re
from dataclasses import dataclass

from jupyter_memmagic.records.base import Record


@dataclass(frozen=True, slots=True, repr=False)
class Frame(Record):
    """A running line. In a cell, `file` is such as `In[3]` and `line` is the editor's.

    `kind` is `user`, `library`, or `layer` for the call of the PyTorch module `function`.
    Only the user's lines have their `source`.
    """

    function: str
    file: str
    line: int
    kind: str = "library"
    source: str = ""

    @property
    def place(self) -> str:
        """Such as `In[3] line 2`, `helpers.py line 5` or `pandas/core/frame.py line 80`."""
        path = os.path.basename(self.file) if self.kind == "user" else _installed(self.file)
        return f"{path} line {self.line}" if self.line else path


@dataclass(frozen=True, slots=True, repr=False)
class AllocationStack(Record):
    """What one chain of calls asked for: alive at its device's peak, and alive at the end."""

    device: str
    peak_bytes: int
    kept_bytes: int
    frames: list[Frame]


@dataclass(frozen=True, slots=True, repr=False)
class Layer(Record):
    """A PyTorch module without its children. `peak_bytes` is what its calls had at the peak."""

    name: str
    type: str
    peak_bytes: int
    weights_bytes: int


def _installed(path: str) -> str:
    """Return a library's file by its path within the installed packages."""
    return re.split(r"-packages/|/python3[.\dt]*/|/Lib/", path.replace("\\", "/"))[-1]
