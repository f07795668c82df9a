"""What each phase took during one trace."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple, get_args

from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.phase import PhaseName
from jupyter_memmagic.records.reading import Reading
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.records.usage import Usage
from jupyter_memmagic.tracing.lines.ledger import Ledger, Owners
from jupyter_memmagic.tracing.phases.bands import Bands
from jupyter_memmagic.tracing.phases.watch import Passage, PhaseWatch


class MeasuredPhase(NamedTuple):
    """One phase's readings. `peaks` are the figures that were at their highest in it."""

    name: PhaseName
    calls: int
    usages: Mapping[str, Usage]
    sampled: bool
    peaks: frozenset[str]
    spans: list[tuple[float, float]]


class PhaseTally:
    def __init__(self, watch: PhaseWatch, started_at: float) -> None:
        self._watch, self._started_at = watch, started_at
        self._before = dict(watch.calls), dict(watch.unmeasured)
        self._bands = Bands()
        self._phase: PhaseName | None = None
        self._ledgers: dict[str, Ledger[PhaseName]] = defaultdict(Ledger)
        self._owners = Owners[PhaseName]()
        self._highs: dict[PhaseName, Sizes] = defaultdict(dict)
        self._peaks: dict[str, tuple[int, PhaseName | None]] = {}

    def add(
        self, time_s: float, passage: Passage, earlier: Sizes, reading: Reading, highs: Sizes
    ) -> None:
        """Credit a phase with what happened between two readings."""
        for switched_at, phase in (*passage.switches, (time_s, passage.phase)):
            self._bands.extend(self._phase, switched_at - self._started_at)
            self._phase = phase
            if phase:
                self._raise(phase, {f: min(earlier.get(f, 0), reading[f].size) for f in highs})
        running = (passage.phase,) if passage.phase and passage.is_sure else ()
        for figure, high in highs.items():
            before, (peak, _) = earlier.get(figure, 0), self._peaks.get(figure, (0, None))
            owner = self._owners.of(figure, running, reading[figure].when)
            if owner:
                self._raise(owner[0], {figure: max(high, before)})
            if self._highs:
                self._ledgers[figure].grow(owner, max(0, high - before), before)
                self._ledgers[figure].shrink(max(high, before) - reading[figure].size)
            # Steps repeat their peak within a few pages, and not all of them are measured.
            is_sure = passage.is_sure and owner == running
            if high > max(before, peak) + (MIB // 4 if is_sure else peak // 100):
                self._peaks[figure] = (high, owner[0] if owner else None)

    def phases(self) -> Iterator[MeasuredPhase]:
        calls_before, unmeasured_before = self._before
        spans = self._bands.spans()
        for name in get_args(PhaseName):
            calls = max(0, self._watch.calls[name] - calls_before[name])
            if name in self._highs or calls:
                sampled = self._watch.unmeasured[name] > unmeasured_before[name]
                usages = {f: self._usage(name, f, high) for f, high in self._highs[name].items()}
                peaks = frozenset(f for f, (_, owner) in self._peaks.items() if owner == name)
                yield MeasuredPhase(name, calls, usages, sampled, peaks, spans[name])

    def _raise(self, phase: PhaseName, sizes: Sizes) -> None:
        highs = self._highs[phase]
        for figure, size in sizes.items():
            highs[figure] = max(highs.get(figure, 0), size)

    def _usage(self, phase: PhaseName, figure: str, high: int) -> Usage:
        _, kept, most = self._ledgers[figure].shares().get((phase,), (0, 0, 0))
        return Usage(high - most, high - most + kept, high)
