"""The stored format. The sample must stay as it is, and every release must open it."""

import json

import pytest

import jupyter_memmagic as mm
from tests.support.kernel import ROOT
from tests.support.sizes import about

SAMPLE = ROOT / "tests" / "samples" / "report-1.json"


def test_format_1_opens():
    report = mm.report(SAMPLE)
    loading, first, second, failed = report.steps[1:]
    assert (report.notebook, loading.execution_count, loading.position) == ("sample.ipynb", 2, 3)
    assert loading.host.rise_bytes == about(128)
    assert [part.name for part in loading.parts] == ["read", "decoded"]
    assert max(loading.timeline["host"].bytes) == about(loading.host.peak_bytes / 2**20)
    assert second.parts[0].earlier.host == first.parts[0].host
    assert (failed.status, failed.findings[0].code) == ("error", "out-of-memory")
    assert "block count" in repr(report)


def test_what_is_read_is_written_again():
    assert mm.report(SAMPLE).to_dict() == json.loads(SAMPLE.read_text())


def test_new_keys_are_skipped_and_absent_ones_are_unknown(tmp_path):
    step = {"kind": "cell", "status": "ok", "colour": "red"}
    stored = {"type": "memmagic-report", "format": 1, "steps": [step], "more": 1}
    (tmp_path / "r.json").write_text(json.dumps(stored), encoding="utf-8-sig")
    report = mm.report(tmp_path / "r.json")
    assert (report.steps[0].host.peak_bytes, report.steps[0].elapsed_s) == (None, None)
    assert "?" in repr(report)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"format": 1', '"format": 2', "upgrade"),
        ('"memmagic-report"', '"other"', "not a report"),
        ('"steps": [', '"steps": [7, ', "`steps` is damaged"),
        ('"times_s": [', '"times_s": [NaN, ', "`times_s` is damaged"),
        ('"times_s": [', '"times_s": [0, ', "`timeline` is damaged"),
        ('"kind": "cell"', '"kind": []', "`kind`"),
        ("}", "", "not JSON"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, old, new, reason):
    (tmp_path / "r.json").write_text(SAMPLE.read_text().replace(old, new, 1))
    with pytest.raises(ValueError, match=f"Cannot read .*r.json: .*{reason}"):
        mm.report(tmp_path / "r.json")
