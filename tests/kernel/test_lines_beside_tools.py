"""Following lines changes nothing for tools that compile, pickle or watch the same code."""

import pytest

from tests.support.kernel import Kernel

CELLS = {
    "torch.compile": """import torch
from torch._dynamo.utils import counters
graphs = []
def backend(graph, inputs):
    graphs.append(len(graph.graph.nodes))
    return graph
def inner(x):
    return x.sin()
@torch.compile(backend=backend)
def step(x):
    y = inner(x) * 2
    torch._dynamo.graph_break()
    time.sleep(0.002)
    return y.cos()
with torch._dynamo.config.patch(error_on_recompile=True):
    for i in range(200):
        total = step(torch.ones(2**16)).sum()
print(total, graphs, dict(counters['frames']), sum(counters['graph_break'].values()))""",
    "TorchScript": """import torch
@torch.jit.script
def double(x):
    for i in range(3):
        x = x * 2
    return x
print(double(torch.ones(2)), double.code)""",
    "tf.function": """import tensorflow as tf
@tf.function
def count(n):
    total = 0
    for i in tf.range(n):
        total += i
    return total
for i in range(5):
    print(int(count(tf.constant(i))), count.experimental_get_tracing_count())""",
    "cloudpickle": """import cloudpickle
def work(n):
    return [i for i in range(n)]
work(5)
copy = cloudpickle.loads(cloudpickle.dumps(work))
print(copy(3), copy.__code__.co_code.hex())""",
    "cProfile": """import cProfile, pstats
def leaf():
    time.sleep(0.001)
def work():
    for i in range(20):
        leaf()
with cProfile.Profile() as profile:
    work()
stats = pstats.Stats(profile).stats
# From Python 3.12 it also counts other threads' calls, such as ipykernel's.
print(sorted((key[2], row[0]) for key, row in stats.items() if key[2] in ('leaf', 'work')))""",
    "a line counter": """import trace
def work():
    for i in range(20):
        time.sleep(0.003)
counter = trace.Trace(trace=False)
counter.runfunc(work)
print(sorted(counter.results().counts.values()))""",
}


@pytest.mark.parametrize("tool", CELLS)
def test_the_result_is_the_plain_cells(tool):
    printed = []
    for first in ("#", "%%memtrace"):
        with Kernel() as kernel:
            printed.append(kernel.do(f"{first}\nimport time\n{CELLS[tool]}").stream())
    assert printed[0] and printed[1] == printed[0]
