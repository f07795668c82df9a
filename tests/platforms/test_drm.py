"""AMD and Intel GPUs, from files in the layouts of sysfs and DRM's fdinfo."""

import os
import sys

import pytest

from jupyter_memmagic.live.survey import GpuSurvey
from jupyter_memmagic.probes.cuda_devices import find_card
from jupyter_memmagic.probes.frameworks.base import FrameworkDevice
from jupyter_memmagic.probes.gpus import Gpus
from tests.support.kernel import line, wait_until
from tests.support.sizes import GIB, MIB, about
from tests.support.stand_in_systems import DrmTree, amd_client, redirections

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="DRM is Linux's")
CARD, APU, INTEL = "0000:03:00.0", "0000:c4:00.0", "0000:00:02.0"
I915 = (
    "drm-driver:\ti915\ndrm-client-id:\t39\ndrm-pdev:\t0000:00:02.0\ndrm-total-system0:\t90 MiB\n"
    "drm-shared-system0:\t8 MiB\ndrm-resident-system0:\t61440 KiB\n"
    "drm-purgeable-system0:\t1688 KiB\ndrm-resident-stolen-system0:\t2097152\n"
)
XE = (
    "drm-driver:\txe\ndrm-client-id:\t3\ndrm-resident-system:\t1 MiB\ndrm-resident-gtt:\t2048 KiB\n"
    "drm-total-vram0:\t900 MiB\ndrm-resident-vram0:\t700 MiB\ndrm-total-cycles-rcs:\t7655183225\n"
)


@pytest.fixture
def tree(tmp_path, monkeypatch):
    for name, call in redirections(r"/dev/dri|/sys/class/drm|/proc/\d+/fd", tmp_path).items():
        monkeypatch.setattr(os, name, call)
    monkeypatch.setattr("jupyter_memmagic.probes.nvml._library_may_exist", lambda: False)
    return DrmTree(tmp_path)


def read(*pids):
    gpus = Gpus()
    gpus.refresh(pids)
    return gpus.devices


def in_mib(by_pid):
    return {pid: size / MIB for pid, size in by_pid.items()}


def test_a_client_counts_once_however_many_descriptors_and_names_it_has(tree):
    tree.add_amd(0, CARD, vram=8192, gtt=16384).fill(0, 3000, 80)
    for pid, descriptor in ((10, 4), (10, 5), (11, 4)):
        tree.open(pid, descriptor, 0, amd_client(1, vram=1000, gtt=20))
    tree.open(11, 6, 0, "drm-client-id:\t2\ndrm-memory-vram:\t51200 KiB\n")
    (card,) = read(10, 11, 12)
    assert (card.total, card.used, card.shared_used) == (8 * GIB, 3000 * MIB, 80 * MIB)
    assert (in_mib(card.by_pid), in_mib(card.shared_by_pid)) == (
        {10: 1000, 11: 50},
        {10: 20, 11: 0},
    )
    assert not card.shared_with_host


def test_intel_has_processes_but_no_whole_and_other_devices_are_left_out(tree):
    tree.add(0, "i915", INTEL).add(1, "xe", CARD).add(2, "nvidia", "0000:01:00.0")
    tree.add(3, "amdgpu", APU, visible=False)
    tree.open(10, 4, 0, I915)
    tree.open(10, 5, 1, XE)
    integrated, arc = read(10)
    assert [(d.index, d.shared_with_host, d.used) for d in (integrated, arc)] == [
        (0, True, None),
        (1, False, None),
    ]
    assert (in_mib(integrated.by_pid), in_mib(integrated.shared_by_pid)) == ({10: 62}, {10: 60})
    assert (in_mib(arc.by_pid), in_mib(arc.shared_by_pid)) == ({10: 700}, {10: 3})
    assert "whole device" in arc.no_device_reason


def test_an_old_linux_is_unknown_and_not_zero(tree):
    tree.add(0, "i915", INTEL).open(10, 4, 0, "drm-driver:\ti915\ndrm-engine-render:\t5 ns\n")
    (gpu,) = read(10)
    assert (gpu.by_pid, "too old" in gpu.no_process_reason) == (None, True)


def test_the_servers_survey_has_each_kernels_share(tree):
    tree.add_amd(0, APU, vram=512, gtt=8192, apu=True).fill(0, 400, 1500)
    tree.open(11, 4, 0, amd_client(1, vram=100, gtt=900))
    (gpu,) = GpuSurvey().read({"busy": frozenset({10, 11}), "idle": frozenset({12})})[0]
    assert (gpu["total_bytes"], gpu["used_bytes"]) == (8704 * MIB, 1900 * MIB)
    assert in_mib(gpu["kernel_bytes"]) == {"busy": 1000, "idle": 0}
    assert in_mib(gpu["kernel_shared_bytes"]) == {"busy": 900, "idle": 0}


