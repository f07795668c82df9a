"""Says why a result or a peak is large, where a fix would save most of the cell's memory."""

from collections.abc import Iterator

from jupyter_memmagic.diagnosis.code.sites import LOOPS
from jupyter_memmagic.diagnosis.piles import piles
from jupyter_memmagic.diagnosis.reasons import (
    calls,
    copies,
    dtypes,
    emptiness,
    joins,
    leftovers,
    pipelines,
    products,
    training,
)
from jupyter_memmagic.diagnosis.reasons.scene import WORTH_BYTES, Scene, memory_taken
from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.finding import Finding

# What should not exist at all comes before what could be stored more tightly.
_REASONS = (
    joins.merge,
    training.gathered_logits,
    training.whole_data_set,
    training.unused_gradients,
    training.large_layer,
    pipelines.tf_data,
    pipelines.read_unchunked,
    products.broadcast,
    emptiness.mostly_empty,
    products.windows,
    calls.costly_call,
    products.all_pairs,
    pipelines.listed_to_reduce,
    dtypes.text_or_objects,
    copies.duplicate,
    dtypes.wider_than_its_values,
    dtypes.wider_than_its_source,
    dtypes.columns,
    leftovers.wide_temporary,
    leftovers.finished_with,
)
_OF_A_MODEL = (training.gathered_logits, training.whole_data_set, training.unused_gradients)


def find(case: Case) -> Iterator[Finding]:
    if case.trace.status == "ok" and memory_taken(case, piles(case)) >= WORTH_BYTES:
        scene = Scene(case)
        reasons = _OF_A_MODEL if _is_a_batch_on_a_gpu(scene) else _REASONS
        found = next(filter(None, (reason(scene) for reason in reasons)), None)
        yield from [found] if found else []


def _is_a_batch_on_a_gpu(scene: Scene) -> bool:
    """Whether one pass of a loop takes GPU memory and gives it back, as a batch is meant to."""
    line = scene.path[-1] if scene.path else None
    if not (line and line.gpu and (line.gpu.rise_bytes or 0) > (line.host.rise_bytes or 0)):
        return False
    sites = filter(None, map(scene.program.site, scene.path))
    repeats = any(site.loops or isinstance(site.node, LOOPS) for site in sites)
    return repeats and scene.kept < scene.taken / 2
