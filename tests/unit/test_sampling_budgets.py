"""What sampling may cost, on made-up time."""

import itertools

import pytest
from jupyter_memmagic.tracing.lines.pace import Pace

from jupyter_memmagic.tracing.lines import loops
from tests.support.sizes import MIB

BEAT_S = 0.0002


def beats_in_a_second(load, rise):
    pace, now, count = Pace(), 0, 0
    pace.restart()
    while now < 1:
        pause_s = pace.pause_s()
        pace.note_beat(pause_s, load, BEAT_S, rise)
        now, count = now + pause_s, count + 1
    return count


def test_churn_is_sampled_within_a_hundredth_of_the_time():
    assert 15 < beats_in_a_second(1, 0) < 0.01 / BEAT_S


@pytest.mark.parametrize(("load", "rise"), [(1, 10 * MIB), (0.1, 0)])
def test_new_memory_or_an_idle_process_gets_many_more_looks(load, rise):
    assert beats_in_a_second(load, rise) > 300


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