def test_a_framework_is_placed_only_where_its_card_is_certain(tree):
    tree.add_amd(0, CARD, 8192, 8192).add_amd(1, APU, 512, 8192).add(2, "i915", INTEL)
    cards = [device.describe() for device in read()]
    devices = [("rocm", APU), ("rocm", None), ("xpu", None), ("cuda", None)]
    places = [find_card(FrameworkDevice(kind, 0, address=at), cards, {}) for kind, at in devices]
    assert places == [f"PCI-{APU}", None, f"PCI-{INTEL}", None]


def test_a_card_that_spills_and_an_apu_that_fills_ram_until_the_kernel_dies(start, tmp_path):
    tree = DrmTree(tmp_path / "root").add_amd(0, CARD, vram=8192, gtt=16384)
    tree.add_amd(1, APU, vram=512, gtt=8192, apu=True)
    first = "tree = stand_in.DrmTree()"
    with start("drm", first, DRM_STAND_IN_ROOT=str(tree.root)) as kernel:
        unused = kernel.do("%%memtrace\nx = 1")
        pinned = kernel.trace("tree.use_amd(0, 1000, 600)")
        spill = kernel.do("%%memtrace\nx = 1\ntree.use_amd(0, 8000, 2600)")
        spilled = kernel.last()
        kernel.do("tree.use_amd(0, 0, 0)")
        shown = kernel.do("%%memtrace\ntree.use_amd(1, 500, 1500)")
        filled = kernel.last()
        kernel.send("tree.use_amd(1, 500, 6000)\ntime.sleep(999)")
        wait_until(lambda: 6000 * MIB in kernel.journal()[-1].get("bytes", {}).values())
        os.kill(kernel.pid, 9)
        kernel.wait_for_death()
    assert "GPU" not in unused.report
    assert (pinned["gpus"][0]["shared"]["delta_bytes"], pinned["findings"]) == (600 * MIB, [])
    assert [(f["code"], f["bytes"]) for f in spilled["findings"]] == [("gpu-spill", 2000 * MIB)]
    assert line(spilled, 3)["gpu"]["delta_bytes"] == 7000 * MIB
    assert ("not on the card" in spill.report, "NVIDIA" in spill.report) == (True, False)
    apu = filled["gpus"][1]
    assert (apu["process"]["delta_bytes"], apu["shared"]["delta_bytes"]) == (2000 * MIB, 1500 * MIB)
    assert (filled["host"]["delta_bytes"], filled["findings"]) == (about(0), [])
    assert ("shares RAM with the host" in shown.report, "shared  " in shown.report) == (True, False)
    with start() as kernel:
        report = kernel.do("%memcrash").report
    assert "6.3 GiB at the end (shares RAM with the host)" in report


@pytest.mark.slow
def test_pytorchs_allocators_are_shown_on_their_cards(start, tmp_path):
    tree = DrmTree(tmp_path / "root").add_amd(0, APU, 512, 8192, apu=True)
    tree.add_amd(1, CARD, vram=16384, gtt=8192).add(2, "xe", "0000:05:00.0")
    first = "import torch, stand_in_allocators as allocators\ntorch.version.hip = '6.0'"
    with start("drm", first, DRM_STAND_IN_ROOT=str(tree.root)) as kernel:
        trace = kernel.trace(
            "allocators.start_torch('cuda', 'x', pci_domain_id=0, pci_bus_id=3, pci_device_id=0).take(32)\n"
            "allocators.start_torch('xpu', 'y').take(16)"
        )
    held = [[a["in_use"]["delta_bytes"] / MIB for a in gpu["allocators"]] for gpu in trace["gpus"]]
    assert held == [[], [32], [16]]
    assert (trace["gpus"][2]["name"], trace["gpus"][2]["total_bytes"]) == ("xpu card", 16 * GIB)


@pytest.mark.slow
def test_the_guard_takes_shared_gpu_memory_for_the_cells_own(start, tmp_path):
    """`taken` is the use of RAM, which rises with no sign in the kernel's own figure."""
    tree = DrmTree(tmp_path / "root").add_amd(0, APU, vram=512, gtt=8192, apu=True)
    first = (
        "tree = stand_in.DrmTree()\nfrom jupyter_memmagic.probes import limits\ntaken = 0\n"
        "limits.LimitProbe._machine = lambda self: [limits.Limit(2**30, taken, 'machine', 'here')]"
    )
    with start("drm", first, DRM_STAND_IN_ROOT=str(tree.root)) as kernel:
        kernel.do("%memguard 50%")
        assert kernel.run("taken = 600 << 20\ntime.sleep(0.5)\ntaken = 0").ok
        stopped = kernel.run("taken = 600 << 20\ntree.use_amd(0, 0, 600)\ntime.sleep(999)")
    assert stopped.reply["ename"] == "KeyboardInterrupt"
