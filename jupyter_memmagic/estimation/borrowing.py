"""Changes that last only while a step is traced."""

import contextlib
import gc
import random
import sys
import warnings
from collections.abc import Iterator
from typing import Any

_ABSENT = object()


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Goes around an instance's `__setattr__`, with which Keras would track the value."""
    kind: Any = type if isinstance(owner, type) else object
    before = vars(owner).get(name, _ABSENT)
    kind.__setattr__(owner, name, value)
    try:
        yield
    finally:
        if before is _ABSENT:
            kind.__delattr__(owner, name)
        else:
            kind.__setattr__(owner, name, before)


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Puts the host's random generators back, and hides warnings about steps that are not real."""
    with contextlib.ExitStack() as undo, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # A collection would free tensors at a different moment in each trace, and takes long.
        if gc.isenabled():
            gc.disable()
            undo.callback(gc.enable)
        undo.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            undo.callback(numpy.random.set_state, numpy.random.get_state())
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
        yield
