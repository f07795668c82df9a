"""This process's tracer, and its fate at exit and at a fork."""

import atexit
import os

from jupyter_memmagic.tracing.tracer import Tracer

_tracer: Tracer | None = None


def get() -> Tracer | None:
    return _tracer


def start(kernel_id: str | None = None) -> Tracer:
    global _tracer
    if _tracer is None:
        _tracer = Tracer(kernel_id)
        atexit.register(stop)
    return _tracer


def stop(reason: str = "exit") -> None:
    global _tracer
    tracer, _tracer = _tracer, None
    atexit.unregister(stop)
    if tracer:
        tracer.close(reason)


def _forget_in_child() -> None:
    """A forked child must not report its parent's traces, nor keep its recorder waiting."""
    global _tracer
    tracer, _tracer = _tracer, None
    if tracer:
        tracer.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
