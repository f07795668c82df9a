"""Finds the run before each step, so that the user sees whether a fix worked."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

from jupyter_memmagic.records.report import Report, Step


def with_reruns(report: Report) -> Report:
    """Pair each step with its run before, in the same report.

    A cell is known by its id, else by its source. A block is known by its label, in any cell.
    """
    latest: dict[Hashable, Step] = {}
    steps = []
    for step in report.steps:
        key = _identity(step)
        parts = dict(_keyed_parts(step, key))
        paired = [_paired(part, latest.get(part_key)) for part_key, part in parts.items()]
        steps.append(replace(_paired(step, latest.get(key) if key else None), parts=paired))
        latest |= {key: step, **parts}
    return replace(report, steps=steps)


def compared(report: Report, saved: Report, name: str) -> Report:
    """Pair each step with its last run in the saved report of this name."""
    theirs = list({_identity(step): step for step in saved.steps}.values())
    ours = {_identity(step): step for step in report.steps}
    found: dict[Hashable, Step] = {}
    for matches in _MATCHERS:
        for key, step in ours.items():
            if key not in found:
                twin = next((i for i, old in enumerate(theirs) if matches(step, old)), None)
                if twin is not None:
                    found[key] = theirs.pop(twin)
    steps = []
    for step in report.steps:
        old = found.get(_identity(step))
        old_parts = dict(_keyed_parts(old, None)) if old else {}
        parts = [_paired(part, old_parts.get(key)) for key, part in _keyed_parts(step, None)]
        steps.append(replace(_paired(step, old), parts=parts))
    return replace(report, steps=steps, against=name)


def _identity(step: Step) -> Hashable:
    if step.kind == "block":
        return step.name and ("block", step.name, 1)
    return step.position or ("cell", step.cell_id or _code(step))


def _keyed_parts(step: Step, cell: Hashable) -> Iterator[tuple[Hashable, Step]]:
    """Yield a step's stages and blocks, each with the key that finds it in another run.

    A name that a loop repeats is not a re-run: its third use is compared with the third.
    """
    uses: Counter[Hashable] = Counter()
    for part in step.parts:
        is_global = part.kind == "block" and part.name
        key = (part.kind, part.name) if is_global else (part.kind, part.name, cell)
        uses[key] += 1
        yield (*key, uses[key]), part


def _code(step: Step) -> str:
    """Return a step's source without `%%memtrace`, which does not make it another cell."""
    lines = step.source.strip().splitlines()
    return "\n".join(line for line in lines if not line.startswith("%%memtrace"))


def _paired(step: Step, earlier: Step | None) -> Step:
    figures = earlier and replace(earlier, source="", timeline={}, parts=[], earlier=None)
    return replace(step, earlier=figures)


# From the surest to the least. The last finds an edited cell in a notebook that has no ids.
_MATCHERS: tuple[Callable[[Step, Step], bool], ...] = (
    lambda a, b: a.kind == b.kind == "block" and a.name is not None and a.name == b.name,
    lambda a, b: a.kind == b.kind == "cell" and a.cell_id is not None and a.cell_id == b.cell_id,
    lambda a, b: a.kind == b.kind == "cell" and _code(a) == _code(b),
    lambda a, b: (
        a.position is not None and a.position == b.position and not (a.cell_id and b.cell_id)
    ),
)
