"""Each fix is pasted as it comes, and saves what it promised to within 20%."""

import textwrap
from typing import NamedTuple

import pytest

from tests.support.tidy_kernel import TidyKernel

SETUP = """
import collections, functools, itertools, numpy as np, pandas as pd, polars as pl, scipy.sparse, torch
from torch import nn
MIB, rng = 2**20, np.random.default_rng(0)
net = nn.Sequential(nn.Linear(256, 2048), nn.Tanh(), nn.Linear(2048, 8))
batch = torch.randn(1024, 256)
net(batch).sum().backward()
torch.optim.SGD(net.parameters(), 0.1)
"""


class Fix(NamedTuple):
    """`fixed` is the cell with the fix pasted in; without it, the fix is a cell of its own."""

    code: str
    holder: str | None
    setup: str
    cell: str
    fixed: str | None = "{fix}"
    figure: str = "delta_bytes"


def two_tables(key):
    return f"left, right = (pd.DataFrame({{'id': {key}, name: 1.0}}) for name in 'ab')"


FIXES = {
    "missing keys": Fix(
        "blow-up",
        "both",
        two_tables("np.where(np.arange(9000) < 2200, np.nan, np.arange(9000))"),
        "both = left.merge(right, on='id')",
    ),
    "repeated keys": Fix(
        "blow-up", "both", two_tables("np.arange(20_000) % 80"), "both = pd.merge(left, right)"
    ),
    "a column against a row": Fix(
        "blow-up",
        None,
        "truth, guess = rng.random(4000), rng.random((4000, 1))",
        "error = np.abs(guess - truth).mean()",
        figure="rise_bytes",
    ),
    "toarray": Fix(
        "mostly-empty",
        "dense",
        "counts = scipy.sparse.random(4000, 4000, 0.02, 'csr', rng=0)",
        "dense = counts.toarray()",
    ),
    "get_dummies": Fix(
        "mostly-empty",
        "wide",
        "cities = pd.Series(rng.integers(0, 500, 40_000))",
        "wide = pd.get_dummies(cities, dtype=float)",
    ),
    "numbers as text": Fix(
        "numbers-as-text",
        "vectors",
        "rows = [[f'{n:.18f}' for n in rng.random(100)]] * 15_000",
        "vectors = np.array(rows)",
    ),
    "one long text": Fix(
        "wide-dtype",
        "texts",
        "lines = [f'line {n}' for n in range(15_000)] + ['x' * 2000]",
        "texts = np.array(lines)",
    ),
    "small integers": Fix(
        "wide-dtype", "levels", "pass", "levels = rng.integers(0, 200, 15_000_000)", None
    ),
    "pandas columns": Fix(
        "wide-dtype",
        "ages",
        "pass",
        "ages = pd.DataFrame({name: rng.integers(0, 99, 5_000_000) for name in 'abc'})",
        None,
    ),
    "a duplicate": Fix(
        "duplicate", "spare", "x = rng.random(15_000_000)", "spare = x.copy()", None
    ),
    "a tensor of an array": Fix(
        "duplicate", "held", "x = rng.random(15_000_000)", "held = torch.tensor(x)"
    ),
    "svd": Fix(
        "costly-call",
        "u",
        "tall = rng.random((4000, 20))",
        "u, s, v = np.linalg.svd(tall)",
        figure="rise_bytes",
    ),
    "meshgrid": Fix(
        "costly-call", "x", "steps = np.linspace(0, 1, 3000)", "x, y = np.meshgrid(steps, steps)"
    ),
    "groupby": Fix(
        "costly-call",
        None,
        "sales = pd.DataFrame({k: pd.Categorical(rng.integers(0, 180, 2000)) for k in 'abc'}).assign(n=1.0)",
        "best = sales.groupby(['a', 'b', 'c'], observed=False).n.sum().max()",
        figure="rise_bytes",
    ),
    "a list to sum": Fix(
        "whole-data-set",
        None,
        "pass",
        "total = sum([np.full(2**18, n) for n in range(70)])",
        figure="rise_bytes",
    ),
    "evaluation": Fix(
        "autograd-graph",
        "scores",
        "scores = []",
        "for step in range(12):\n    scores.append(net(batch).mean())",
    ),
    "a score in training": Fix(
        "autograd-graph",
        "scores",
        "scores = []",
        "for step in range(12):\n    net(batch[:1]).sum().backward()\n    scores.append(net(batch).mean())",
        "for step in range(12):\n    net(batch[:1]).sum().backward()\n{indented}",
    ),
    "a named score in training": Fix(
        "autograd-graph",
        "scores",
        "scores = []",
        "for step in range(12):\n    net(batch[:1]).sum().backward()\n    score = net(batch).mean()\n"
        "    scores.append(score)\n    shown = f'{score:.2f}'",
        "for step in range(12):\n    net(batch[:1]).sum().backward()\n{indented}\n    scores.append(score)",
    ),
    "a hidden state": Fix(
        "autograd-graph",
        "state",
        "cell, state = nn.RNNCell(256, 1024), None",
        "for step in range(25):\n    state = cell(batch, state)\n    net(batch[:1]).sum().backward()",
        None,
    ),
    "an LSTM's state": Fix(
        "autograd-graph",
        None,
        "rnn, state, x = nn.LSTM(32, 128), None, torch.randn(30, 64, 32)\nrnn(x)[0].sum().backward()",
        "for step in range(12):\n    out, state = rnn(x, state)\n    out.mean().backward(retain_graph=True)",
        "for step in range(12):\n    out, state = rnn(x, state)\n    out.mean().backward()\n{indented}",
    ),
    "cycle": Fix(
        "steady-growth",
        "stream",
        "class Loader:\n    def __iter__(self):\n        return (np.ones(2**19) for _ in range(99))",
        "stream = itertools.cycle(Loader())\nfor step in range(25):\n    next(stream).sum()",
        "{fix}\nfor step in range(25):\n    next(stream).sum()",
    ),
    "a hook": Fix(
        "steady-growth",
        "spied[0]._forward_hooks",
        "class Spy:\n    def __init__(self, layer):\n        self.seen = []\n        layer.register_forward_hook(self.look)\n"
        "    def look(self, layer, given, made):\n        self.seen.append(made.detach())\n"
        "spied = nn.Sequential(nn.Linear(256, 2048))\nSpy(spied[0]);",
        "for step in range(12):\n    spied(batch).sum().item()",
        None,
    ),
    "a metric": Fix(
        "steady-growth",
        "curve",
        "from torchmetrics.classification import BinaryAUROC\ncurve = BinaryAUROC(validate_args=False)",
        "for step in range(30):\n    curve.update(torch.rand(2**18), torch.ones(2**18).long())",
        None,
    ),
    "lru_cache": Fix(
        "steady-growth",
        "load",
        "load = functools.lru_cache(lambda n: np.ones(2**19))",
        "for step in range(25):\n    load(step).sum()",
        None,
    ),
    "a cache of one's own": Fix(
        "steady-growth",
        "seen",
        "seen = {}\ndef load(n):\n    if n not in seen:\n        seen[n] = np.ones(2**19)\n    return seen[n]",
        "for step in range(25):\n    load(step).sum()",
        None,
    ),
    "an old model": Fix(
        "old-model-kept",
        "stepper",
        "big = nn.Linear(5000, 5000)\nstepper = torch.optim.SGD(big.parameters(), 0.1)\n"
        "schedule = torch.optim.lr_scheduler.StepLR(stepper, 1)",
        "big = nn.Linear(5000, 5000)",
        None,
    ),
    "a checkpoint": Fix(
        "checkpoint-kept",
        "saved",
        "big = nn.Linear(5000, 5000)\ntorch.save({'model': big.state_dict()}, 'big.pt')",
        "saved = torch.load('big.pt')\nbig.load_state_dict(saved['model']);",
        None,
    ),
    "columns beside shared ones": Fix(
        "wide-dtype",
        "wider",
        "table = pd.DataFrame({f'a{n}': np.arange(2**22) % 9 for n in range(2)})",
        "wider = table.assign(**{f'b{n}': np.arange(2**22) % 7 for n in range(4)})",
        None,
    ),
    "a slice": Fix("view-pins-base", "head", "pass", "head = np.ones(2**24)[:10]", None),
    "the output cache": Fix("output-cache", None, "np.ones(2**24)", "pass", None),
    "the last error": Fix(
        "traceback-frames",
        None,
        "def fail(big):\n    1 / 0\nget_ipython().run_cell('fail(np.ones(2**24))');",
        "pass",
        None,
    ),
}
SLOW_FIXES = {
    "gathered logits": Fix(
        "gathered-logits",
        None,
        "from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments\n"
        "writer = GPT2LMHeadModel(GPT2Config(vocab_size=6000, n_embd=16, n_layer=1, n_head=2, use_cache=False))\n"
        "rows = [{'input_ids': ids, 'labels': ids} for ids in torch.randint(0, 6000, (96, 48))]\n"
        "options = TrainingArguments('out', per_device_eval_batch_size=8, report_to=[], use_cpu=True, disable_tqdm=True)\n"
        "trainer = Trainer(writer, options, eval_dataset=rows, compute_metrics=lambda result: {})",
        "trainer.evaluate();",
        "{fix}\ntrainer.evaluate();",
        "rise_bytes",
    ),
    "predictions that nobody takes": Fix(
        "costly-call",
        None,
        "import lightning\nclass Encoder(lightning.LightningModule):\n"
        "    def forward(self, rows):\n        return rows.repeat(1, 2048)\n"
        "trainer = lightning.Trainer(logger=False, enable_progress_bar=False)\n"
        "loader = torch.utils.data.DataLoader(torch.rand(4000, 4), batch_size=200)",
        "trainer.predict(Encoder(), loader)\npass",
    ),
}


