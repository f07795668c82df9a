"""Cells to time. Each repeats one step, so it can be made to last as long as is needed."""

from typing import NamedTuple


class Work(NamedTuple):
    name: str
    setup: str
    template: str
    # A count of steps that takes about a quarter of a second.
    probe_count: int

    def cell(self, count):
        return self.template.format(count)


_TORCH = """import torch
tiny = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
optimizer, batch = torch.optim.Adam(tiny.parameters()), torch.ones(16, 32)"""
TRANSFORMERS = """import torch, transformers
config = transformers.GPT2Config(n_layer=2, n_embd=128, n_head=2, vocab_size=2000)
rows = [dict(input_ids=x, labels=x) for x in torch.randint(0, 2000, (200, 64))]
arguments = transformers.TrainingArguments(
    "out", max_steps=1, report_to=[], save_strategy="no", disable_tqdm=True, use_cpu=True
)
trainer = transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, train_dataset=rows)
trainer.train()"""
# How often glibc gives freed tensors back is chance, and the page faults move a run by 5%.
_STEADY_MALLOC = """import ctypes
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**30)
ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)
"""

PANDAS = Work(
    "Many small pandas calls",
    "import pandas as pd\ntable = pd.DataFrame({'a': range(100), 'b': 1.0})",
    "for i in range({}):\n    table[table.a > i % 50].b.sum()\n    table.assign(c=i)",
    500,
)
TRAINER = Work(
    "A transformers `Trainer`",
    _STEADY_MALLOC + TRANSFORMERS,
    "trainer.args.max_steps = {}\ntrainer.train();",
    4,
)
WITH_TORCH = (
    TRAINER,
    Work(
        "PyTorch steps of 0.4 ms",
        _TORCH,
        "for i in range({}):\n    optimizer.zero_grad()\n"
        "    tiny(batch).sum().backward()\n    optimizer.step()",
        700,
    ),
)
# These loops make no integers. Where in memory one falls is chance, and moves a run by 10%.
_REPEAT = "from itertools import repeat\n"
_WORK = _REPEAT + "def work(count):\n    for _ in repeat(None, count):\n"
WITHOUT_TORCH = (
    Work(
        "A loop of 60 µs lines",
        _WORK + "        max(numbers)\n" * 3 + "numbers = list(range(4000))",
        "work({})",
        1500,
    ),
    Work("The tightest loop", _WORK + "        pass", "work({})", 30_000_000),
    Work(
        "Calls of a small function",
        _REPEAT + "def flip(a):\n    return not a\nn = True",
        "for _ in repeat(None, {}):\n    n = flip(n)",
        2_500_000,
    ),
    PANDAS,
)
