"""Lets sudden_death.ipynb run out of memory without putting your machine at risk."""

import os
import threading
import time

import psutil


def pretend(mebibytes):
    """State a limit as JupyterHub does, and kill this kernel past it as Linux would."""
    limit = mebibytes * 2**20
    os.environ["MEM_LIMIT"] = str(limit)

    def kill_when_full():
        kernel = psutil.Process()
        while kernel.memory_info().rss < limit:
            time.sleep(0.01)
        kernel.kill()

    threading.Thread(target=kill_when_full, daemon=True).start()


def work():
    """Take as long as real work on a photo might, so that memory fills over seconds."""
    time.sleep(0.2)
