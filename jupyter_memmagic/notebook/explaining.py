"""Explains an error with what the kernel knows about it."""

import re
from collections.abc import Callable
from dataclasses import replace

from jupyter_memmagic.diagnosis.oom.cause import Scene
from jupyter_memmagic.diagnosis.oom.explanation import explain
from jupyter_memmagic.diagnosis.oom.reading import read_message
from jupyter_memmagic.heap.inspection import ancestry, type_name
from jupyter_memmagic.heap.walk import Walk
from jupyter_memmagic.records.census import Census
from jupyter_memmagic.records.failure import Explanation
from jupyter_memmagic.records.trace import Trace
from jupyter_memmagic.tracing.errors import locate, read_error
from jupyter_memmagic.tracing.tracer import Tracer

_CENSUS_BUDGET_S = 0.5
_MODEL_TYPES = ("Module", "Model")


def explain_text(tracer: Tracer | None, text: str) -> Explanation | None:
    message = read_message(text)
    if message is None:
        return None
    return explain(locate(message, tracer.sources if tracer else None), Scene())


def explain_error(
    tracer: Tracer | None, error: BaseException, resolve: Callable[[], Trace] | None = None
) -> Explanation | None:
    """With `resolve`, which gives the failed cell's trace, the present state is evidence too."""
    message = read_error(error, tracer.sources if tracer else None)
    if message is None:
        return None
    if tracer is None or resolve is None:
        return explain(message, Scene())
    trace = resolve()
    census = Walk(_CENSUS_BUDGET_S).run(tracer.inventory.roots())
    if message.execution_count is None and message.line is None:
        message = replace(message, execution_count=trace.execution_count)
    return explain(message, Scene(trace, census, _fit_line(tracer, census)))


def _fit_line(tracer: Tracer, census: Census) -> str | None:
    """Only where one model and its input are beyond doubt."""
    subject = tracer.last_source
    names = "|".join(re.escape(name) for name in census.roots if name.isidentifier())
    calls = set(re.findall(rf"(?<![\w.])({names})(?:\.fit|\.predict)?\(\s*({names})\b", subject))
    namespace = tracer.inventory.namespace
    fitting = {
        f"%memfit {model} {example}"
        for model, example in calls
        if model in namespace
        and any(type_name(kind) in _MODEL_TYPES for kind in ancestry(type(namespace[model])))
        and census.roots[model].bytes > 4096
    }
    return fitting.pop() if len(fitting) == 1 else None