@pytest.fixture(scope="module")
def kernel():
    with TidyKernel(SETUP) as kernel:
        yield kernel


@pytest.mark.parametrize(
    "case",
    [*FIXES.values(), *(pytest.param(one, marks=pytest.mark.slow) for one in SLOW_FIXES.values())],
    ids=[*FIXES, *SLOW_FIXES],
)
def test_a_fix_saves_what_it_promises(kernel, case):
    found = kernel.tidy(case.setup).findings(case.cell)[case.code]
    assert case.holder in (None, found["holder"])
    fix = found["fix"]
    if case.fixed is None:
        saved = -kernel.trace(fix)["host"]["delta_bytes"]
    else:
        before = taken(kernel, case.figure)
        cell = case.fixed.format(fix=fix, indented=textwrap.indent(fix, "    "))
        assert kernel.tidy(case.setup).findings(cell) == {}
        saved = before - taken(kernel, case.figure)
    assert saved == pytest.approx(found["saving_bytes"], rel=0.2)


def taken(kernel, figure):
    """Return what the last cell took. What it kept is without what allocators hold for reuse."""
    size = kernel.last()["host"][figure]
    return size + (figure == "delta_bytes") * kernel.trace("%memfree")["host"]["delta_bytes"]


@pytest.mark.parametrize(
    ("empty", "join"),
    [
        ("pd.DataFrame()", "pd.concat([whole, pd.DataFrame(piece + n)], ignore_index=True)"),
        ("np.empty((0, 50))", "np.vstack((whole, piece + n))"),
        ("torch.empty(0, 50)", "torch.cat([whole, torch.tensor(piece + n)], dim=0)"),
    ],
)
def test_joining_once_gives_the_same_result(kernel, empty, join):
    kernel.tidy(f"piece, whole = rng.random((10_000, 50)), {empty}")
    found = kernel.findings(f"for n in range(12):\n    whole = {join}")["concat-in-loop"]
    assert (found["holder"], found["line"]) == ("whole", 3)
    kernel.do(f"first, whole = whole, {empty}")
    assert kernel.findings(found["fix"]) == {}
    assert kernel.get("bool(np.array_equal(first, whole))")


