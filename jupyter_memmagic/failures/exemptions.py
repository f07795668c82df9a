"""Lifts the hard guard's limit during calls that reserve unused memory or start a process."""

import functools
import math
import os
from collections.abc import Callable
from types import FunctionType
from typing import Any, cast

from jupyter_memmagic.failures.data_limit import DataLimit
from jupyter_memmagic.probes.frameworks.base import imported
from jupyter_memmagic.tracing.intercept import HIDDEN_FILE, Entry, Intercept, find_function

_IMPORT = ("_frozen_importlib", "_find_and_load")
# It returns only when its command ends, which in a thread may be never.
_SYSTEM, _SYSTEM_STARTS_IN_S = ("os", "system"), 1.0
_CALLS = (
    # A library sets buffers aside as it loads, and a thread its stack.
    _IMPORT,
    ("threading", "Thread.start"),
    # A child would inherit the limit. One that Python forks drops it by itself.
    _SYSTEM,
    ("os", "posix_spawn"),
    ("os", "posix_spawnp"),
    ("_posixsubprocess", "fork_exec"),
    ("subprocess", "_fork_exec"),
    # A file that is mapped for copying counts in full. safetensors and `torch.load` do that.
    ("numpy", "memmap.__new__"),
    ("torch", "UntypedStorage.from_file"),
)


class _Exemption:
    """Lifts the limit during one function's calls.

    A built-in has no code to swap, so its name is bound to a Python function that calls it.
    """

    def __init__(self, whole: "Exemptions", call: tuple[str, str], owner: Any) -> None:
        self._whole, self._call, self._owner = whole, call, owner
        self._name = call[1].rpartition(".")[2]
        self._own = vars(owner).get(self._name)
        self._stand_in: Any = None
        function = find_function(*call)
        if function is None:
            function = _stand_in_for(getattr(owner, self._name))
            function.__module__ = call[0]  # Where pickle finds it, as in `pool.map(os.system, …)`.
            self._stand_in = staticmethod(function) if isinstance(owner, type) else function
        self._intercept = Intercept(function, self._enter, self._leave)

    def install(self) -> None:
        self._intercept.install()
        if self._stand_in and vars(self._owner).get(self._name) is self._own:
            setattr(self._owner, self._name, self._stand_in)

    def remove(self) -> None:
        self._intercept.remove()
        if self._stand_in and vars(self._owner).get(self._name) is self._stand_in:
            if self._own is None:
                delattr(self._owner, self._name)
            else:
                setattr(self._owner, self._name, self._own)

    def _enter(self, intercept: Intercept, arguments: tuple[Any, ...]) -> Entry:
        at_most_s = _SYSTEM_STARTS_IN_S if self._call == _SYSTEM else math.inf
        return intercept.original, self._whole.limit.lift(at_most_s) or None

    def _leave(self, token: object) -> None:
        self._whole.limit.lower()
        if self._call == _IMPORT:
            self._whole.after_import()


class Exemptions:
    """The exemptions and the limit that they lift. Get the process's one from `exemptions()`."""

    def __init__(self) -> None:
        self.limit = DataLimit()
        self._made: dict[tuple[str, str], _Exemption] = {}
        self._on_import: Callable[[], None] | None = None
        os.register_at_fork(after_in_child=self._leave_child_alone)

    def install(self, on_import: Callable[[], None]) -> None:
        self._on_import = on_import
        for exemption in list(self._made.values()):
            exemption.install()
        self.after_import()

    def remove(self) -> None:
        self._on_import = None
        self.limit.release()
        for exemption in list(self._made.values()):
            exemption.remove()

    def after_import(self) -> None:
        """Exempt the functions that have been imported since, and call `on_import`."""
        if on_import := self._on_import:
            for call in _CALLS:
                if call not in self._made and (owner := _owner(*call)):
                    self._made.setdefault(call, _Exemption(self, call, owner)).install()
            on_import()

    def _leave_child_alone(self) -> None:
        self.limit.release_in_child()
        self.remove()


@functools.cache
def exemptions() -> Exemptions:
    return Exemptions()


def _owner(module: str, name: str) -> Any:
    """Return the module or class that has the function, once it is imported."""
    *steps, last = name.split(".")
    owner = functools.reduce(
        lambda found, step: getattr(found, step, None), steps, imported(module)
    )
    return owner if hasattr(owner, last) else None


def _stand_in_for(builtin: Callable[..., Any]) -> FunctionType:
    def call(*args: Any, **kwargs: Any) -> Any:
        return builtin(*args, **kwargs)

    call.__code__ = call.__code__.replace(co_filename=HIDDEN_FILE)
    return cast(FunctionType, functools.wraps(builtin)(call))
