"""Child processes by name."""

import sys

import pytest

from tests.support.sizes import MIB, about

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these workers are forked")

HOLD = "def hold(mebibytes):\n    held = b'x' * (mebibytes * MIB)\n    time.sleep(1.5)\n"


def peaks(trace):
    return {process["name"]: process["host"]["peak_bytes"] for process in trace["processes"]}


def test_a_loaders_workers(kernel):
    kernel.do(
        f"import torch\n{HOLD}class Data(torch.utils.data.Dataset):\n"
        "    __len__ = lambda self: 2\n"
        "    __getitem__ = lambda self, index: hold(100 + 100 * index) or 0"
    )
    result = kernel.do("%%memtrace\nlist(torch.utils.data.DataLoader(Data(), num_workers=2))")
    assert peaks(kernel.last()) == {
        "DataLoader worker 0": about(115, within=20),
        "DataLoader worker 1": about(215, within=20),
    }
    assert "\n  DataLoader worker 1 " in result.report


def test_the_ranks_of_notebook_launcher(fresh_kernel):
    fresh_kernel.do(
        f"import os, time\nfrom accelerate import notebook_launcher\nMIB = 2**20\n{HOLD}"
    )
    trace = fresh_kernel.trace(
        "notebook_launcher(lambda: hold(100 + 100 * int(os.environ['RANK'])), num_processes=2)"
    )
    ranks = {name: peak for name, peak in peaks(trace).items() if name.startswith("rank")}
    assert ranks == {"rank 0": about(115, within=20), "rank 1": about(215, within=20)}


def test_a_joblib_pool_and_a_program_whose_arguments_stay_secret(fresh_kernel):
    fresh_kernel.do(f"import joblib, subprocess, sys, time\nMIB = 2**20\n{HOLD}")
    (fresh_kernel.cwd / "serve.py").write_text("import sys; sys.stdin.read()")
    result = fresh_kernel.do(
        "%%memtrace\n"
        "p = subprocess.Popen([sys.executable, 'serve.py', '--key=secret'], stdin=subprocess.PIPE)\n"
        "joblib.Parallel(2)(joblib.delayed(hold)(100) for _ in range(2))"
    )
    processes = fresh_kernel.last()["processes"]
    workers = [p["host"]["peak_bytes"] for p in processes if p["name"] == "joblib worker"]
    assert len(workers) == 2 and max(workers) > 100 * MIB
    assert any(process["name"].endswith(" serve.py") for process in processes)
    assert "secret" not in str(processes) and "joblib worker" in result.report
    # While they idle, they stay behind the fold.
    assert "joblib worker" not in fresh_kernel.do("%%memtrace\ntime.sleep(0.3)").report
    fresh_kernel.do("p.communicate()\njoblib.externals.loky.get_reusable_executor().shutdown()")
