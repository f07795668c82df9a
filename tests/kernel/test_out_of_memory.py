"""Errors, warnings and the guard, after `%load_ext` alone. No real memory runs out."""

import pytest

from tests.support.kernel import Kernel, wait_until
from tests.support.sizes import MIB

# More than the address space holds, so that no overcommit setting can grant it.
ERRORS = {
    "numpy": ("import numpy as np", "np.ones((2**30, 2**20))", "MemoryError", "8 PiB"),
    "torch": ("import torch", "torch.ones(2**30, 2**20)", "RuntimeError", "4 PiB"),
    "tensorflow": (
        "import tensorflow as tf",
        "tf.ones([2**30, 2**20])",
        "ResourceExhaustedError",
        "4 PiB",
    ),
}
GROW = "import time\npile = []\nfor _ in range({}):\n    pile.append(b'x' * 2**22)\n    time.sleep(0.02)"


@pytest.mark.parametrize(("imports", "code", "error", "size"), ERRORS.values(), ids=ERRORS)
def test_a_real_error_is_explained_under_its_untouched_traceback(
    kernel, imports, code, error, size
):
    kernel.do(imports)
    result = kernel.run(f"x = 1\n{code}")
    (finding,) = kernel.last()["findings"]
    assert result.reply["ename"].endswith(error)
    assert [kind for kind, _ in result.outputs if kind != "stream"] == ["error", "display_data"]
    assert (finding["code"], finding["line"]) == ("out-of-memory", 2)
    assert f"asking for {size}" in result.report
    assert f"line 2 of cell {result.reply['execution_count']}" in result.report
    assert kernel.get("mm.explain(sys.last_value).device") == "host"
    assert kernel.run(f"%%memtrace\n{code}").report.count("[out-of-memory]") == 1


def test_layer_holders_pinned_memory_and_the_memfit_line(kernel):
    kernel.do(
        "import torch\nclass Greedy(torch.nn.Linear):\n    def forward(self, x):\n"
        "        scratch = torch.ones(20 * MIB)\n"
        "        raise torch.OutOfMemoryError('CUDA out of memory. Tried to allocate 2.00 MiB')\n"
        "net = torch.nn.Sequential(torch.nn.Identity(), Greedy(99, 99))\nbatch = torch.ones(3)"
    )
    report = kernel.run(
        "try:\n    net(batch)\nexcept Exception as e:\n    raise ValueError from e"
    ).report
    assert "in layer `1 (Greedy)`" in report
    assert "traceback still holds 80 MiB" in report
    assert "1. Run `%memfree`" in report
    assert "`%memfit net batch`" in report


def test_the_line_in_the_users_own_module_is_named(kernel):
    (kernel.cwd / "shaping.py").write_text("def widen():\n    return bytearray(2**60)")
    result = kernel.run("import shaping\nshaping.widen()")
    count = result.reply["execution_count"]
    assert f"at shaping.py line 2, run from line 2 of cell {count}" in result.report
    assert kernel.get("mm.explain(sys.last_value).innermost.function") == "widen"


def test_a_leak_is_named_as_the_cause(fresh_kernel):
    fresh_kernel.do(
        "import psutil, resource\nsize = psutil.Process().memory_info().data + 400 * 2**20\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (size, -1))"
    )
    report = fresh_kernel.run(
        "pile = []\nfor _ in range(99):\n    pile.append(b'x' * 2**25)"
    ).reports[-1]["text/plain"]
    assert "`pile` holds " in report and "Keep less in `pile`" in report


def test_pasted_file_names_lead_to_their_cell(kernel):
    count = kernel.do("\ndef f():\n    pass").reply["execution_count"]
    text = "f'File \"{f.__code__.co_filename}\", line 2, in f MemoryError'"
    assert kernel.get(f"[getattr(mm.explain({text}), k) for k in ('execution_count', 'line')]") == [
        count,
        3,
    ]


def test_other_errors_get_no_word(kernel):
    assert kernel.run("raise KeyError('memory')").reports == []


@pytest.fixture
def limited():
    with Kernel(env={"MEM_LIMIT": str(400 * MIB)}) as kernel:
        yield kernel


def test_near_limit_is_told_once_and_while_the_cell_still_runs(limited):
    told = []
    code = (
        GROW.format(82) + "\nwhile not __import__('os').path.exists('told'):\n    time.sleep(0.05)"
    )
    result = limited.run(
        code, on_output=lambda content: told.append((limited.cwd / "told").touch())
    )
    assert "nearly full" in result.report
    assert "runs out in" in result.report
    assert [finding["code"] for finding in limited.last()["findings"]] == ["near-limit"]
    assert limited.do("time.sleep(0.5)").outputs == []
    assert "near-limit" in [
        i["code"] for r in limited.journal() if r["type"] == "warnings" for i in r["items"]
    ]


def test_near_limit_after_a_quick_cell(limited):
    assert "near-limit" in limited.do("held = b'x' * (320 * 2**20)").report


def test_memory_past_a_declared_limit_is_not_called_nearly_full(limited):
    def past():
        items = (i for row in limited.journal() if row["type"] == "warnings" for i in row["items"])
        return [item["summary"] for item in items if "over its limit" in item["summary"]]

    limited.do("held = b'x' * (420 * 2**20)")
    assert "runs out" not in wait_until(past)[0]


@pytest.mark.parametrize(("setting", "threshold"), [("70%", 280), ("0.25 gb", 256)])
def test_the_guard_stops_the_cell_and_spares_the_next(limited, setting, threshold):
    limited.do(f"%memguard {setting}")
    request, following = (
        limited.send(GROW.format(200)),
        limited.send("time.sleep(1)\n%memfree\nlen(pile)"),
    )
    result, after = limited.collect(request), limited.collect(following)
    assert result.reply["ename"] == "KeyboardInterrupt"
    assert f"guard is set at {threshold} MiB" in result.reports[-1]["text/plain"]
    assert after.ok
    assert threshold - 80 < int(after.value) * 4 < threshold
    limited.do("%memguard off")
    limited.do("pile += [b'x' * 2**22 for _ in range(40)]\ntime.sleep(0.5)")


def test_the_guard_leaves_an_idle_kernel_alone(limited):
    limited.do(
        "%memguard 100MiB\nimport os, threading, time\ndef grow():\n    global held\n"
        "    while not os.path.exists('go'): time.sleep(0.01)\n"
        "    held = b'x' * 2**27\n    time.sleep(0.5)\n    os.remove('go')\n"
        "threading.Thread(target=grow).start()"
    )
    (limited.cwd / "go").touch()
    wait_until(lambda: not (limited.cwd / "go").exists())
    assert limited.do("time.sleep(0.3)\nlen(held)").value == str(2**27)


@pytest.mark.parametrize("setting", ["lots", "8", "100%", "12GiB"])
def test_a_guard_that_cannot_work_is_refused(limited, setting):
    assert limited.run(f"%memguard {setting}").reply["ename"] == "UsageError"
