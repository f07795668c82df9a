"""Explains an error with what the kernel knows about it."""

import re
from dataclasses import replace

from jupyter_memmagic.diagnosis.oom.cause import Scene
from jupyter_memmagic.diagnosis.oom.explanation import explain
from jupyter_memmagic.diagnosis.oom.reading import Message, read_message
from jupyter_memmagic.failures.errors import locate, read_error
from jupyter_memmagic.heap.inspection import ancestry, type_name
from jupyter_memmagic.heap.inventory import Inventory
from jupyter_memmagic.heap.walk import Walk
from jupyter_memmagic.records.census import Census
from jupyter_memmagic.records.failure import Explanation
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.trace import Trace
from jupyter_memmagic.tracing.sources import Sources

_CENSUS_BUDGET_S = 0.5
_MODEL_TYPES = ("Module", "Model")


def explain_alone(error: BaseException | str, sources: Sources | None) -> Explanation | None:
    """Explain an error, or its text, by nothing but what it says."""
    if isinstance(error, str):
        message = (found := read_message(error)) and locate(found, sources)
    else:
        message = read_error(error, sources)
    return explain(message, Scene()) if message else None


def explain_failure(message: Message, trace: Trace, inventory: Inventory) -> Finding:
    """Explain the error that has just ended a cell. The present state is evidence too."""
    census = Walk(_CENSUS_BUDGET_S).run(inventory.roots())
    if message.execution_count is None and message.line is None:
        message = replace(message, execution_count=trace.execution_count)
    told = explain(message, Scene(trace, census, _fit_line(trace.source, inventory, census)))
    return Finding("out-of-memory", told.summary, told.advice, told.requested_bytes, line=told.line)


def _fit_line(source: str, inventory: Inventory, census: Census) -> str | None:
    """Return a `%memfit` line, where one model and its input are beyond doubt."""
    names = "|".join(re.escape(name) for name in census.roots if name.isidentifier())
    calls = set(re.findall(rf"(?<![\w.])({names})(?:\.fit|\.predict)?\(\s*({names})\b", source))
    namespace = inventory.namespace
    fitting = {
        f"%memfit {model} {example}"
        for model, example in calls
        if model in namespace
        and any(type_name(kind) in _MODEL_TYPES for kind in ancestry(type(namespace[model])))
        and census.roots[model].bytes > 4096
    }
    return fitting.pop() if len(fitting) == 1 else None
