"""How the benchmarks save and publish their tables, and read a flame graph."""

import pytest

from benchmarks.__main__ import parse
from benchmarks.results import Results, publish
from benchmarks.scoreboard import heaviest_path

PAGE = """\
| Target | Measured | Result |
|---|---|---|
| Loading: 5 MiB | 9 MiB | Missed |
| Another part's | 1 | Met |

| Loading | Old |
|---|---|
| ms | 1 |
| Gone | 2 |

Text below.
"""


@pytest.fixture
def page(tmp_path):
    path = tmp_path / "page.md"
    path.write_text(PAGE)
    return path


def measure(results):
    results.table("Loading", "New", "Peer")
    results.row("ms", 3, r"\d")
    results.target("Loading: 5 MiB", "4 MiB", is_met=True)


def test_a_part_replaces_its_own_table_and_targets(page):
    with Results("loading", page.parent) as results:
        measure(results)
    publish(["loading", "absent"], page, page.parent)
    assert page.read_text() == PAGE.replace("9 MiB | Missed", "4 MiB | Met").replace(
        "Old |\n|---|---|\n| ms | 1 |\n| Gone | 2 |",
        "New | Peer |\n|---|---|---|\n| ms | 3 | \\d |",
    )


def test_an_interrupted_part_is_saved_but_not_published(page):
    with pytest.raises(KeyboardInterrupt), Results("loading", page.parent) as results:
        measure(results)
        raise KeyboardInterrupt
    publish(["loading"], page, page.parent)
    assert "| ms | 3 |" in (page.parent / "loading.json").read_text()
    assert page.read_text() == PAGE


def test_a_table_that_the_page_lacks_is_named(page):
    with Results("loading", page.parent) as results:
        measure(results)
        results.table("Unknown", "Column")
    with pytest.raises(SystemExit, match="Unknown"):
        publish(["loading"], page, page.parent)
    assert page.read_text() == PAGE


def test_an_unknown_part_is_refused(capsys):
    with pytest.raises(SystemExit):
        parse(["cell", "speed"])
    assert "no part is named speed" in capsys.readouterr().err


def test_the_heaviest_path_follows_the_widest_box():
    stacks = [(50, ["load"]), (30, ["train", "a"]), (40, ["train", "b"]), (500, [])]
    assert heaviest_path(stacks) == ["train", "b"]
