"""`%memfree NAME...` in a real kernel."""

import re

import pytest

from tests.support.kernel import Kernel

SETUP = """
import numpy as np, pandas as pd, torch, matplotlib.pyplot as plt
%config InlineBackend.close_figures = False
N = 2**23
def train():
    model = torch.nn.Linear(2048, 2048)
    optimizer = torch.optim.Adam(model.parameters())
    loss = model(torch.ones(1, 2048)).sum()
    loss.backward()
    optimizer.step()
    return model, optimizer, loss
train()
__import__("gc").freeze()  # Else each %memfree spends its time in one collection.
"""
BIG = "big = np.ones(N)\n"
FRAME = "big = pd.DataFrame({'a': np.ones(N // 2), 'b': np.arange(N // 2)})\n"
# The code, the variables that must be left after `%memfree big`, and the MiB that come back.
CASES = {
    "aliases and views": (BIG + "same, part, flat = big, big[:9], big.reshape(2, -1)", "", 64),
    "a container of nothing else": (BIG + "pair = [big, {'x': big[1:]}]", "", 64),
    "a container of more": (BIG + "data = {'x': big, 'y': 1}\npart = big[:9]", "data part", 0),
    "an object": (BIG + "box = type('Box', (), {})()\nbox.x = big", "box", 0),
    "the array that it is a view of": ("whole = np.ones(N)\nbig = whole[:]", "whole", 0),
    "the other half": ("big, rest = np.split(np.ones(N), 2)", "rest", 0),
    "a member with its own name": ("one = np.ones(N)\nbig = [one, np.ones(N)]", "one", 64),
    "a tensor made of it": (BIG + "tensor = torch.from_numpy(big)", "tensor", 0),
    "a few rows": (FRAME + "top = big.iloc[:5]", "", 64),
    "a few rows and a result": (FRAME + "top = big.iloc[:5].assign(c=1.5)", "top", 0),
    "a lazy copy": (FRAME + "clean = big.rename(columns=str.upper)", "clean", 0),
    "a split": (FRAME + "one, two = big[: N // 10], big[N // 10 :]", "one two", 0),
    "an equal number": ("big = same = 5", "same", 0),
    "a model's training": (
        "big, optimizer, loss = train()\nsteps = torch.optim.lr_scheduler.StepLR(optimizer, 1)",
        "loss",
        64,
    ),
    "an optimizer's model": ("model, big = train()[:2]", "model", 32),
    "an optimizer of two models": (
        "big, other = train()[0], torch.nn.Linear(1, 1)\n"
        "both = torch.optim.SGD([*big.parameters(), *other.parameters()])",
        "both other",
        0,
    ),
}


@pytest.fixture(scope="module")
def shared():
    with Kernel() as kernel:
        kernel.do(SETUP)
        kernel.do("fixtures = {*globals(), 'fixtures'}")
        yield kernel


@pytest.fixture
def kernel(shared):
    yield shared
    names = ", ".join(variables(shared))
    shared.do(f"{f'del {names}' * bool(names)}\nplt.close('all')\n%memfree")


def variables(kernel):
    return kernel.get("sorted(n for n in globals().keys() - fixtures if n[0] != '_')")


def free(kernel, names):
    """Return what it said beforehand, and the MiB that it says came back, checked by a trace."""
    said, outcome = (one["text/plain"] for one in kernel.do(f"%memfree {names}").reports)
    returned = float(next(iter(re.findall(r"Returned ([\d.]+) MiB", outcome)), 0))
    assert returned == pytest.approx(-kernel.last()["host"]["delta_bytes"] / 2**20, abs=8)
    return said, returned


@pytest.mark.parametrize(("code", "left", "mib"), CASES.values(), ids=CASES)
def test_it_deletes_only_what_would_be_no_loss(kernel, code, left, mib):
    kernel.do(code + "\n%memfree")
    before = variables(kernel)
    foreseen = kernel.do("%memfree --dry-run big").report
    assert variables(kernel) == before
    said, returned = free(kernel, "big")
    assert (variables(kernel), returned) == (left.split(), pytest.approx(mib, abs=6))
    for name in set(before) - {"big", *left.split()}:
        assert all(re.search(rf"delete +{name} ", text) for text in (said, foreseen))


