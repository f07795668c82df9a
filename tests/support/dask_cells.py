"""Cells for a real Dask cluster on loopback. `CONNECT` takes more arguments of `Client`."""

CONNECT = """import os, sys, time, logging
from distributed import Client
MIB = 2**20
client = Client(host="127.0.0.1", dashboard_address="127.0.0.1:0", threads_per_worker=1, silence_logs=logging.CRITICAL, {})
first, second = (sorted(client.nthreads()) * 2)[:2]
def on(worker, function, *arguments):
    future = client.submit(function, *arguments, workers=[worker], pure=False)
    future.exception()
    return future
def make(size): return b"x" * (size * MIB)
def make_and_drop(size): return len(make(size))
def swell():
    held = []
    for _ in range(80):
        held.append(make(10))
        time.sleep(0.03)
for worker in (first, second): on(worker, make, 0)
"""
KILL_FIRST = """first = min(client.nthreads())
doomed = client.submit(swell, workers=[first], pure=False)
while first in client.nthreads(): time.sleep(0.05)"""
