"""How many bytes a report adds to the saved notebook, with and without `--deep`."""

import json

from benchmarks.pythons import bare_kernel
from benchmarks.tools import DEEP, MEMRAY, OURS, newest_flame_graph
from benchmarks.workloads import TRANSFORMERS

SETUP = f"""{OURS.start}
{MEMRAY.start}
import ctypes, gc, time, numpy as np, pandas as pd, jupyter_memmagic as mm
sales = pd.DataFrame({{"day": np.arange(20_000) % 100, "price": 1.0}})
{TRANSFORMERS}"""
CELLS = {
    "Two lines": "kept = b'x' * 100_000_000\nlength = len(kept.decode())",
    "A pandas merge that blows up": "kept = sales.merge(sales, on='day')\n"
    "means = kept.groupby('day').mean()",
    "300 lines that each take 1 MiB": "kept = []\n" + "kept.append(b'x' * 2**20)\n" * 300,
    "300 spikes and marks in a loop": """kept = []
for step in range(300):
    kept.append(b'x' * 2**17)
    size = len(b'x' * (step * 7919 % 64 * 2**20))
    mm.mark(f'step {step}')
    time.sleep(0.005)""",
    "A new transformers `Trainer`": """config.n_embd, arguments.max_steps = 384, 3
model = transformers.GPT2LMHeadModel(config)
kept = transformers.Trainer(model, arguments, train_dataset=rows)
kept.train();""",
}


def stored_kb(kernel, tool, cell):
    # Memory that malloc has kept would be filled again with no rise, and so little to report.
    kernel.do("kept = model = None\ngc.collect()\nctypes.CDLL(None).malloc_trim(0);")
    result = kernel.do(tool.magic + cell)
    if tool is MEMRAY:
        return newest_flame_graph(kernel).stat().st_size / 1000
    (report,) = result.reports
    assert tool is not DEEP or kernel.last()["stacks"], "--deep recorded no stacks"
    return len(json.dumps(report, ensure_ascii=False).encode()) / 1000


def run(results, _options):
    results.table("KB stored", "`%%memtrace`", "`--deep`", "memray's page, in a file")
    rows = []
    with bare_kernel(SETUP) as kernel:
        for name, cell in CELLS.items():
            rows.append([stored_kb(kernel, tool, cell) for tool in (OURS, DEEP, MEMRAY)])
            results.row(name, *(f"{size:,.1f}" for size in rows[-1]))
    plain, deep, _ = map(max, zip(*rows, strict=True))
    results.target("A stored report: 20 KB", f"{plain:.1f} KB at most", plain <= 20)
    results.target("A stored report with `--deep`: 100 KB", f"{deep:.1f} KB at most", deep <= 100)
