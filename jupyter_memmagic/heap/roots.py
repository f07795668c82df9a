"""Where a walk goes after the user's variables: what `%whos` cannot see."""

import sys
from collections.abc import Iterator
from typing import Any

from jupyter_memmagic.heap.walk import Root
from jupyter_memmagic.probes.frameworks.base import imported
from jupyter_memmagic.records.holder import OPEN_FIGURES


def hidden_roots(shell: Any) -> Iterator[Root]:
    if shell:
        for count, value in reversed(list(shell.history_manager.output_hist.items())):
            yield Root(f"Out[{count}]", value, "output")
        names = ("_", "__", "___")
        recent = [getattr(shell.displayhook, name, None) for name in names]
        yield Root("(_, __, ___)", recent + [shell.user_ns_hidden.get(n) for n in names], "output")
    errors = [getattr(sys, name, None) for name in ("last_value", "last_traceback", "last_exc")]
    errors.append(getattr(shell.InteractiveTB, "tb", None) if shell else None)
    if any(error is not None for error in errors):
        yield Root("sys.last_traceback", errors, "traceback")
    if managers := figure_managers():
        yield Root(OPEN_FIGURES, managers, "figures")
    if modules := imported("torch.nn.modules.module"):
        for name in (
            "_global_forward_hooks",
            "_global_forward_pre_hooks",
            "_global_backward_hooks",
        ):
            if hooks := getattr(modules, name, None):
                yield Root(f"torch.nn.modules.module.{name}", hooks, "hooks")


def figure_managers() -> list[Any]:
    helpers = imported("matplotlib._pylab_helpers")
    return list(helpers.Gcf.figs.values()) if helpers else []


def keras_models_built() -> int:
    """Keras numbers the models that it names, from the last `clear_session()` on."""
    state = imported("keras.src.backend.common.global_state")
    counts = (state.get_global_attribute("object_name_uids") if state else None) or {}
    return int(counts.get("sequential", 0) + counts.get("functional", 0))
