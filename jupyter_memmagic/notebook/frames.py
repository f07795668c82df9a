"""What the call stack tells of IPython's state, and its events do not."""

import sys
from types import FrameType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

_RUN_CODE = InteractiveShell.run_code.__code__


def in_cell(frame: FrameType | None) -> bool:
    while frame and frame.f_code is not _RUN_CODE:
        frame = frame.f_back
    return frame is not None


def running_result() -> Any:
    """The outermost running cell's `ExecutionResult`, which no event hands over in time.

    It has the execution count: the shell's counter has moved on by now in some IPython releases.
    """
    result, frame = None, sys._getframe().f_back
    while frame:
        if frame.f_code is InteractiveShell.run_cell_async.__code__:
            result = frame.f_locals["result"]
        frame = frame.f_back
    return result


def runs_outermost_cell(frame: FrameType) -> bool:
    return frame.f_code is _RUN_CODE and not in_cell(frame.f_back)