def test_a_loss_that_is_trained_on_is_detached_only_where_it_is_stored(kernel):
    found = kernel.tidy("losses = []").findings(
        "for step in range(8):\n    loss = net(batch).mean()\n    losses.append(loss)\n"
        "    loss.backward(retain_graph=True)"
    )
    assert found["autograd-graph"]["fix"] == "losses.append(loss.detach())"
    assert "would fill" not in found["steady-growth"]["summary"]  # The cause comes first.


@pytest.mark.parametrize("use", ["(counts[:9] ** 2).mean()", "np.square(counts[:9])"])
def test_no_code_is_offered_that_would_overflow_the_users_arithmetic(kernel, use):
    found = kernel.tidy().findings(f"counts = rng.integers(0, 100, 15 * MIB)\nn = {use}")
    assert found["wide-dtype"]["fix"] is None
    assert "wrong results" in found["wide-dtype"]["advice"]


def test_a_fix_for_polars(kernel):
    """Its allocator keeps what a join needed on the way, so the result's own size is compared."""
    kernel.tidy(
        "left, right = (pl.DataFrame({'id': np.arange(20_000) % 80, n: rng.random(20_000)}) for n in 'ab')"
    )
    found = kernel.findings("both = left.join(right, on='id')")["blow-up"]
    assert "`unique`" in found["advice"] and "drop_duplicates" not in found["advice"]
    before = kernel.get("both.estimated_size()")
    kernel.do(found["fix"])
    saved = before - kernel.get("both.estimated_size()")
    assert saved == pytest.approx(found["saving_bytes"], rel=0.2)


def test_a_buffer_is_projected_to_its_full_size():
    fill = "for step in range({}):\n    recent.append((np.ones(2**13), step))"
    with TidyKernel("import collections, numpy as np", MEM_LIMIT=str(2**29)) as kernel:
        kernel.do("recent = collections.deque(maxlen=9000)")
        found = kernel.findings(fill.format(400))["buffer-too-large"]
        kernel.do("del recent")
        kernel.do("recent = collections.deque(maxlen=900)")
        assert kernel.findings(fill.format(400)) == {}
        kernel.do(found["fix"])
        fitting = kernel.trace(fill.format(9000))["host"]["delta_bytes"]
        kernel.do("del recent")
        kernel.do("recent = collections.deque(maxlen=9000)")
        full = kernel.trace(fill.format(9000))["host"]["delta_bytes"]
    assert full == pytest.approx(found["bytes"], rel=0.1)
    assert full - fitting == pytest.approx(found["saving_bytes"], rel=0.2)
