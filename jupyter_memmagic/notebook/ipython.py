"""All that we use of IPython and ipykernel beyond their public interface.

Where a release has changed a part, that part costs a notice and the rest goes on working.
"""

import functools
import os
import re
import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, TypeVar, cast

from jupyter_memmagic.safety import faults

_Method = TypeVar("_Method", bound=Callable[..., Any])
_RECENT = ("_", "__", "___")
_ABSENT = object()


def _degrades(loss: str, instead: object = None) -> Callable[[_Method], _Method]:
    """Make a method cost a notice and return `instead`, if IPython's internals have changed."""

    def decorate(method: _Method) -> _Method:
        @functools.wraps(method)
        def guarded(*arguments: Any) -> Any:
            try:
                return method(*arguments)
            except (AttributeError, LookupError, TypeError) as error:
                faults.note(faults.describe(f"With this IPython, {loss}", error))
                return instead

        return cast(_Method, guarded)

    return decorate


class MethodPatch:
    """Replaces a method on one object. The replacement gets the original as its first argument."""

    def __init__(self, owner: object, name: str, replacement: Callable[..., Any]) -> None:
        self._owner, self._name, self._original = owner, name, getattr(owner, name)
        self._shadowed = name in vars(owner)
        # A partial adds no frame, in which a signal could land or a debugger stop.
        self._patch = functools.partial(replacement, self._original)
        setattr(owner, name, self._patch)

    def undo(self) -> None:
        """Put the method back. If another extension has wrapped it since, only pass calls on."""
        cast(Any, self._patch).__setstate__((self._original, (), {}, None))
        if vars(self._owner).get(self._name) is self._patch:
            if self._shadowed:
                setattr(self._owner, self._name, self._original)
            else:
                delattr(self._owner, self._name)


