"""Times cells on a machine whose speed drifts, against a fixed loop on the same core. Linux only.

The loop is a process that takes a twentieth of the core, in short turns. It sleeps between them,
since Linux ignores `nice` between sessions, and a kernel has a session of its own.
"""

import contextlib
import multiprocessing
import os
import time

import psutil


def _count(core, progress):
    os.sched_setaffinity(0, {core})
    while True:
        started = time.thread_time()
        sum(len(str(n)) for n in range(5000))
        took = time.thread_time() - started
        progress[:] = progress[0] + 1, progress[1] + took
        time.sleep(19 * took)


@contextlib.contextmanager
def steady_timer(kernel):
    """Give a function that runs a cell, and returns its work and the seconds that it took.

    Work is the CPU time of all the kernel's threads, times the loop's speed meanwhile.
    """
    core, progress = max(os.sched_getaffinity(0)), multiprocessing.RawArray("d", 2)
    for thread in psutil.Process(kernel.pid).threads():
        os.sched_setaffinity(thread.id, {core})
    loop = multiprocessing.Process(target=_count, args=(core, progress), daemon=True)
    loop.start()

    def run(cell):
        started, (count, seconds) = kernel.get("__import__('time').process_time()"), progress
        kernel.do(cell)
        speed = (progress[0] - count) / (progress[1] - seconds)
        took = kernel.get("__import__('time').process_time()") - started
        return took * speed, took

    try:
        yield run
    finally:
        loop.terminate()
