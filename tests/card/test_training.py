"""Lines, phases and stacks of a training loop, and what tracing it costs."""

import statistics

import pytest

from tests.support.sizes import MIB, about

MODEL = """model = nn.Sequential(nn.Linear(16, 1024), nn.Tanh(), nn.Linear(1024, 4)).to(device)
optimizer = torch.optim.Adam(model.parameters())
x, kept = torch.randn(2**13, 16, device=device), []
model(x).sum().backward()
optimizer.step()
"""
# A hidden layer's output is 32 MiB. What is kept has another size, so that the two can be told apart.
LOOP = """for step in range(5):
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    kept.append(torch.empty(6 * 2**20, device=device))
    latest = loss.item()
"""
TIMED = """started = time.perf_counter()
for step in range({}):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()
torch.cuda.synchronize()
seconds = time.perf_counter() - started
"""


def test_lines_and_phases(kernel, record_property):
    kernel.do(MODEL)
    record_property("report", kernel.do(f"%%memtrace\n{LOOP}").report)
    trace = kernel.last()
    kept = {
        one["line"]: one["gpu"]["delta_bytes"]
        for one in trace["lines"]
        if one["depth"] and one["gpu"]
    }
    # Python 3.11 may follow only some of the passes.
    assert 24 * MIB <= kept.pop(6) <= 5 * 24 * MIB and max(kept.values(), default=0) < MIB
    phases = {phase["name"]: phase for phase in trace["phases"]}
    assert [phases[name]["calls"] for name in ("forward", "backward", "optimizer")] == [5] * 3
    assert phases["forward"]["gpu"]["rise_bytes"] >= 64 * MIB


def test_stacks(kernel, record_property):
    kernel.do(MODEL)
    record_property("report", kernel.do(f"%%memtrace --deep\n{LOOP}").report)
    stacks = [stack for stack in kernel.last()["stacks"] if stack["device"] == "cuda:0"]
    most = max(stacks, key=lambda stack: stack["kept_bytes"])
    assert (most["kept_bytes"], most["frames"][-1]["line"]) == (about(5 * 24), 6)


@pytest.mark.parametrize("rows", [64, 2**16])
def test_a_traced_loop_trains_alike_and_its_time_is_noted(card, kernel, rows, record_property):
    """The ratio is a figure to publish. Nothing is asserted of it."""
    card.only_real()
    start = f"import time\ntorch.manual_seed(0)\n{MODEL}x = torch.randn({rows}, 16, device=device)"
    kernel.do(f"{start}\n{TIMED.format(200)}")
    cell, seconds, sums = TIMED.format(int(200 / kernel.get("seconds"))), [], []
    for magic in ("", "%%memtrace\n") * 5:
        kernel.do(start)
        kernel.do(magic + cell)
        seconds.append(kernel.get("seconds"))
        sums.append(kernel.get("model[0].weight.abs().sum().item()"))
    ratios = [traced / plain for plain, traced in zip(seconds[::2], seconds[1::2], strict=True)]
    record_property("slowdown", {"median": statistics.median(ratios), "seconds": seconds})
    assert sums == pytest.approx(sums[:1] * len(sums), rel=0.01)
