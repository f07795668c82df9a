import os
import time
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from jupyter_memmagic.journal import folder
from jupyter_memmagic.journal.reader import read_digest as read
from jupyter_memmagic.journal.writer import MAX_BYTES, Journal
from jupyter_memmagic.records.curve import thin
from tests.support.sizes import MIB

HEADER = {"type": "header", "format": 1, "t": 0, "pid": 1}


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.floats(0, 1e6), st.integers(0, 2**40)), min_size=1), st.integers(2, 9))
def test_thinning_keeps_the_extremes_and_the_ends(points, capacity):
    kept, sizes = thin(points, capacity), [size for _, size in points]
    assert len(kept) <= 2 * capacity + 2
    assert set(kept) <= set(points)
    assert (kept[0], kept[-1]) == (min(points), max(points))
    assert {min(sizes), max(sizes)} <= {size for _, size in kept}


def test_a_long_journal_stays_under_its_cap_and_keeps_its_peak(tmp_path):
    path = tmp_path / "journal.jsonl"
    journal = Journal(path, HEADER)
    for step in range(60_000):
        high = {"high": {"host": 999 * MIB}} if step == 77 else {}
        journal.write({"type": "sample", "t": step, "bytes": {"host": MIB + step % 7}, **high})
        if step % 50 == 0:
            journal.write({"type": "begin", "t": step, "id": step, "source": "😀" * 2000})
            assert path.stat().st_size <= MAX_BYTES
    digest = read(path)
    assert max(digest.curves()["host"], key=lambda point: point[1]) == (76.999, 999 * MIB)
    assert max(digest.cells) == 59_950
    assert list(tmp_path.iterdir()) == [path]


def test_a_deleted_journal_comes_back_whole(tmp_path):
    path = tmp_path / "gone" / "journal.jsonl"
    journal = Journal(path, HEADER)
    journal.write({"type": "begin", "t": 1, "id": 1, "source": "x"})
    path.unlink()
    path.parent.rmdir()
    journal.write({"type": "line", "t": 2, "id": 1, "line": 3})
    assert [row["type"] for row in read(path).cells[1]] == ["begin", "line"]


def test_pruning_takes_old_and_surplus_journals_and_nothing_else(tmp_path):
    def make(name, age_s, size=0):
        path = tmp_path / (name if "." in name else f"kernel-20260101T000000-{name}-0123abcd.jsonl")
        path.touch()
        os.truncate(path, size)
        os.utime(path, (time.time() - age_s,) * 2)
        return path

    kept = {make("1", 0, 40 * MIB), make("2", 100, 20 * MIB), make("notes.jsonl", 1e8)}
    make("3", 200, 20 * MIB)
    folder.prune(tmp_path)
    assert set(tmp_path.iterdir()) == kept
    aged = make("4", folder.MAX_AGE_S + 100)
    folder.prune(tmp_path)
    assert not aged.exists()


def test_the_sample_of_format_1_opens_whole():
    digest = read(Path(__file__).parents[1] / "samples" / "journal-1.jsonl")
    assert (digest.header["format"], digest.states["exit"]["reason"]) == (1, "exit")
    assert digest.states["gpus"]["devices"][0]["total_bytes"] == 8192 * MIB
    assert [cell.end["status"] for cell in digest.cells.values()] == ["ok", "ok", "ok", "error"]
    assert digest.states["variables"]["items"][0]["name"] == "log"
    assert digest.states["findings"]["items"][0]["code"] == "steady-growth"
    assert max(size for _, size in digest.curves()["host"]) > 200 * MIB
