"""Kills kernels at random moments and checks their journals."""

import os
import random
import signal
import time

from jupyter_memmagic.failures.crashes import find_crashes
from tests.support.kernel import Kernel, wait_until

KILLS = 200
# Each cell notes in a file that it is running, as the truth to check against.
CELL = """os.write(truth, b'{count} ')
held = b'x' * {size}
time.sleep({seconds})
os.write(truth, b'- ')"""


def kill_once(chance, with_recorder):
    """Return whether the report names the right cell, and how many seconds are lost."""
    with Kernel() as kernel:
        kernel.trace("import os, time\ntruth = os.open('truth', os.O_WRONLY | os.O_CREAT)")
        (recorder,) = kernel.recorders()
        for count in range(3, 23):
            size, seconds = chance.randrange(2**25), chance.uniform(0.05, 0.5)
            kernel.send(CELL.format(count=count, size=size, seconds=seconds))
        wait_until(lambda: (kernel.cwd / "truth").read_text())
        time.sleep(chance.uniform(0, 0.8))
        if with_recorder:
            recorder.kill()
        os.kill(kernel.pid, signal.SIGKILL)
        killed_at = time.time()
        kernel.wait_for_death()
        os.environ["JUPYTER_MEMMAGIC_DIR"] = str(kernel.journals)
        crashes, skipped = find_crashes()
        notes = (kernel.cwd / "truth").read_text().split()
        last = int(notes[-1] if notes[-1] != "-" else notes[-2])
        # Between one cell's last statement and the next one's first, either or none is right.
        allowed = [[last]] if notes[-1] != "-" else [[last], [last + 1], []]
        right = not skipped and [crash.execution_count for crash in crashes] in allowed
        sampled_at = max(row["t"] for row in kernel.journal() if row["type"] == "sample")
        return right, killed_at - sampled_at


def run(results, options):
    kills, chance = 4 if options.quick else KILLS, random.Random(0)
    runs = [kill_once(chance, with_recorder=number % 2) for number in range(kills)]
    results.table("Kernels killed", "Reports that name the right cell", "Readings lost, at most")
    results.row(kills, sum(right for right, _ in runs), f"{max(lost for _, lost in runs):.2f} s")
