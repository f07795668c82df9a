"""Cells to time, and cells whose peak is known."""

_PANDAS = """
import time
import numpy as np, pandas as pd
table = pd.DataFrame({"key": np.arange(1_000_000) % 5000, "value": np.arange(1_000_000.0)})
"""
_PYTORCH = """
import time, torch
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 8))
optimizer, batch = torch.optim.Adam(model.parameters()), torch.randn(256, 256)
"""
_KERAS = """
import time, keras, numpy as np
x, y = np.ones((64_000, 256), "float32"), np.ones((64_000, 8), "float32")
model = keras.Sequential([keras.layers.Dense(512, activation="relu"), keras.layers.Dense(8)])
model.compile("adam", "mse")
"""
# For each, the set-up and the cell.
TIMED = {
    "tightest loop": (_PANDAS, "for i in range(20_000_000):\n    pass"),
    "object churn": (
        _PANDAS,
        "for i in range(18):\n    rows = [{'n': n} for n in range(200_000)]\ndel rows",
    ),
    "pandas": (_PANDAS, "for i in range(9):\n    table.sort_values('key').groupby('key').mean()"),
    "PyTorch training": (
        _PYTORCH,
        "for i in range(320):\n    optimizer.zero_grad()\n"
        "    model(batch).sum().backward()\n    optimizer.step()",
    ),
    "Keras training": (_KERAS, "model.fit(x, y, batch_size=256, verbose=0)"),
}

PEAK_SETUP = """
import multiprocessing, time
import numpy as np
MIB = 2**20
inherited = np.ones(300 * MIB, "uint8")
def work():
    own = np.ones(150 * MIB, "uint8")
    time.sleep(1.5)
"""
WORKERS = "two forked workers"
# For each, the cell and how many MiB of RAM it needs at once.
KNOWN_PEAKS = {
    "held for a second": ("held = np.ones(400 * MIB, 'uint8')\ntime.sleep(1)\ndel held", 400),
    "a spike under the GIL": ("size = len(b'x' * (400 * MIB))", 400),
    "a brief spike": ("time.sleep(0.3)\nsize = len(b'x' * (40 * MIB))\ntime.sleep(0.3)", 40),
    "small objects": (
        "texts = [bytes(95) for _ in range(2**20)]\ntime.sleep(0.5)\ndel texts",
        128 + 8,
    ),
    "reserved, a tenth written": (
        "room = np.empty(1000 * MIB, 'uint8')\nroom[: 100 * MIB] = 1\ntime.sleep(0.5)\ndel room",
        100,
    ),
    WORKERS: (
        "pair = [multiprocessing.get_context('fork').Process(target=work) for _ in range(2)]\n"
        "for one in pair: one.start()\nfor one in pair: one.join()",
        300,
    ),
}
