"""A real kernel and recorder on Linux, over a stand-in for macOS's system library."""

import os
import subprocess
import sys

import pytest

from tests.platforms.test_this_system import CHILD
from tests.support.kernel import wait_until
from tests.support.sizes import GIB, MIB, about
from tests.support.stand_in_systems import HERE, set_mac

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in reads /proc")
AGX = "/System/Library/Extensions/AGXMetalG13X.bundle/Contents/MacOS/AGXMetalG13X"


@pytest.fixture
def mac(start, tmp_path):
    def mac(*flags, first="", **env):
        library, state = tmp_path / "libSystem.so", tmp_path / "mac"
        command = ["cc", "-shared", "-fPIC", *flags, HERE / "macos_stand_in.c", "-o", library]
        subprocess.run(command, check=True)
        set_mac(path=state)
        return start(
            "macos", first, LD_PRELOAD=str(library), MACOS_STAND_IN_STATE=str(state), **env
        )

    return mac


def is_critical_and_swapped(rows):
    """The two are read one after the other, and written in different rows."""
    critical = any(row.get("pressure") == "critical" for row in rows)
    return critical and rows[-1]["type"] == "sample" and rows[-1]["bytes"]["system_swap"] == 3 * GIB


@pytest.mark.notices("Child processes are approximate")
def test_footprint_peak_pressure_swap_and_a_death(mac, start):
    with mac(MEM_LIMIT=str(2 * GIB)) as kernel:
        kernel.do("len(b'x' * (200 << 20))")
        calm = kernel.do("%%memtrace\nkept = b'x' * (30 << 20)\nlen(b'x' * (60 << 20))")
        trace = kernel.last()
        children = kernel.trace(CHILD)["children"]["delta_bytes"]
        kernel.do("child.communicate(b'\\n');")
        strained = kernel.do("%%memtrace\nstand_in.set_mac(pressure=2, swap=1024)")
        kernel.send("stand_in.set_mac(pressure=4, swap=3072)\ntime.sleep(999)")
        wait_until(lambda: is_critical_and_swapped(kernel.journal()))
        os.kill(kernel.pid, 9)
        kernel.wait_for_death()
        warned = [row["items"] for row in kernel.journal() if row["type"] == "warnings"]
    host = trace["host"]
    assert (host["delta_bytes"], host["rise_bytes"], host["peak_exact"]) == (
        about(30),
        about(90),
        True,
    )
    assert (1000 * MIB < host["before_bytes"] < 1200 * MIB, children) == (True, about(1090, 15))
    assert (trace["limit"]["pressure"], trace["committed"]["after_bytes"]) == ("normal", None)
    assert (calm.report.startswith("Footprint"), "pressure" in calm.report) == (True, False)
    assert "swap 1 of 4 GiB, memory pressure warning" in str(strained.reports)
    assert {item["code"] for items in warned for item in items} == {"near-limit", "swapping"}
    with start() as kernel:
        report = kernel.do("%memcrash").report
    for words in ("most likely for lack of memory", "pressure was critical", "3 of 4 GiB"):
        assert words in report


@pytest.mark.slow
def test_without_the_private_reset_a_lower_peak_is_sampled(mac):
    with mac("-DNO_RESET") as kernel:
        kernel.do("len(b'x' * (200 << 20))")
        host = kernel.trace("a = b'x' * (60 << 20)\ntime.sleep(0.3)\ndel a")["host"]
    assert (host["rise_bytes"], host["peak_exact"]) == (about(60), False)


@pytest.mark.slow
def test_mps_is_a_share_of_the_one_pool_and_is_not_read_before_metal_starts(mac):
    first = (
        "import torch\nheld = None\ntorch.backends.mps.is_available = lambda: True\n"
        "torch._C._mps_currentAllocatedMemory = lambda: held << 20\n"
        "torch._C._mps_driverAllocatedMemory = lambda: (held + 100) << 20"
    )
    with mac(first=first) as kernel:
        idle = kernel.trace("x = 1")
        shown = kernel.do(f"%%memtrace\nheld = 400\nstand_in.set_mac(metal={AGX!r})")
        trace = kernel.last()
        (told,) = wait_until(lambda: [r for r in kernel.journal() if r["type"] == "allocators"])
    assert (idle["gpus"], idle["notices"]) == ([], [])
    (gpu,) = trace["gpus"]
    assert (gpu["shared_with_host"], gpu["shared"]["after_bytes"]) == (True, 500 * MIB)
    assert (gpu["total_bytes"], trace["host"]["delta_bytes"]) == (None, about(0))
    assert ("part of the footprint" in shown.report, told["items"][0]["shared_with_host"]) == (
        True,
        True,
    )
