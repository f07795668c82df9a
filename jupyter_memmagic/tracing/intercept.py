"""Tells us when a library's function is called, while the function stays the same object.

Its code is swapped for a relay that calls a copy of it. A wrapper in its place would miss those
who have imported it by name, and would live on in those who import it meanwhile.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from jupyter_memmagic.probes.frameworks.base import imported

# `warnings`, `logging` and `torch.compile` pass over the frames of a file with such a name.
HIDDEN_FILE = "<frozen importlib._bootstrap> (a relay of jupyter_memmagic)"
_RELAY = """
def outer({free}):
    def relay(*args, **kwargs):
        __tracebackhide__ = True
        if 0: ({free})
        intercept = "intercept"
        callee, token = intercept.enter(intercept, args)
        try:
            return callee(*args, **kwargs)
        except BaseException as error:
            intercept.hide(error)
            raise
        finally:
            if token is not None:
                intercept.leave(token)
    return relay
"""
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

# What to call, and what to give to `leave` afterwards; with None that is not called.
Entry = tuple[Callable[..., Any], Any]


class Intercept:
    """Calls `enter` and `leave` around each call of one function.

    They run on the caller's thread and must not raise. Make one for each function and keep it:
    the collector cannot free a cycle through code.
    """

    def __init__(
        self,
        function: FunctionType,
        enter: Callable[["Intercept", tuple[Any, ...]], Entry],
        leave: Callable[[Any], None],
    ) -> None:
        self.function, self.enter, self.leave = function, enter, leave
        self._plain = code = function.__code__
        self.original = FunctionType(
            code, function.__globals__, None, function.__defaults__, function.__closure__
        )
        self.original.__kwdefaults__ = function.__kwdefaults__
        self.original.__qualname__ = function.__qualname__
        relay = _relay(len(code.co_freevars))
        constants = tuple(self if one == "intercept" else one for one in relay.co_consts)
        self._relay = relay.replace(co_consts=constants, co_name=code.co_name)

    def install(self) -> None:
        # With this, `inspect` still finds the signature and the source.
        vars(self.function).setdefault("__wrapped__", self.original)
        self.resume()

    def remove(self) -> None:
        self.pause()
        if vars(self.function).get("__wrapped__") is self.original:
            del vars(self.function)["__wrapped__"]

    def pause(self) -> None:
        if self.function.__code__ is self._relay:
            self.function.__code__ = self._plain

    def resume(self) -> None:
        if self.function.__code__ is self._plain:
            self.function.__code__ = self._relay

    @staticmethod
    def hide(error: BaseException) -> None:
        """Take our frames out of a traceback."""
        traceback = sys.exc_info()[2]
        while traceback and traceback.tb_frame.f_code.co_filename == HIDDEN_FILE:
            traceback = traceback.tb_next
        BaseException.with_traceback(error, traceback)


def find_function(module: str, name: str) -> FunctionType | None:
    """Return a function or method, such as `Trainer.evaluate`, of a module that is imported."""
    found = imported(module)
    for step in name.split("."):
        found = inspect.getattr_static(found, step, None)
    if isinstance(found, classmethod | staticmethod):
        found = found.__func__
    is_plain = type(found) is FunctionType and not found.__code__.co_flags & _RESUMABLE
    return found if is_plain else None


@functools.cache
def _relay(free_count: int) -> CodeType:
    """Compile the relay's code, with as many free variables as the function's closure has."""
    free, namespace = "".join(f"free{n}," for n in range(free_count)), dict[str, Any]()
    exec(compile(_RELAY.format(free=free), HIDDEN_FILE, "exec"), namespace)
    code: CodeType = namespace["outer"](*range(free_count)).__code__
    return code
