"""How often running code is sampled: often while memory rises, and always within a budget."""

import itertools

from jupyter_memmagic.records.units import MIB

HURRIED_S = 0.002
_STEADY_S, _SLOWEST_S = 0.02, 0.1
# Each beat also costs the user's thread a handover of the GIL, which this does not count.
_SHARE_OF_A_CORE = 0.004
# Below this the process mostly waits, and beats cost it next to nothing.
_BUSY_LOAD = 0.5
_HURRY_FOR_S = 0.06
# Hurried beats are paid from a credit. Code that takes new memory earns more of it: about a tenth
# of the time that the system needs to hand that memory over.
_RESERVE_S, _MOST_CREDIT_S = 0.001, 0.01
_CREDIT_A_SECOND, _CREDIT_A_BYTE = 0.001, 3e-5 / MIB
# Even pauses would fall into step with a loop, and always find it on the same line.
_UNEVEN = (0.5, 1.3, 0.8, 1.5, 0.6, 1.1, 1.4, 0.7, 1.2, 0.9)


class Pace:
    def __init__(self) -> None:
        self._credit_s = self._cost_s = self._hurry_for_s = 0.0
        self._busy = self._hurried = False
        self._uneven = itertools.cycle(_UNEVEN)

    def restart(self) -> None:
        """Sampled code is about to run."""
        self._credit_s, self._hurry_for_s = _RESERVE_S, 3 * HURRIED_S

    def pause_s(self) -> float:
        self._hurried = self._credit_s > 0 and self._hurry_for_s > 0
        if self._hurried:
            pause_s = max(HURRIED_S, 10 * self._cost_s)
        else:
            share = _SHARE_OF_A_CORE * (1 if self._busy else 3)
            pause_s = max(_STEADY_S, min(_SLOWEST_S, self._cost_s / share))
        return pause_s * next(self._uneven)

    def note_beat(self, after_s: float, load: float, spent_s: float, rise: int | None) -> None:
        """`rise` is how far memory passed its peak, or None if it did not rise notably."""
        self._busy = load > _BUSY_LOAD
        # One costly beat, as when a collection falls into it, says little about the next.
        self._cost_s = min(spent_s, 1.5 * self._cost_s + 1e-5)
        self._hurry_for_s -= after_s
        if self._credit_s < _RESERVE_S:
            self._credit_s += after_s * _CREDIT_A_SECOND
        if self._hurried and self._busy:
            self._credit_s -= self._cost_s
        if rise is not None:
            earned_s = rise * _CREDIT_A_BYTE
            self._credit_s = min(_MOST_CREDIT_S, self._credit_s + earned_s)
            self._hurry_for_s = _HURRY_FOR_S * (1 if self._busy else 4)
