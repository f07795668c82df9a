"""For a kernel under test: takes Stop only where we or the cell's own code would get it.

IPython and ipykernel lose an interrupt at some moments of their own, with or without us.
"""

import os
import signal
import traceback

_landed = []


def listen(kernel):
    def before_request():
        kernel.saved_sigint_handler = signal.signal(signal.SIGINT, _on_stop)

    kernel.pre_handler_hook = before_request


def take():
    """Return where the latest interrupt landed, if it did."""
    return _landed.pop() if _landed else None


def _is_trace_function(frame):
    return frame.f_code.co_name == "_on_event" and frame.f_code.co_filename.endswith("settrace.py")


def _on_stop(number, frame):
    frames = [one for one, _ in traceback.walk_stack(frame)]
    # Python 3.11 calls our trace function on entry to any code, so it is judged as that code.
    tracing = [n for n, one in enumerate(frames) if _is_trace_function(one)]
    frames = frames[tracing[0] + 1 :] if tracing else frames
    names = [one.f_code.co_name for one in frames]
    modules = [one.f_globals.get("__name__", "") for one in frames]
    in_cell = any(f"ipykernel_{os.getpid()}" in one.f_code.co_filename for one in frames)
    is_ours = in_cell or any(name.startswith("jupyter_memmagic") for name in modules)
    # These stand where IPython's own `transform_cell` and the entry to its `trigger` would.
    is_ipythons = "_on_transform_cell" in names or (
        names[0] == "_on_event" and frames[0].f_lasti <= 6
    )
    # IPython drops what is raised in another library's callback, and Python in a finalizer.
    is_dropped = "IPython.core.events" in modules or "__del__" in names or "weakref" in modules[0]
    is_held = type(signal.getsignal(number)).__name__ == "_Relay"
    if is_ours and not is_ipythons and (is_held or not is_dropped):
        _landed.append([f"{one.f_code.co_name}:{one.f_lineno}" for one in frames[:12]])
        raise KeyboardInterrupt
