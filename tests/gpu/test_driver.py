"""The real pynvml, over a stand-in for the driver's library."""

import pytest

from tests.support import stand_in_gpus as gpus
from tests.support.kernel import gpu_kernel, line, wait_until
from tests.support.sizes import MIB
from tests.support.stand_in_gpus import Driver, card


def sizes(usage):
    return [usage[key] // MIB for key in ("before_bytes", "after_bytes", "peak_bytes")]


def test_device_and_process_are_kept_apart(driver):
    with gpu_kernel(driver.install(card(0, processes=[(1, 1000)]), card(1))) as kernel:
        result = kernel.do("%%memtrace\ndriver.use(0, 2400)\nx = 1\ndriver.use(0, 300)")
        trace = kernel.last()
        assert not kernel.get("'pynvml' in __import__('sys').modules")
    first, second = trace["gpus"]
    assert (first["index"], first["uuid"], first["total_bytes"]) == (0, gpus.UUIDS[0], 8192 * MIB)
    assert sizes(first["device"]) == [1008, 1308, 3408]  # Without the driver's reservation.
    assert (sizes(first["process"]), first["process"]["peak_exact"]) == ([0, 300, 2400], False)
    assert (sizes(second["device"]), sizes(second["process"])) == ([8, 8, 8], [0, 0, 0])
    assert (sizes(line(trace, 2)["gpu"]), line(trace, 2)["gpu_source"]) == (
        [0, 2400, 2400],
        "process",
    )
    assert "peak ~+2.3 GiB" in result.report
    assert "GPU 1" not in result.report


def test_children_count_and_graphics_count_once(driver):
    with gpu_kernel(driver.install(card(0))) as kernel:
        trace = kernel.trace(
            "import subprocess\nchild = subprocess.Popen(['cat'], stdin=subprocess.PIPE)\n"
            "me = os.getpid()\n"
            "driver.change(0, processes=[(me, 100), (me, 100, 'g'), (child.pid, 50, 'g'), (1, 7)])"
        )
    assert trace["gpus"][0]["process"]["after_bytes"] == 150 * MIB


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("processes=[(4000000, 500)]", "container"),
        ("processes=[(os.getpid(), 0)], base=508", "without its size"),
        ("processes=[(os.getpid(), gpus.NOT_AVAILABLE)], base=508", "without its size"),
        ("list_error=gpus.NO_PERMISSION, base=508", "Insufficient Permissions"),
    ],
)
def test_an_unknown_process_figure_is_none_with_a_reason(driver, change, reason):
    with gpu_kernel(driver.install(card(0))) as kernel:
        trace = kernel.trace(f"driver.change(0, {change})")
    (gpu,) = trace["gpus"]
    assert (gpu["process"], gpu["device"]["delta_bytes"]) == (None, 500 * MIB)
    assert reason in trace["unknown"]["gpus[0].process"]
    assert (trace["notices"], line(trace, 2)["gpu"]) == ([], None)


def test_an_old_driver(tmp_path):
    with gpu_kernel(Driver(tmp_path).build("-DOLD_DRIVER").install(card(0))) as kernel:
        (gpu,) = kernel.trace("driver.use(0, 64)")["gpus"]
    assert (sizes(gpu["device"]), sizes(gpu["process"])) == ([308, 372, 372], [0, 64, 64])


@pytest.mark.parametrize(
    ("error", "notices"), [(gpus.DRIVER_NOT_LOADED, 0), (gpus.VERSION_MISMATCH, 1)]
)
@pytest.mark.notices("the NVIDIA driver answered")
def test_a_driver_that_does_not_start(driver, error, notices):
    with gpu_kernel(driver.install(card(0), init_error=error)) as kernel:
        trace = kernel.trace("x = 1")
    assert (trace["gpus"], len(trace["notices"])) == ([], notices)


@pytest.mark.notices("GPU 0 cannot be read")
def test_a_lost_gpu_costs_one_notice_and_its_own_figures(driver):
    with gpu_kernel(driver.install(card(0), card(1))) as kernel:
        trace = kernel.trace(
            "driver.change(0, memory_error=gpus.GPU_IS_LOST, list_error=gpus.GPU_IS_LOST)\n"
            "driver.use(1, 64)"
        )
    lost, working = trace["gpus"]
    assert (lost["device"]["after_bytes"], working["device"]["delta_bytes"]) == (None, 64 * MIB)
    (notice,) = trace["notices"]
    assert "GPU 0" in notice
    assert "lost" in notice


@pytest.mark.notices("driver is not answering")
def test_a_hung_driver_does_not_hang_the_cell(driver):
    with gpu_kernel(driver.install(card(0))) as kernel:
        trace = kernel.trace("driver.change(0, hangs=1, base=500)\nx = 1\ny = 2")
        assert trace["children"]["delta_bytes"] == 0
        assert trace["gpus"][0]["device"]["delta_bytes"] is None
        assert "not answering" in trace["notices"][0]
        driver.change(0, hangs=0)
        wait_until(lambda: kernel.trace("x = 1")["notices"] == [])


def test_mig_instances_stand_for_their_card_and_forbidden_cards_are_left_out(driver):
    instance = card(2, uuid="MIG" + gpus.UUIDS[2][3:], parent=1, total=4864)
    hidden, parent = (
        card(0, open_error=gpus.NO_PERMISSION),
        card(1, memory_error=gpus.NO_PERMISSION),
    )
    with gpu_kernel(driver.install(hidden, parent, instance)) as kernel:
        trace = kernel.trace("driver.use(2, 64)")
    (gpu,) = trace["gpus"]
    assert (gpu["index"], gpu["uuid"], gpu["total_bytes"]) == (1, instance["uuid"], 4864 * MIB)
    assert (gpu["process"]["delta_bytes"], trace["notices"]) == (64 * MIB, [])


@pytest.mark.parametrize("unified", [{"memory_error": gpus.NOT_SUPPORTED}, {"total": 0}])
def test_unified_memory(driver, unified):
    with gpu_kernel(driver.install(card(0, **unified))) as kernel:
        result = kernel.do("%%memtrace\ndriver.use(0, 64)")
        (gpu,) = kernel.last()["gpus"]
    assert (gpu["total_bytes"], gpu["device"]["after_bytes"]) == (None, None)
    assert gpu["process"]["delta_bytes"] == gpu["shared"]["delta_bytes"] == 64 * MIB
    assert "shares RAM with the host" in result.report
