"""Names the processes that start during a trace, by what they were started to run."""

import sys
from types import FunctionType
from typing import Any

from jupyter_memmagic.heap.inspection import instance_dict
from jupyter_memmagic.tracing.intercept import Entry, Intercept, find_function

_MAX_NAMES = 1000
# By the function that it runs: its name, and which of the arguments is its number.
_KNOWN = {
    "torch.utils.data._utils.worker._worker_loop": ("DataLoader worker", 10),
    "torch.multiprocessing.spawn._wrap": ("rank", 1),
    "joblib.externals.loky.process_executor._process_worker": ("joblib worker", None),
    "concurrent.futures.process._process_worker": ("ProcessPoolExecutor worker", None),
    "multiprocessing.pool.worker": ("Pool worker", None),
}


class ProcessNames:
    """Notes each new process's target. The system shows a fork with its parent's command line."""

    def __init__(self) -> None:
        self.by_pid: dict[int, str] = {}
        self._intercept: Intercept | None = None

    def start(self) -> None:
        if self._intercept is None and "multiprocessing.process" in sys.modules:
            function = find_function("multiprocessing.process", "BaseProcess.start")
            self._intercept = function and Intercept(function, self._enter, self._leave)
        if self._intercept:
            self._intercept.install()

    def stop(self) -> None:
        if self._intercept:
            self._intercept.remove()

    def _enter(self, intercept: Intercept, arguments: tuple[Any, ...]) -> Entry:
        state = instance_dict(arguments[0]) if arguments else {}
        return intercept.original, (state, _name(state.get("_target"), state.get("_args", ())))

    def _leave(self, token: tuple[dict[str, Any], str | None]) -> None:
        state, name = token
        if name and (pid := instance_dict(state.get("_popen")).get("pid")):
            self.by_pid[pid] = name
            for oldest in list(self.by_pid)[:-_MAX_NAMES]:
                self.by_pid.pop(oldest, None)


def _name(target: object, arguments: tuple[Any, ...]) -> str | None:
    if type(target) is not FunctionType:
        return None
    name, position = _KNOWN.get(f"{target.__module__}.{target.__name__}", (None, None))
    number = arguments[position] if position is not None and position < len(arguments) else None
    return f"{name} {number}" if type(number) is int else name or f"{target.__name__}()"
