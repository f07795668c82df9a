"""How exact lines are, and what they, phases and `--deep` cost: `python -m benchmarks.lines`.

MEMMAGIC_TEST_PYTHON chooses the kernel's Python.
"""

import itertools
import statistics
from functools import partial

from benchmarks.speed import steady_timer
from benchmarks.timing import interleave, run_parts
from benchmarks.tools import MEMRAY
from tests.support.kernel import Kernel
from tests.support.line_cases import ALLOCATIONS, NEIGHBOURS, SETUP, SHAPES, shares

WORK = {
    "60 µs lines": "def work():\n    for i in range(14_000):\n"
    + "        sum(range(5000))\n" * 3
    + "work()",
    "the tightest loop": "def work():\n    for i in range(130_000_000):\n        pass\nwork()",
    "small functions": "def add(a):\n    return a + 1\n"
    + "n = 0\nfor i in range(24_000_000):\n    n = add(n)",
    "Python-heavy pandas": "for i in range(4500):\n"
    + "    table[table.a > i % 50].b.sum()\n    table.assign(c=i)",
}
TABLE = "import pandas as pd\ntable = pd.DataFrame({'a': range(100), 'b': 1.0})"
TRAINING = {
    "a Trainer": "trainer.train();",
    "steps of 0.4 ms": "for i in range(6000):\n    optimizer.zero_grad()\n"
    + "    tiny(batch).sum().backward()\n    optimizer.step()",
}
MODELS = """import torch, transformers
torch.set_num_threads(1)
tiny = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
optimizer, batch = torch.optim.Adam(tiny.parameters()), torch.ones(16, 32)
config = transformers.GPT2Config(n_layer=2, n_embd=128, n_head=2, vocab_size=2000)
rows = [dict(input_ids=x, labels=x) for x in torch.randint(0, 2000, (200, 64))]
arguments = transformers.TrainingArguments(
    "out", max_steps=25, report_to=[], save_strategy="no", disable_tqdm=True, use_cpu=True
)
trainer = transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, train_dataset=rows)
trainer.train()"""
DEEP = {
    "Python-heavy pandas": WORK["Python-heavy pandas"].replace("4500", "2000"),
    "a Trainer": TRAINING["a Trainer"],
}
TRACED = {"control": "", "traced": "%%memtrace --quiet\n"}


def blame(rounds):
    print("| Where | Right line | Wrong line |\n|---|---|---|")
    for where in SHAPES:
        with Kernel() as kernel:
            kernel.do(SETUP)
            cases = list(itertools.product(ALLOCATIONS, NEIGHBOURS)) * max(1, rounds // 16)
            runs = [shares(kernel, where, what, beside) for what, beside in cases]
            right, wrong = map(statistics.mean, zip(*runs, strict=True))
            print(f"| {where} | {right:.0%} | {wrong:.1%} |")


def compare(setup, work, magics, rounds):
    """Print each magic's work over the plain cell's: the median of the rounds, and its error."""
    with Kernel() as kernel:
        kernel.do(setup)
        with steady_timer(kernel) as run:
            for name, code in work.items():
                cells = {key: magic + code for key, magic in {"plain": "", **magics}.items()}
                runs = interleave(rounds, {key: partial(run, cell) for key, cell in cells.items()})
                plain = runs.pop("plain")
                ratios = ", ".join(f"{key} {ratio(own, plain)}" for key, own in runs.items())
                print(
                    f"{name}, {statistics.median(s for _, s in plain):.1f} s: {ratios}", flush=True
                )


def ratio(runs, plain_runs):
    ratios = [run[0] / plain[0] for run, plain in zip(runs, plain_runs, strict=True)]
    error = 1.25 * statistics.stdev(ratios) / len(ratios) ** 0.5
    return f"{statistics.median(ratios):.3f} ±{error:.3f}"


def slowdown(rounds):
    compare(TABLE, WORK, TRACED, rounds // 2)


def training(rounds):
    compare(MODELS, TRAINING, TRACED, rounds)


def deep(rounds):
    magics = {"--deep": "%%memtrace --deep\n", "memray's magic": MEMRAY.magic}
    compare(f"{TABLE}\n{MODELS}\n{MEMRAY.start}", DEEP, magics, rounds // 3)


if __name__ == "__main__":
    run_parts(__doc__, blame, slowdown, training, deep)
