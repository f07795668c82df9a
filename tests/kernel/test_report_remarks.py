"""What a report says beside its figures: a line's number, a loop's rate, the call at the peak."""

from tests.support.sizes import MIB, about


def test_comments_may_stand_above_the_magic(kernel):
    result = kernel.do("# check memory\n\n  # again\n%%memtrace\nheld = b'x' * (40 * 2**20)")
    (line,) = kernel.last()["lines"]
    assert (line["line"], line["host"]["delta_bytes"]) == (5, about(40))
    assert "line 5" in result.report
    assert kernel.do("# %%memtrace\ndel held").outputs == []


def test_what_only_the_first_iteration_takes_is_no_rate(kernel):
    code = "held = None\nfor i in range(2):\n    held = held or b'x' * (40 * 2**20)"
    (loop,) = [line for line in kernel.trace(code)["lines"] if line["line"] == 3]
    kernel.do("del held")
    assert loop["host"]["delta_bytes"] > 30 * MIB and loop["rate_bytes"] == 0


def test_an_import_is_not_named_as_the_call_at_the_peak(fresh_kernel):
    source = "import time\nheld = b'x' * 2**26\ntime.sleep(0.3)\n"
    folder = fresh_kernel.cwd / "site-packages"
    folder.mkdir()
    (folder / "heavy.py").write_text(source)
    fresh_kernel.do(f"import sys\nsys.path.append({str(folder)!r})")
    trace = fresh_kernel.trace("import heavy")
    assert (trace["host"]["rise_bytes"], trace["peak_frames"]) == (about(64), [])
