"""Reading the user's code as syntax trees."""

import ast

import pytest

from jupyter_memmagic.diagnosis.code.drawing import fills_a_grid
from jupyter_memmagic.diagnosis.code.program import Program
from jupyter_memmagic.diagnosis.code.shapes import shape_of
from jupyter_memmagic.diagnosis.code.sites import sites_of
from jupyter_memmagic.diagnosis.rules import reruns
from jupyter_memmagic.records.case import Case, HeapChange, Text
from jupyter_memmagic.records.census import Census, Part
from jupyter_memmagic.records.trace import Trace

SHAPES = {"a": (5, 3), "b": (4, 3), "v": (5,)}


@pytest.mark.parametrize(
    ("code", "shape"),
    [
        ("a[:, None] - b", (5, 4, 3)),
        ("a[:, np.newaxis, :] * b[None]", (5, 4, 3)),
        ("np.abs(a.unsqueeze(1) - b.unsqueeze(0))", (5, 4, 3)),
        ("v.reshape(-1, 1) == v", (5, 5)),
        ("a @ b.T + 1", (5, 4)),
        ("a[:, 0] - v", (5,)),
        ("a - b", None),
        ("a[1:] - 1", None),
        ("other - a", None),
    ],
)
def test_shapes(code, shape):
    tree = ast.parse(code, mode="eval").body
    assert shape_of(tree, lambda node: SHAPES.get(ast.unparse(node))) == shape


def test_magics_keep_the_lines_in_place():
    cell = "%%memtrace\n!ls\nfor n in range(3):\n    %time x = f(n)\ny = '''\n%kept\n'''"
    found = {site.node.lineno: site.targets for site in sites_of(Text(cell))}
    assert found == {1: [], 2: [], 3: ["n"], 4: ["x"], 5: ["y"]}


@pytest.mark.parametrize("cell", ["x = (", "\0", "(" * 500 + ")" * 500, "if x:\nelse", ""])
def test_code_that_cannot_be_parsed_stores_nothing(cell):
    assert [site.targets for site in sites_of(Text(cell)) if site.targets] == []


def test_what_a_statement_can_run():
    texts = [
        Text("def load():\n    old = 1", 1),
        Text(
            "def load():\n    new = Box()\ndef hook():\n    hooked = 1\ndef each(x):\n    mapped = 1",
            2,
        ),
        Text(
            "class Box:\n    def __init__(self):\n        made = 1\n    def other(self):\n        unused = 1",
            3,
        ),
    ]
    cell = "load()\nlayer.register_forward_hook(hook)\nlist(map(each, []))\ndef later():\n    defined = 1"
    program = Program(Case(Trace(execution_count=4, source=cell), texts=texts))
    assert {name for site in program.all_run for name in site.targets} == {"new", "made", "mapped"}


def program_beside_a_module(cell):
    texts = [
        Text("def train():\n    theirs = 1\n    return theirs, 2", file="/lib/tools.py"),
        Text("def train():\n    mine = 1\n    return mine", 1),
    ]
    imports = {"tools": "tools", "train": "__main__.train", "fit": "tools.train"}
    heap = HeapChange(Census(), Census(), imports=imports)
    return Program(Case(Trace(execution_count=2, source=cell), heap=heap, texts=texts))


@pytest.mark.parametrize(
    ("cell", "got", "local"),
    [
        ("x = train()", "x", "mine"),
        ("x = tools.train()", "x[0]", "theirs"),
        ("x, y = fit()", "x", "theirs"),
    ],
)
def test_functions_of_one_name_are_told_apart(cell, got, local):
    program = program_beside_a_module(cell)
    assert [s.targets for s in program.all_run if s.function and s.targets] == [[local]]
    assert (program.returned_as(got), program.returned_as("y")) == (local, None)


@pytest.mark.parametrize(("cell", "found"), [("pieces.append(x)", 1), ("plot(table)", 0)])
def test_runs_are_blamed_only_on_what_the_cell_reaches(cell, found):
    before, after = (
        Census({"pieces": Part("pieces", "list", "variable", sizes={"cpu": size})})
        for size in (2**20, 2**26)
    )
    case = Case(Trace(source=cell), heap=HeapChange(before, after), runs=[(2**26, 0)] * 3)
    assert len(list(reruns.find(case))) == found


@pytest.mark.parametrize(
    ("code", "is_grid"),
    [
        ("for n in range(9):\n    plt.subplot(3, 3, n + 1)\n    show(n)", True),
        ("for ax, image in zip(axes.flat, images):\n    ax.imshow(image)", True),
        ("for r in rows:\n    for c in cols:\n        ax = axes[r, c]\n        ax.plot(x)", True),
        ("while more():\n    n += 1\n    sns.histplot(x, ax=axes[n])", True),
        ("for n in range(9):\n    plt.subplot(1, 2, 1)\n    plt.plot(losses[:n])", False),
        ("for epoch in range(9):\n    for ax in axes:\n        ax.plot(losses[epoch])", False),
        ("for frame in frames:\n    frame.plot(ax=ax)", False),
    ],
)
def test_a_grid_of_plots_is_told_from_one_that_is_drawn_over(code, is_grid):
    assert fills_a_grid(sites_of(Text(code))) == is_grid