def test_it_forgets_only_the_outputs_and_the_error_that_pin_it(kernel):
    kernel.do(BIG)
    pinning = kernel.do("big[:3]").reply["execution_count"]
    other = kernel.do("'mine'").reply["execution_count"]
    kernel.run("(lambda local: 1 / 0)(big)")
    said, returned = free(kernel, "big")
    assert f"Out[{pinning}]" in said and "%debug" in said
    assert (returned, kernel.get("[list(Out), _]")) == (pytest.approx(64, abs=6), [[other], "mine"])
    kernel.do("'next'")
    assert kernel.get("[_, __]") == ["next", "mine"]
    kernel.do(BIG)
    kernel.run("1 / 0")
    free(kernel, "big")
    assert kernel.get("hasattr(__import__('sys'), 'last_traceback')")


def test_an_output_has_no_claim_on_its_model_optimizer_or_input(kernel):
    kernel.do("model, optimizer, loss = train()\nx = torch.ones(16, 2048)")
    kernel.do("big = model(x).repeat(512, 1).exp()\n%memfree")
    said, returned = free(kernel, "big")
    assert (said, returned) == ("Deleting `big` (64 MiB).", pytest.approx(64, abs=6))
    assert variables(kernel) == ["loss", "model", "optimizer", "x"]
    assert kernel.get("loss.requires_grad")


def test_it_gives_the_size_that_memwho_gives(kernel):
    kernel.do("big = [f'{n:0100}' for n in range(100_000)] * 10")
    kernel.do("__import__('random').Random(0).shuffle(big)")
    asked = ("%memwho big", "%memfree --dry-run big")
    who, would = (float(re.search(r"(\d+) MiB", kernel.do(code).report)[1]) for code in asked)
    assert [who, would] == pytest.approx([23, 23], rel=0.1)


def test_it_closes_the_figures_that_pin_it(kernel):
    kernel.do(BIG + "plt.figure(1, (1, 1))\nfig, axes = plt.subplots(1, 2, num=2, figsize=(1, 1))")
    kernel.do("fig.data = big")
    said, returned = free(kernel, "big")
    assert re.search(r"close +figure 2", said) and returned >= 60
    assert (variables(kernel), kernel.get("plt.get_fignums()")) == ([], [1])
    kernel.do("fig = plt.figure(1)\nax = fig.add_subplot()")
    free(kernel, "fig")
    assert (variables(kernel), kernel.get("plt.get_fignums()")) == ([], [])


def test_its_advice_frees_what_it_left(kernel):
    for holder in ("{'x': big, 'y': 1}", "(big, 1)", "[big, 1, big]"):
        kernel.do(f"{BIG}data = {holder}")
        said, _ = free(kernel, "big")
        assert "64 MiB stays in memory" in said
        # malloc may have served it from its heap, which is not returned unasked.
        kernel.do(re.findall("`(.*?)`", said)[-1] + "\n%memfree")
        assert kernel.last()["host"]["delta_bytes"] < -56 * 2**20


def test_a_polars_slice_goes_and_a_summary_stays(kernel):
    kernel.do("import polars\nbig = polars.select(n=polars.int_range(N // 8)).cast(str)")
    kernel.do("big = big.with_columns(n='a text of more than 12 bytes ' + polars.col('n'))")
    kernel.do("top = big.head()")
    assert "delete   top" in kernel.do("%memfree --dry-run big").report
    kernel.do("top = top.with_columns(size=polars.col('n').str.len_bytes())\n%memfree big")
    assert "top" in variables(kernel)


def test_it_says_when_something_unseen_holds_on(kernel):
    kernel.do(BIG + "import ctypes\nctypes.pythonapi.Py_IncRef(ctypes.py_object(big));")
    outcome = kernel.do("%memfree big").reports[1]["text/plain"]
    assert "No RAM was returned" in outcome and "still refers to `big`" in outcome


def test_one_wrong_name_deletes_nothing(kernel):
    kernel.do("a, b = [1], [2]")
    for wrong in ("a missing", "a np", "a Out", "a b[0]", "a --force", "a print(1)", ","):
        assert kernel.run(f"%memfree {wrong}").reply["ename"] == "UsageError"
    assert variables(kernel) == ["a", "b"]
    free(kernel, "a, b a")
    assert variables(kernel) == []
