from jupyter_memmagic.tracing.attribution import Attribution, Place, Tick
from tests.support.sizes import MIB


def shares(*ticks):
    """Each tick is (lines, MiB, options). Gives each line's kept and most MiB."""
    attribution = Attribution(0)
    for lines, size, *options in ticks:
        stack = tuple(Place("cell", line, "f") for line in lines)
        attribution.add(Tick(stack, size * MIB, size * MIB)._replace(**dict(*options)))
    return {p.line: (s.kept // MIB, s.most // MIB) for p, s in attribution.shares().items()}


ASLEEP = {"load": 0.0}


def test_the_tail_of_an_allocation_is_not_the_next_lines():
    assert shares(([1], 10), ([1], 20), ([2], 25), ([2], 25, ASLEEP)) == {1: (25, 25)}


def test_a_sleeping_line_is_not_blamed_for_what_no_sample_saw():
    ticks = [([9, 2], 0, ASLEEP), ([9, 2], 5), ([9, 2], 5, ASLEEP)]
    assert shares(*ticks) == {9: (5, 5)}


def test_a_call_that_held_the_gil():
    ticks = [([2], 0), ([1], 0, {"high": 80 * MIB, "late_s": 0.05}), ([2], 0)]
    assert shares(*ticks) == {1: (0, 80)}


def test_a_long_call_is_not_blamed_for_a_little_growth_before_it():
    assert shares(([9, 1], 0), ([9, 3], 20, {"late_s": 0.2}), ([9, 1], 20)) == {9: (20, 20)}


def test_scratch_memory_cancels_and_kept_memory_adds_up():
    ticks = []
    for kept in (0, 10, 20):
        ticks += [([1], kept + 50), ([1], kept + 100), ([1], kept + 100)]
        ticks += [([2], kept + 105), ([2], kept + 110), ([3], kept + 10)]
    assert shares(*ticks) == {1: (0, 100), 2: (30, 30)}


def test_recursion_counts_once():
    assert shares(([1, 1, 1], 10), ([1, 1, 1], 20)) == {1: (20, 20)}
