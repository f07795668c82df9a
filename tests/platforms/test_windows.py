"""Run by `make test-windows` under Wine, and on Windows itself by the workflow."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.kernel import line, wait_until
from tests.support.sizes import GIB, MIB, about
from tests.support.stand_in_gpus import NOT_AVAILABLE, UUIDS, Driver, card
from tests.support.stand_in_systems import WindowsGpus

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="run by `make test-windows`")
DLLS = os.environ.get("MEMMAGIC_TEST_DLLS")

INTEL = (0x8086, "Intel(R) UHD Graphics 620", 128, 8064, 0)
NVIDIA = (0x10DE, "NVIDIA GeForce RTX 2070", 8192, 8064, 0)
RADEON = (0x1002, "AMD Radeon RX 7600", 8192, 8064, 0)
SOFTWARE = (0x1414, "Microsoft Basic Render Driver", 0, 8064, 2)


@pytest.fixture
def with_gpus(start, tmp_path):
    if not DLLS:
        pytest.skip("MEMMAGIC_TEST_DLLS does not name the folder of the stand-ins")

    def with_gpus(*adapters, nvml=(), error=0, **env):
        state = WindowsGpus(tmp_path / "gpus").install(*adapters, error=error)
        if nvml:
            library = tmp_path / "NVIDIA Corporation" / "NVSMI" / "nvml.dll"
            library.parent.mkdir(parents=True)
            library.write_bytes(Path(DLLS, "nvml.dll").read_bytes())
            Driver(tmp_path).install(*nvml)
            env["NVML_STAND_IN_STATE"] = str(tmp_path / "state")
        # Windows sets ProgramFiles afresh for each process, from this.
        env |= dict.fromkeys(("PROGRAMFILES", "PROGRAMW6432"), str(tmp_path))
        first = "gpus = stand_in.WindowsGpus()"
        return start("windows", first, WINDOWS_STAND_IN_STATE=str(state.path), **env)

    return with_gpus


def sizes(usage):
    return usage["before_bytes"] // MIB, usage["after_bytes"] // MIB


def crashes(start):
    with start() as kernel:
        return kernel.get("[c.to_dict() for c in mm.crashes()]"), kernel.do("%memcrash")


def test_working_set_and_commit_size_agree_with_psutil(start):
    with start() as kernel:
        result = kernel.do("%%memtrace\nkept = b'x' * (60 << 20)\nmm.mark('loaded')")
        trace, theirs = kernel.last(), psutil.Process(kernel.pid).memory_info()
    assert trace["host"]["after_bytes"] == about(theirs.rss / MIB, within=12)
    assert trace["committed"]["after_bytes"] == about(theirs.vms / MIB, within=12)
    assert trace["committed"]["delta_bytes"] == about(60, within=8)
    assert trace["stages"][0]["committed"]["delta_bytes"] == about(60, within=8)
    limit = trace["limit"]
    assert limit["commit_limit_bytes"] > limit["commit_bytes"] > trace["committed"]["after_bytes"]
    rows = [row.split("  ")[0] for row in result.report.splitlines()]
    assert rows[:2] == ["Working set", "Commit size"]
    assert "system commit" in result.report


def test_a_peak_below_the_record_is_sampled_and_says_so(start):
    with start() as kernel:
        kernel.do("len(b'x' * (300 << 20))")
        host = kernel.trace("a = b'x' * (100 << 20)\ntime.sleep(0.3)\ndel a")["host"]
    assert (host["rise_bytes"], host["peak_exact"]) == (about(100, within=8), False)


def test_the_recorder_is_no_descendant_and_has_no_window(start):
    spy = (
        "import _winapi\nreal, flags = _winapi.CreateProcess, []\n"
        "_winapi.CreateProcess = lambda *given: flags.append(given[5]) or real(*given)"
    )
    with start(first=spy) as kernel:
        kernel.trace("x = 1")
        (recorder,) = kernel.recorders()
        assert [bool(f & subprocess.CREATE_NO_WINDOW) for f in kernel.get("flags")] == [True]
        assert recorder.pid not in [p.pid for p in psutil.Process(kernel.pid).children(True)]
        attach = f"import ctypes; k = ctypes.windll.kernel32; k.FreeConsole(); k.AttachConsole({recorder.pid}); raise SystemExit(k.GetConsoleWindow() != 0)"
        assert subprocess.call([sys.executable, "-c", attach]) == 0
        kernel.manager.interrupt_kernel()
        assert kernel.trace("x = 1")["notices"] == []
        recorder.kill()
        wait_until(lambda: set(kernel.recorders()) - {recorder})
        assert kernel.trace("x = 1")["notices"] == []


@pytest.mark.skipif(sys.prefix == sys.base_prefix, reason="not in a virtual environment")
def test_the_server_looks_behind_the_launcher(start):
    from jupyter_memmagic.journal.folder import journals_of
    from jupyter_memmagic.live.survey import HostSurvey

    with start() as kernel:
        resident = kernel.trace("kept = b'x' * (100 << 20)")["host"]["after_bytes"]
        launcher = kernel.manager.provisioner.pid
        assert launcher != kernel.pid
        seen = HostSurvey().read({launcher})[1][launcher]
        assert len(journals_of(kernel.journals, seen.pids)) == 1
    assert (seen.memory.resident, seen.children_bytes) == (about(resident / MIB, 12), 0)


def test_a_short_script_ends_its_journal(tmp_path):
    code = "import jupyter_memmagic as mm\nwith mm.trace(quiet=True): pass"
    env = {**os.environ, "JUPYTER_MEMMAGIC_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=env, check=True)
    (journal,) = tmp_path.iterdir()
    wait_until(lambda: '"type":"exit"' in journal.read_text())
    assert '"reason":"exit"' in journal.read_text()


def test_a_journal_is_compacted_although_a_reader_has_it_open(tmp_path, monkeypatch):
    from jupyter_memmagic.journal import writer as journal

    path = tmp_path / "journal.jsonl"
    writer = journal.Journal(path, {"type": "header", "format": 1, "t": 0, "pid": 1}, max_bytes=200)
    with path.open("rb") as reader:
        monkeypatch.setattr(journal.time, "sleep", lambda seconds: reader.close())
        writer.write({"type": "faults", "t": 1, "messages": ["x" * 200]})
        assert reader.closed
    assert (writer.fault, "xxx" in path.read_text()) == (None, True)


@pytest.mark.parametrize(
    ("code", "cause", "words"),
    [
        (0xC0000017, "out-of-memory", "STATUS_NO_MEMORY"),
        (0xC0000005, "unknown", "STATUS_ACCESS_VIOLATION"),
    ],
)
def test_the_exit_code_is_evidence(start, code, cause, words):
    with start() as kernel:
        kernel.trace("import _winapi")
        kernel.send(
            f"time.sleep(0.5)\n_winapi.TerminateProcess(_winapi.GetCurrentProcess(), {code})"
        )
        kernel.wait_for_death()
    (crash,), shown = crashes(start)
    assert (crash["cause"], words in shown.report) == (cause, True)
    assert "Working set" in shown.report


def test_an_integrated_gpu_fills_ram_and_the_kernel_dies(start, with_gpus):
    with with_gpus(INTEL, SOFTWARE, MEM_LIMIT=str(4 * GIB)) as kernel:
        kernel.do("gpus.use(0, 10, 500, pid=4)")
        result = kernel.do("%%memtrace\ngpus.use(0, 0, 1000)")
        trace = kernel.last()
        lines = kernel.trace("x = 1\ngpus.use(0, 0, 1200)")
        kernel.send(
            "gpus.use(0, 0, 3000)\nwhile not os.path.exists('end'): time.sleep(0.1)\nos._exit(1)"
        )
        wait_until(lambda: 3000 * MIB in kernel.journal()[-1].get("bytes", {}).values())
        (kernel.cwd / "end").touch()
        kernel.wait_for_death()
    (gpu,) = trace["gpus"]
    assert (gpu["name"], gpu["shared_with_host"], gpu["total_bytes"]) == (INTEL[1], True, 8 * GIB)
    assert (sizes(gpu["process"]), sizes(gpu["shared"])) == ((0, 1000), (0, 1000))
    assert (sizes(gpu["device"])[1], sizes(gpu["device_shared"])[1]) == (1510, 1500)
    assert line(lines, 3)["gpu"]["delta_bytes"] == 200 * MIB
    assert (trace["host"]["delta_bytes"], trace["findings"]) == (about(0), [])
    assert "shares RAM with the host" in result.report
    assert (trace["limit"]["swap_bytes"], trace["limit"]["swap_total_bytes"]) == (GIB / 2, 5 * GIB)
    (crash,), shown = crashes(start)
    assert sizes(crash["gpus"][0]["shared"]) == (1200, 3000)
    assert "Page file" in shown.report
    assert "2.9 GiB at the end (shares RAM with the host)" in shown.report


def test_the_counters_give_nvml_its_process_figure_and_show_a_spill(with_gpus):
    unsized = card(0, base=8000, processes=[(4, NOT_AVAILABLE)])
    with with_gpus(INTEL, NVIDIA, nvml=[unsized]) as kernel:
        kernel.do("gpus.use(1, 100, 70, pid=int(f'{os.getpid()}0'))")
        result = kernel.do("%%memtrace\ngpus.use(1, 7700, 2000)")
        trace = kernel.last()
    nvidia, intel = trace["gpus"]
    assert (nvidia["uuid"], intel["index"], sizes(intel["process"])) == (UUIDS[0], 1, (0, 0))
    assert (sizes(nvidia["process"]), sizes(nvidia["shared"])) == ((0, 7700), (0, 2000))
    assert (sizes(nvidia["device"])[1], sizes(nvidia["device_shared"])[1]) == (8000, 2070)
    assert [finding["code"] for finding in trace["findings"]] == ["gpu-spill"]
    assert "Sysmem Fallback" in result.report
    assert "GPU 1" not in result.report


def test_twin_cards_are_not_guessed_at(with_gpus):
    twins = card(0), card(1, name=NVIDIA[1])
    with with_gpus(NVIDIA, NVIDIA, nvml=twins) as kernel:
        trace = kernel.trace("gpus.use(1, 500, 0)")
    assert [gpu["process"] for gpu in trace["gpus"]] == [None, None]


def test_without_the_counters_an_adapter_says_why(with_gpus):
    with with_gpus(RADEON, error=0xC0000BB8) as kernel:
        trace = kernel.trace("x = 1")
    (gpu,) = trace["gpus"]
    assert (gpu["total_bytes"], gpu["shared_with_host"], gpu["process"]) == (8 * GIB, False, None)
    assert ("0xC0000BB8" in trace["unknown"]["gpus[0].device"], trace["notices"]) == (True, [])


def test_the_doctor(tmp_path):
    env = {**os.environ, "JUPYTER_RUNTIME_DIR": str(tmp_path)}
    code = "from jupyter_memmagic.cli import main; raise SystemExit(main(['doctor']))"
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for words in ("Working set", "Commit size", "System commit", "set a record", "passed"):
        assert words in done.stdout
