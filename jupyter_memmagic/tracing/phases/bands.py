"""Which phase took most of each stretch of a trace, in bounded space."""

from collections import Counter, defaultdict
from itertools import groupby, zip_longest

from jupyter_memmagic.records.phase import PhaseName

_MAX_SLOTS = 256
_FIRST_WIDTH_S = 0.0005


class Bands:
    """Sums each phase's time in equal slots. Times are in seconds from the trace's start."""

    def __init__(self) -> None:
        self._slots: list[dict[PhaseName | None, float]] = []
        self._width_s, self._until_s = _FIRST_WIDTH_S, 0.0

    def extend(self, phase: PhaseName | None, until_s: float) -> None:
        """Credit a phase with the time from the last call's `until_s` to this one's."""
        since_s, self._until_s = self._until_s, max(self._until_s, until_s)
        if phase is None or until_s <= since_s:
            return
        while until_s >= self._width_s * _MAX_SLOTS:
            pairs = zip_longest(self._slots[::2], self._slots[1::2])
            self._slots = [dict(Counter(first) + Counter(second)) for first, second in pairs]
            self._width_s *= 2
        width_s = self._width_s
        first, last = int(since_s / width_s), int(until_s / width_s)
        self._slots += [{} for _ in range(last + 1 - len(self._slots))]
        for index in range(first, last + 1):
            share_s = min(until_s, (index + 1) * width_s) - max(since_s, index * width_s)
            self._slots[index][phase] = self._slots[index].get(phase, 0.0) + share_s

    def spans(self) -> dict[PhaseName | None, list[tuple[float, float]]]:
        spans, index = defaultdict(list), 0
        for phase, run in groupby(self._slots, key=self._main_phase):
            since_s, index = index * self._width_s, index + len(list(run))
            spans[phase].append((since_s, min(self._until_s, index * self._width_s)))
        return spans

    def _main_phase(self, slot: dict[PhaseName | None, float]) -> PhaseName | None:
        is_busy = sum(slot.values()) > self._width_s / 2
        return max(slot, key=slot.__getitem__) if is_busy else None
