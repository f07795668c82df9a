"""Sandboxes and WSL give what they can, and say what they cannot."""

import sys

import pytest

from jupyter_memmagic.probes.limits import LimitProbe
from jupyter_memmagic.probes.process_memory import ProcessMemory
from tests.platforms.test_this_system import CHILD
from tests.support.sizes import GIB, about
from tests.support.stand_in_systems import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are kinds of Linux")


@pytest.mark.slow
@pytest.mark.notices("Child processes are approximate")
def test_a_proc_like_gvisors(start):
    with start("gvisor") as kernel:
        trace = kernel.trace(f"a = b'x' * (60 << 20)\ntime.sleep(0.3)\ndel a\n{CHILD}")
    assert (trace["host"]["rise_bytes"], trace["host"]["peak_exact"]) == (about(60), False)
    assert trace["children"]["delta_bytes"] == about(85, within=10)
    assert (trace["swap"]["after_bytes"], list(trace["unknown"])) == (None, ["swap"])
    assert ["approximate" in notice for notice in trace["notices"]] == [True]


def test_wsl_is_named_and_needs_no_memavailable(tmp_path):
    write(tmp_path / "sys/kernel/osrelease", "4.4.0-19041-Microsoft\n")
    write(tmp_path / "meminfo", "MemTotal: 8388608 kB\nMemFree: 2097152 kB\nCached: 1048576 kB\n")
    limit = LimitProbe(1, {}, str(tmp_path)).read(ProcessMemory())
    assert (limit.bytes, limit.used_bytes, limit.name) == (8 * GIB, 5 * GIB, "WSL")
