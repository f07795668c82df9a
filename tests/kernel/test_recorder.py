"""The recorder's life, and what a cell gets when part of the machinery fails."""

import itertools
import os
import signal
import stat

import psutil
import pytest

from tests.support.kernel import LOAD, Kernel, is_running, wait_until
from tests.support.sizes import MIB, about

HOLD = "held = None\nheld = b'x' * (40 * 2**20)"


def rows(kernel, kind):
    return [row for row in kernel.journal() if row["type"] == kind]


def test_journal_is_private_and_holds_no_values(fresh_kernel):
    fresh_kernel.run("%%memtrace\nword = 'pass' + 'word'\nprint(word)\nraise KeyError(word)")
    fresh_kernel.settled_journal()
    (path,) = fresh_kernel.journals.iterdir()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    assert "password" not in path.read_text()
    header = fresh_kernel.journal()[0]
    assert (header["type"], header["format"], header["pid"]) == ("header", 1, fresh_kernel.pid)
    assert [row["line"] for row in rows(fresh_kernel, "line")][-3:] == [2, 3, 4]
    assert rows(fresh_kernel, "end")[-1]["status"] == "error"


def test_samples_go_on_under_the_gil_and_slow_down_when_idle(fresh_kernel):
    fresh_kernel.trace("import ctypes\nctypes.PyDLL(None).sleep(2)")
    began, ended = rows(fresh_kernel, "begin")[-1]["t"], rows(fresh_kernel, "end")[-1]["t"]
    assert sum(began < row["t"] < ended for row in rows(fresh_kernel, "sample")) >= 5

    def idle_times():
        return [row["t"] for row in rows(fresh_kernel, "sample") if row["t"] > ended]

    wait_until(lambda: len(idle_times()) >= 4)
    assert min(b - a for a, b in itertools.pairwise(idle_times()[1:])) > 0.9


def test_recorder_ends_with_a_killed_kernel_whose_fork_lives_on(fresh_kernel):
    # A fork made by native code runs no Python handler, and so keeps the socket open.
    fresh_kernel.trace(
        "import ctypes\nlibc = ctypes.PyDLL(None)\npid = libc.fork()\n"
        "if pid == 0:\n    libc.sleep(100)\n    libc._exit(0)"
    )
    (recorder,), worker = fresh_kernel.recorders(), psutil.Process(fresh_kernel.get("pid"))
    try:
        os.kill(fresh_kernel.pid, signal.SIGKILL)
        wait_until(lambda: not is_running(recorder))
    finally:
        worker.kill()
    assert fresh_kernel.journal()[-1]["reason"] == "died"


def test_a_shutdown_is_no_death(fresh_kernel):
    fresh_kernel.trace("x = 1")
    (recorder,) = fresh_kernel.recorders()
    fresh_kernel.client.shutdown()
    wait_until(lambda: not is_running(recorder))
    assert fresh_kernel.journal()[-1]["reason"] == "exit"


@pytest.mark.notices("the recorder (was restarted|stopped)")
def test_a_recorder_killed_in_a_cell_costs_one_notice(fresh_kernel):
    fresh_kernel.trace("import os, time")
    (first,) = fresh_kernel.recorders()
    result = fresh_kernel.do(f"%%memtrace\nos.kill({first.pid}, 9)\ntime.sleep(0.2)\n{HOLD}")
    trace = fresh_kernel.last()
    assert trace["host"]["delta_bytes"] == about(40)
    assert trace["children"]["delta_bytes"] is None
    (notice,) = trace["notices"]
    assert "recorder" in notice
    assert notice in result.report
    assert fresh_kernel.trace("x = 1")["notices"] == []
    assert [row["type"] for row in fresh_kernel.settled_journal()].count("begin") == 4


def test_a_recorder_killed_while_idle_comes_back(fresh_kernel):
    fresh_kernel.trace("x = 1")
    (first,) = fresh_kernel.recorders()
    first.kill()
    wait_until(lambda: set(fresh_kernel.recorders()) - {first})
    assert fresh_kernel.trace("x = 1")["notices"] == []


@pytest.mark.notices("not answering")
def test_a_frozen_recorder_does_not_freeze_the_cell(fresh_kernel):
    fresh_kernel.trace("x = 1")
    (recorder,) = fresh_kernel.recorders()
    recorder.suspend()
    try:
        trace = fresh_kernel.trace(HOLD)
    finally:
        recorder.resume()
    assert trace["host"]["delta_bytes"] == about(40)
    assert "not answering" in trace["notices"][0]
    wait_until(lambda: fresh_kernel.trace("x = 1")["notices"] == [])


@pytest.mark.notices("could not start")
def test_a_recorder_that_cannot_start():
    with Kernel(load=False) as kernel:
        kernel.do("import sys\nsys.executable = '/no/such/python'\n" + LOAD)
        trace = kernel.trace(HOLD)
    assert trace["host"]["delta_bytes"] == about(40)
    (notice,) = trace["notices"]
    assert "could not start" in notice


@pytest.mark.parametrize("directory", ["/proc/read-only", "/dev/null/journals"])
@pytest.mark.notices("No journal")
def test_an_unwritable_folder_costs_one_notice(directory):
    with Kernel(env={"JUPYTER_MEMMAGIC_DIR": directory}) as kernel:
        trace = kernel.trace(HOLD)
        assert (trace["host"]["delta_bytes"], trace["children"]["delta_bytes"]) == (about(40), 0)
        (notice,) = trace["notices"]
        assert "JUPYTER_MEMMAGIC_DIR" in notice
        assert kernel.trace("x = 1")["notices"] == []


@pytest.mark.notices("No journal")
def test_a_disk_that_fills_costs_one_notice(fresh_kernel):
    fresh_kernel.trace("x = 1")
    (recorder,) = fresh_kernel.recorders()
    recorder.rlimit(psutil.RLIMIT_FSIZE, (10, 10))
    trace = fresh_kernel.trace(HOLD)
    assert trace["host"]["delta_bytes"] > 36 * MIB
    (notice,) = trace["notices"]
    assert "No journal" in notice


def test_without_proc_the_cell_runs():
    hide_proc = (
        "import os\nreal_open = os.open\n"
        "def no_proc(path, *args, **kwargs):\n"
        "    return real_open(str(path).replace('/proc/', '/no-proc/'), *args, **kwargs)\n"
        "os.open = no_proc\n"
    )
    with Kernel(load=False) as kernel:
        kernel.do(hide_proc + LOAD)
        result = kernel.do("%%memtrace\n6 * 7")
        trace = kernel.last()
    assert result.value == "42"
    # The recorder can still see the kernel, so its sampled figures stand in.
    assert (trace["host"]["after_bytes"] > 0, trace["host"]["peak_exact"]) == (True, False)
    assert trace["limit"]["bytes"] > trace["host"]["after_bytes"]


@pytest.mark.notices("from cupy")
def test_a_broken_framework_costs_its_own_figure(fresh_kernel):
    trace = fresh_kernel.trace(
        f"import sys, types\nsys.modules['cupy'] = types.ModuleType('x')\n{HOLD}"
    )
    assert trace["host"]["delta_bytes"] == about(40)
    (notice,) = trace["notices"]
    assert "cupy" in notice