class IPythonShell:
    """The only way to the private parts of IPython's shell."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._patches: list[MethodPatch] = []

    def wrap(self, path: str, replacement: Callable[..., Any], loss: str) -> None:
        """Wrap a method of the shell, such as `run_code` or `events.trigger`."""
        *steps, name = path.split(".")
        with faults.isolated(f"With this IPython, {loss}"):
            owner = functools.reduce(getattr, steps, self._shell)
            self._patches.append(MethodPatch(owner, name, replacement))

    def unwrap_all(self) -> None:
        while self._patches:
            self._patches.pop().undo()

    def statements_running(self) -> int:
        """Return how many statements this thread is in. Under `%%capture` there are two."""
        return len(_frames_named("run_code"))

    def is_awaited(self) -> bool:
        """Return whether the kernel runs this cell as a task of its event loop."""
        return not _frames_named("run_cell")

    def is_showing_cells_error(self) -> bool:
        """In a wrapped `showtraceback`, return whether the outermost statement has failed."""
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_globals.get("__package__") == __package__:
            frame = frame.f_back
        return _frames_named("run_code") == [frame]

    @_degrades("cells have no execution count")
    def running_result(self) -> Any:
        """Return the outermost running cell's `ExecutionResult`, which no event gives in time.

        It has the execution count: the shell's counter has moved on by now in some releases.
        """
        frames = _frames_named("run_cell_async")
        return frames[-1].f_locals["result"] if frames else None

    def is_hidden(self, info: Any) -> bool:
        """Return whether a front end runs this code for itself, as VS Code does for completions."""
        is_asked = bool(self._request_for(info))
        return is_asked and not (info.silent or info.store_history or self.cell_id(info))

    def cell_id(self, info: Any) -> str | None:
        """Return the front end's name for a cell. IPython 7 passes on none, nor any Colab's."""
        metadata = self._request_for(info).get("metadata", {})
        colab = metadata.get("colab")
        found = getattr(info, "cell_id", None) or metadata.get("cellId")
        found = found or (isinstance(colab, dict) and colab.get("cell_id"))
        return found if isinstance(found, str) else None

    def _request_for(self, info: Any) -> dict[str, Any]:
        """Return the message that asked for this code. A terminal or a callback has none."""
        request: dict[str, Any] = getattr(self._shell, "parent_header", None) or {}
        return request if request.get("content", {}).get("code") == info.raw_cell else {}

    def cancels_cell(self, handlers: Iterable[object]) -> bool:
        """Return whether one is the kernel's handler of Stop for a cell that awaits."""
        return any("_cancel_on_sigint" in getattr(one, "__qualname__", "") for one in handlers)

    @_degrades("an interrupt just after a cell is lost")
    def fail(self, result: Any, error: BaseException) -> None:
        """Have a cell whose statements are over end with this error, and so stop Run All."""
        if result is not None and result.success:
            result.error_in_exec, self._shell.last_execution_succeeded = error, False
            self._shell.showtraceback((type(error), error, None))

    @_degrades("a warning waits for the end of its cell", True)
    def is_capturing(self) -> bool:
        return "Capturing" in type(self._shell.display_pub).__name__

    def kernel_id(self) -> str | None:
        """Return the id after which Jupyter has named the kernel's connection file."""
        application = getattr(getattr(self._shell, "kernel", None), "parent", None)
        name = os.path.basename(getattr(application, "connection_file", ""))
        found = re.fullmatch(r"kernel-(.+)\.json", name)
        return found[1] if found else None

    @_degrades("the magics stay after unloading")
    def unregister(self, magics: Any) -> None:
        manager = self._shell.magics_manager
        del manager.registry[type(magics).__name__]
        for kind, table in magics.magics.items():
            for name in table:
                manager.magics[kind].pop(name, None)
        self._shell.configurables[:] = [c for c in self._shell.configurables if c is not magics]

    @_degrades("a cell that calls exit() has no figures")
    def stay_after_exit(self) -> None:
        """Keep the kernel running after `exit()`, while the front end is still told of it."""
        shell = self._shell
        shell.ask_exit = lambda: shell.payload_manager.write_payload(
            {"source": "ask_exit", "keepkernel": shell.keepkernel_on_exit}
        )

    @_degrades("IPython's own names are listed among your variables", False)
    def owns(self, name: str, value: object) -> bool:
        """Return whether a name is IPython's own. `_` is the user's once they assign to it."""
        if name == "_" and value is self._shell.displayhook._:
            return True
        return self._shell.user_ns_hidden.get(name, _ABSENT) is value

    @_degrades("the output cache is not counted", ())
    def outputs(self) -> list[tuple[str, Any]]:
        """Return each cached output, the newest first, and then `_` with its fellows."""
        shell = self._shell
        cached = reversed(list(shell.history_manager.output_hist.items()))
        recent = [getattr(shell.displayhook, name, None) for name in _RECENT]
        recent += [shell.user_ns_hidden.get(name) for name in _RECENT]
        return [*((f"Out[{count}]", value) for count, value in cached), ("(_, __, ___)", recent)]

    @_degrades("the memory that the last error holds may not be counted")
    def last_traceback(self) -> Any:
        return getattr(self._shell.InteractiveTB, "tb", None)

    @_degrades("the output cache cannot be emptied")
    def drop_outputs(self) -> None:
        """Empty the output cache.

        `%reset out` misses the hidden copies, and would delete a `_` that the user assigned.
        """
        shell = self._shell
        outputs, hook = shell.history_manager.output_hist, shell.displayhook
        names = {f"_{count}": value for count, value in outputs.items()}
        for name in _RECENT:
            names[name] = getattr(hook, name)
            setattr(hook, name, "")
        for name, value in names.items():
            ipythons = (value, shell.user_ns_hidden.pop(name, value))
            if name in shell.user_ns and any(shell.user_ns[name] is kept for kept in ipythons):
                del shell.user_ns[name]
        outputs.clear()
        if shell.last_execution_result is not None:
            shell.last_execution_result.result = None

    @_degrades("a cell's saved result cannot be freed")
    def drop_output(self, name: str, is_unwanted: Callable[[Any], bool]) -> None:
        """Forget one of `outputs()`. Of `_` and its fellows, only those that are unwanted go."""
        shell = self._shell
        hook, hidden, namespace = shell.displayhook, shell.user_ns_hidden, shell.user_ns
        if name.startswith("Out["):
            value = shell.history_manager.output_hist.pop(int(name[4:-1]))
            doomed = {f"_{name[4:-1]}": [value]}
        else:
            recent = {one: [getattr(hook, one), hidden.get(one)] for one in _RECENT}
            doomed = {one: [*filter(is_unwanted, values)] for one, values in recent.items()}
        for one, values in doomed.items():
            for value in values:
                for table in (vars(hook), hidden, namespace):
                    if table.get(one, _ABSENT) is value:
                        del table[one]
                        # IPython stops updating `_` once that differs from its own.
                        table.update({one: ""} if one in _RECENT else {})
                if (result := shell.last_execution_result) and result.result is value:
                    result.result = None

    @_degrades("variables that you no longer use are not listed", ())
    def inputs(self) -> list[str]:
        """Return the cells so far as Python, from `In[1]` on."""
        return list(self._shell.history_manager.input_hist_parsed[1:])

    def transform(self, cell: str) -> str:
        """Return a cell as Python, without the transformers of other extensions."""
        from IPython.core.inputtransformer2 import TransformerManager

        return str(TransformerManager().transform_cell(cell))

    @_degrades("the memory that the last error holds cannot be freed")
    def drop_traceback(self) -> None:
        self._shell.InteractiveTB.tb = None
        if result := self._shell.last_execution_result:
            result.error_in_exec = result.error_before_exec = None


def _frames_named(function: str) -> list[FrameType]:
    """Return this thread's frames of one method of the shell, the innermost first."""
    frames, frame = [], sys._getframe().f_back
    while frame:
        is_named = frame.f_code.co_name == function
        if is_named and frame.f_globals.get("__name__") == "IPython.core.interactiveshell":
            frames.append(frame)
        frame = frame.f_back
    return frames
