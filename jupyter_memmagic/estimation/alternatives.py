"""What each of the usual remedies would save on this model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from jupyter_memmagic.estimation import examples
from jupyter_memmagic.estimation.growth import Growth
from jupyter_memmagic.estimation.progress import Progress
from jupyter_memmagic.estimation.request import EstimateError, NeedsValues
from jupyter_memmagic.estimation.subjects import Subject
from jupyter_memmagic.estimation.timeline import Kind, Timeline

_ACCUMULATED_BATCHES = 4


def alternatives(
    subject: Subject, growth: Growth, batch: int, progress: Progress
) -> Iterator[tuple[str, str, Timeline]]:
    """The code, description and timeline of each remedy that applies."""
    request, timeline = subject.request, growth.at(batch)
    # Real batches on the CPU would be slow, and would not cast as CUDA does.
    if not subject.real:
        progress("trying mixed precision")
        if "mixed" not in timeline.traits and (
            mixed := _retrace(subject, batch, precision="float16")
        ):
            yield "mixed-precision", "mixed precision", mixed
        progress("trying a smaller input")
        halved = examples.spatial_lengths(request.example)
        if halved and (smaller := _retrace(subject, batch, halved=halved)):
            shapes = examples.describe(request.example, batch, halved)
            yield "smaller-input", f"input of {shapes}", smaller
    if timeline.peak({Kind.STATE}) > timeline.peak({Kind.GRADIENT}) / 100:
        stateless = timeline.resized(lambda n, kind: 0 if kind in (Kind.STATE, Kind.UPDATE) else n)
        yield "lighter-optimizer", "SGD without momentum", stateless
    if request.training and batch > 1:
        part = -(-batch // _ACCUMULATED_BATCHES)
        description = f"gradient accumulation, {-(-batch // part)} batches of {part}"
        yield "gradient-accumulation", description, _accumulating(growth.at(part))


def _retrace(subject: Subject, batch: int, **changes: Any) -> Timeline | None:
    """None where the model does not take the change, such as an input of another size."""
    try:
        return subject.trace(replace(subject.request, **changes), batch)
    except (EstimateError, NeedsValues):
        return None


def _accumulating(timeline: Timeline) -> Timeline:
    """The sum of the gradients stays throughout, and each new one is added to it at once."""
    result = Timeline(traits=timeline.traits)
    result.allocate(timeline.peak({Kind.GRADIENT}), Kind.GRADIENT)
    for event in timeline.events:
        if event >= 0:
            result.allocate(timeline.sizes[event], timeline.kinds[event])
        block = max(event, ~event)
        if (timeline.kinds[block] is Kind.GRADIENT) == (event >= 0):
            result.free(block + 1)
    return result
