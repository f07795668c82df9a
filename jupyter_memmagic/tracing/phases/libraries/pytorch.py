"""Plain PyTorch. Each function here is one that `torch.compile` never traces into."""

import sys
from typing import Any

from jupyter_memmagic.heap.inspection import instance_dict
from jupyter_memmagic.records.phase import PhaseName
from jupyter_memmagic.tracing.phases.marker import Marker, Markers


def _pass(arguments: tuple[Any, ...]) -> PhaseName:
    return "forward" if sys.modules["torch"].is_grad_enabled() else "evaluation"


def _is_model(arguments: tuple[Any, ...]) -> bool:
    """A loss is a module too, but users count one pass for the model and its loss."""
    state = instance_dict(arguments[0])
    return len(state.get("_modules", ())) + len(state.get("_parameters", ())) > 0


def _annotated(arguments: tuple[Any, ...]) -> PhaseName | None:
    """PyTorch marks each optimizer's step for its profiler, whether or not that is on."""
    name = instance_dict(arguments[0]).get("name")
    return "optimizer" if type(name) is str and name.startswith("Optimizer.step#") else None


MARKERS: Markers = {
    "torch.nn.modules.module": [
        Marker("Module.__call__", _pass, counts=_is_model, is_layer=True),
        Marker("Module.load_state_dict", "loading"),
    ],
    "torch.autograd.graph": [Marker("_engine_run_backward", "backward")],
    # A step may run forward and backward in a closure, as L-BFGS and Lightning do.
    "torch.autograd.profiler": [
        Marker("record_function.__enter__", _annotated, "begins", yields=True),
        Marker("record_function.__exit__", _annotated, "ends"),
    ],
    "torch.utils.data.dataloader": [
        Marker("DataLoader.__iter__", "data", counts=False),
        Marker("_BaseDataLoaderIter.__next__", "data"),
    ],
    "torch.serialization": [Marker("save", "checkpoint"), Marker("load", "loading")],
}
