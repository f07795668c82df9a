"""Gathers what the rules need around one detailed trace: censuses, heap levels and loops."""

import itertools
from collections.abc import Callable
from dataclasses import replace

from jupyter_memmagic.diagnosis.growth import rises
from jupyter_memmagic.heap import roots
from jupyter_memmagic.heap.inventory import Inventory
from jupyter_memmagic.probes.allocators import read_levels
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.case import HEAP, Case, HeapLevels, Loop, Stretch
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.holdings import changed_holders
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.records.usage import movement
from jupyter_memmagic.tracing import loops
from jupyter_memmagic.tracing.heap_watch import HeapWatch
from jupyter_memmagic.tracing.meter import Meter
from jupyter_memmagic.tracing.recording import Recording

QUICK_BUDGET_S = 0.01
# A cell that moved memory is worth a longer look, and one that leaks a much longer one.
_MOVED_BUDGET_S, _LEAK_BUDGET_S = 0.1, 1.0
_MATERIAL_BYTES = 8 * MIB
_MAX_VARIABLES = 50
_ITERATIONS_DRAWN = 60
_keys = itertools.count()


class Examination:
    """Made before the trace opens and concluded after it closes, so it is in no figure."""

    def __init__(self, inventory: Inventory, read: Callable[[], Sizes], meter: Meter) -> None:
        self.heap = HeapWatch()
        self._inventory, self._read, self._meter = inventory, read, meter
        self._watches: dict[int, loops.LoopWatch] = {}
        inventory.note_bindings(None)
        self._identities = inventory.identities
        self._levels, sizes = self._survey()
        self._before = inventory.census(sizes, QUICK_BUDGET_S)
        self._figures = [len(roots.figure_managers())] * 2
        self._models = roots.keras_models_built()

    def watch_loop(self, line: int) -> int:
        key = next(_keys)
        self._watches[key] = loops.watches[key] = loops.LoopWatch(line, self._read_in_loop)
        return key

    def end_statements(self) -> None:
        """The inline backend is about to close the figures."""
        self._figures[1] = len(roots.figure_managers())
        for key in self._watches:
            loops.watches.pop(key, None)

    def conclude(
        self, case: Case, recording: Recording, rename: Callable[[str], str | None]
    ) -> Case:
        """Add the evidence to a case that has only its trace. `rename` gives timeline names."""
        start, trace = recording.span.started_at, case.trace
        inventory, (levels, sizes) = self._inventory, self._survey()
        case = replace(
            case,
            before=self._before,
            heap_before=self._levels,
            heap_after=levels,
            heap_curve=[(time_s - start, size) for time_s, size in self.heap.curve.points()],
            loops=[self._loop(w, start, rename) for w in self._watches.values() if w.samples],
            stretches=[
                Stretch(s.line, s.span.started_at - start, s.span.ended_at - start)
                for s in recording.statements
            ],
            open_figures=(self._figures[0], self._figures[1]),
            models_built=roots.keras_models_built() - self._models,
        )
        inventory.note_bindings(trace.execution_count)
        moved = max(inventory.moved(sizes), movement(trace.children)) >= _MATERIAL_BYTES
        budget_s = _MOVED_BUDGET_S if moved else QUICK_BUDGET_S
        budget_s = _LEAK_BUDGET_S if any(r.iterations for r in rises(case)) else budget_s
        after = inventory.census(
            sizes, max(budget_s, min(1.0, trace.elapsed_s / 200)), afresh=moved
        )
        variables = []
        if after is not self._before:
            variables = changed_holders(self._before, after, inventory.cells)[:_MAX_VARIABLES]
        longest = max(
            case.loops,
            key=lambda loop: loop.samples[-1].time_s - loop.samples[0].time_s,
            default=None,
        )
        samples = (
            longest.samples[:: len(longest.samples) // _ITERATIONS_DRAWN + 1] if longest else []
        )
        iterations = [(sample.iteration, sample.time_s) for sample in samples]
        rebound = {n for n, i in inventory.identities.items() if self._identities.get(n) != i}
        trace = replace(trace, variables=variables, iterations=iterations)
        return replace(case, trace=trace, after=after, rebound=frozenset(rebound))

    def _survey(self) -> tuple[HeapLevels, Sizes]:
        sizes, levels = self._read(), read_levels(self._meter.latest.anonymous)
        return levels, sizes | {HEAP: levels.malloc_in_use or 0}

    def _read_in_loop(self) -> Sizes | None:
        try:
            sizes = self._read()
            return sizes | self.heap.read(sizes.get(figures.HOST, 0))
        except Exception:  # Our failure must not end the user's loop.
            return None

    def _loop(
        self, watch: loops.LoopWatch, start: float, rename: Callable[[str], str | None]
    ) -> Loop:
        samples = [
            sample._replace(
                time_s=sample.time_s - start,
                sizes={name: size for f, size in sample.sizes.items() if (name := rename(f))},
            )
            for sample in watch.samples
        ]
        return Loop(watch.line, samples)
