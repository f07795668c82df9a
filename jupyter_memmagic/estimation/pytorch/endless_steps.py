"""Stops a step function that would never end."""

import time
from typing import Any

from jupyter_memmagic.estimation.request import EstimateError

# A long step alone is no sign, and nor are many rounds that are quick.
_CPU_S, _ROUNDS = 5.0, 64


class LoopWatch:
    """Raises when a step function has called the model or read a value for too long."""

    def __init__(self) -> None:
        self._rounds, self._started = 0, time.thread_time()

    def count(self, *_: Any) -> None:
        self._rounds += 1
        if self._rounds > _ROUNDS and time.thread_time() - self._started > _CPU_S:
            raise EstimateError(
                f"The step function had not ended after {self._rounds:,} rounds. In an estimate "
                "tensors hold no data, so a loop that waits for a value never ends. Make the "
                "function do one step on one batch."
            )


def refuse_generate(*_: Any, **__: Any) -> None:
    raise EstimateError(
        "`generate` cannot run inside a step function, because tensors hold no data in an "
        "estimate. Leave out the step function, and give `--new-tokens N` (`new_tokens=N`)."
    )
