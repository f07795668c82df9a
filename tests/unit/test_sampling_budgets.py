"""What sampling may cost, on made-up time."""

import itertools

from jupyter_memmagic.tracing.lines import loops
from tests.support.sizes import MIB

BEAT_S = 0.0002


def sampled_iterations(mebibytes_a_turn):
    state = {"now": 0.0, "size": 100 * MIB}

    def read():
        state["now"] += BEAT_S
        return {"host": state["size"]}

    watch = loops.LoopWatch(1, read, lambda: state["now"])
    for _ in itertools.chain.from_iterable(watch.follow((range(1000),))):
        state["now"] += 0.002
        state["size"] += mebibytes_a_turn * MIB
    return [sample.iteration for sample in watch.loop().samples]


def test_a_quick_loop_is_followed_closely_only_while_it_rises():
    still, rising = (sampled_iterations(size) for size in (0, 1))
    assert still[:8] == [0, 1, 2, 3, 4, 6, 10, 18]
    assert rising[:18] == [*range(17), 18]
    assert len(still) * BEAT_S < 0.004 * 2
    assert still[-1] > 900
