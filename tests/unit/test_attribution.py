import linecache

import pytest

from jupyter_memmagic.tracing.lines.attribution import Attribution, Tick
from jupyter_memmagic.tracing.sources import Place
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
    late = {"late_s": 0.2, "unseen_s": 0.02}
    assert shares(([9, 1], 0), ([9, 3], 20, late), ([9, 1], 20)) == {9: (20, 20)}


def test_scratch_memory_cancels_and_kept_memory_adds_up():
    ticks = []
    for kept in (0, 10, 20):
        ticks += [([1], kept + 50), ([1], kept + 100), ([1], kept + 100)]
        ticks += [([2], kept + 105), ([2], kept + 110), ([3], kept + 10)]
    assert shares(*ticks) == {1: (0, 100), 2: (30, 30)}


def test_recursion_counts_once():
    assert shares(([1, 1, 1], 10), ([1, 1, 1], 20)) == {1: (20, 20)}


def test_a_loop_seen_twice_on_one_line_by_chance():
    def ticks(gap_s):
        return [([9, 2], 0), ([9, 2], 30, {"unseen_s": gap_s}), ([9, 3], 30, {"unseen_s": gap_s})]

    assert shares(*ticks(0.08)) == {9: (30, 30)}
    assert shares(*ticks(0.002)) == {9: (30, 30), 2: (30, 30)}


def test_a_line_that_is_seen_again_and_again_is_blamed():
    ticks = [([9, 2], max(0, 10 * step - 30), {"unseen_s": 0.08}) for step in range(8)]
    assert shares(*ticks)[2] == (40, 40)


def test_a_long_call_is_not_blamed_for_what_there_was_time_to_take_before_it():
    late = {"late_s": 0.03, "unseen_s": 0.05}
    assert shares(([9, 1], 0), ([9, 3], 100, late), ([9, 4], 100)) == {9: (100, 100)}


def test_huge_pages_may_have_come_in_the_instant_before_a_long_call():
    def ticks(small_pages):
        late = {"late_s": 0.025, "unseen_s": 0.002, "small_page_bytes": small_pages * MIB}
        return [([9, 1], 0), ([9, 3], 30, late), ([9, 1], 30)]

    assert shares(*ticks(2)) == {9: (30, 30)}
    assert shares(*ticks(30)) == {9: (30, 30), 3: (30, 30)}


def test_a_small_allocation_does_not_inherit_a_large_one():
    after = [([9, 1], 1), ([9, 1], 3), ([9, 3], 203, {"unseen_s": 0.03}), ([9, 4], 203)]
    assert shares(*after) == {9: (203, 203), 1: (3, 3)}
    step = {"unseen_s": 0.003}
    before = [([9, 1], 0), ([9, 3], 200, step), ([9, 3], 202, step), ([9, 4], 202)]
    assert shares(*before) == {9: (202, 202), 3: (2, 2)}


@pytest.mark.parametrize(
    ("header", "blamed"), [("if wanted:", True), ("while wanted:", False), ("for n in ns:", False)]
)
def test_twice_on_one_line_is_no_chance_outside_loops(monkeypatch, header, blamed):
    source = ["def f():", f"    {header}", "        fill()", "    rest()"]
    monkeypatch.setitem(linecache.cache, "cell", (0, None, source, "cell"))
    gap = {"unseen_s": 0.015}
    found = shares(([3], 100, gap), ([3], 200, gap), ([4], 200, gap))
    assert found == ({3: (200, 200)} if blamed else {})


@pytest.mark.parametrize(
    ("above", "blamed"),
    [
        ("data = b'x' * (size + 1)", 1),
        ("pile.append([0] * size)", 1),
        ("text += more", 1),
        ("data = np.ones(2 * size)  # a * b", 2),
        ("step += 1", 2),
        ("for row in a + b:", 2),
    ],
)
def test_the_wait_for_an_operator_ends_on_the_next_line(monkeypatch, above, blamed):
    below = "    " * above.endswith(":") + "work()"
    monkeypatch.setitem(linecache.cache, "cell", (0, None, [above, below], "cell"))
    found = shares(([], 0), ([2], 200, {"late_s": 0.1}), ([2], 200))
    assert found == {blamed: (200, 200)}
