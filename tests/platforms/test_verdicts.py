"""Warnings and crash verdicts from other systems' figures, in journals made by hand."""

import pytest

from jupyter_memmagic.diagnosis import pressure
from jupyter_memmagic.failures.crashes import find_crashes
from jupyter_memmagic.records.trace import Limit
from tests.support.sizes import GIB, MIB
from tests.unit.test_crash_reports import journal, read_every_way, rows


def on_windows(used, shared=0, **ending):
    content = rows(used, **ending)
    content[1] |= {"system": "windows", "commit_limit_bytes": 2 * GIB, "swap_total_bytes": GIB}
    content[2]["devices"][0] |= {"shared_with_host": True, "name": "Intel UHD"}
    sizes = content[6]["bytes"]
    sizes |= {"host": 30 * MIB, "system_committed": 2000 * MIB, "system_swap": 900 * MIB}
    sizes |= dict.fromkeys(("gpu|u|process", "gpu|u|shared"), shared)
    return content


@pytest.mark.parametrize(
    ("used", "ending", "causes"),
    [
        (0.2, {"signal": "STATUS_COMMITMENT_LIMIT"}, ["out-of-memory"]),
        (0.99, {"signal": "STATUS_ACCESS_VIOLATION"}, ["likely-out-of-memory"]),
        (0.99, {"status": 3}, ["likely-out-of-memory"]),
        (0.99, {"signal": "STATUS_STACK_OVERFLOW"}, ["unknown"]),
        (0.2, {"status": 3}, ["unknown"]),
        (0.99, {"signal": "STATUS_CONTROL_C_EXIT"}, []),
    ],
)
def test_windows_exit_codes(used, ending, causes):
    with journal(on_windows(used, **ending)):
        assert [crash.cause for crash in find_crashes()[0]] == causes


@pytest.mark.parametrize(("status", "causes"), [(1, []), (3, ["likely-out-of-memory"])])
def test_vs_codes_taskkill_is_no_crash(status, causes):
    content = on_windows(0.99, status=status)
    (begin,) = [row for row in content if row["type"] == "begin"]
    begin["cell_id"] = "vscode-notebook-cell:/c%3A/notes/a.ipynb#W0sZmlsZQ%3D%3D"
    with journal(content):
        assert [crash.cause for crash in find_crashes()[0]] == causes


def test_a_laptop_that_died_whole_with_its_ram_full_of_shared_gpu_memory():
    with journal(on_windows(0.97, shared=800 * MIB)):
        ((crash,), _) = find_crashes()
    assert (crash.cause, crash.limit.used_bytes) == ("likely-out-of-memory", int(0.97 * GIB))
    for words in ("Of that, 800 MiB was this kernel's shared GPU", "smaller batch", "Page file"):
        assert words in repr(crash)


def test_wrong_values_in_the_newer_keys_are_unknown():
    content = on_windows(0.97)
    content[1] |= {"system": [], "commit_limit_bytes": "x", "swap_total_bytes": 10**400}
    content[2]["devices"][0] |= {"shared_total_bytes": {}}
    with journal(content) as path:
        assert len(read_every_way(path)) == 1


def test_a_small_kernel_is_warned_when_its_gpu_fills_ram():
    def warnings(shared):
        samples = [(t, {"host": 20 * MIB, "gpu|u|shared": t * shared}) for t in range(5)]
        return list(pressure.warnings(samples, Limit(8 * GIB, 7680 * MIB, "machine", "it"), None))

    (found,) = warnings(256 * MIB)
    assert "1 GiB is this kernel's shared GPU memory" in found.summary
    assert ("runs out in 2.0 s" in found.summary, warnings(0)) == (True, [])


def test_a_page_file_that_grows_is_a_warning_only_when_ram_is_short():
    samples = [(t, {"committed": GIB, "system_swap": t * 100 * MIB}) for t in range(5)]
    for used, codes in ((7, ["swapping"]), (4, [])):
        limit = Limit(8 * GIB, used * GIB, "machine", "it", system="windows")
        assert [finding.code for finding in pressure.warnings(samples, limit, None)] == codes
