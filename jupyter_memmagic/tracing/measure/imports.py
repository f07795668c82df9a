"""How much memory the interpreter and imported libraries take."""

import dis
import sys
import threading
from types import CodeType

from jupyter_memmagic.probes.allocators import anonymous_bytes

# What an imported module takes on average, for those that were there before we were.
_BYTES_A_MODULE = 60_000
_IMPORT = dis.opmap["IMPORT_NAME"]


class ImportLedger:
    def __init__(self) -> None:
        self.bytes = min(anonymous_bytes() or 0, _BYTES_A_MODULE * len(sys.modules))
        self._before: int | None = None

    def before_statement(self, code: CodeType | None) -> None:
        """Call with None after a cell's last statement. Subshells are left out."""
        if threading.current_thread() is not threading.main_thread():
            return
        if self._before is not None:
            self.bytes += max(0, (anonymous_bytes() or 0) - self._before)
        imports = code is not None and len(code.co_code) < 200 and _IMPORT in code.co_code[::2]
        self._before = anonymous_bytes() if imports else None
