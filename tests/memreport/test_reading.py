"""Notebooks as people have them, and the choice of a kernel."""

import json

import pytest

from jupyter_memmagic.cli import main
from jupyter_memmagic.cli.run.choice import choose_kernel
from jupyter_memmagic.cli.run.reading import read_notebook

TEXT = {"cell_type": "markdown", "source": "# Title"}
CODE = {"cell_type": "code", "source": ["a = 'é'\n", "a"]}
OLD_CELLS = [
    {"cell_type": "heading", "level": 1, "source": ["Title"], "metadata": {}},
    {"cell_type": "code", "input": CODE["source"], "language": "python", "outputs": []},
]


def stored(*cells, **metadata):
    return {"nbformat": 4, "nbformat_minor": 2, "metadata": metadata, "cells": list(cells)}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))

    def write(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        (tmp_path / "a.ipynb").write_text(text, encoding=encoding)
        return str(tmp_path / "a.ipynb")

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [
        stored(TEXT, CODE, {"cell_type": "code", "source": " \n"}),
        {"cells": [TEXT, {**CODE, "outputs": "broken", "metadata": None}]},
        {"nbformat": 3, "nbformat_minor": 0, "metadata": {}, "worksheets": [{"cells": OLD_CELLS}]},
        {
            "nbformat": 2,
            "metadata": {},
            "worksheets": [{"cells": [TEXT, {**OLD_CELLS[1], "input": ["a = 'é'", "a"]}]}],
        },
    ],
    ids=["4.2", "bare", "3", "2"],
)
def test_the_code_is_found(write, content, encoding, capsys):
    assert read_notebook(write(content, encoding)).cells == [(2, None, "a = 'é'\na", False)]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "it is empty"),
        ("import os\n", "not valid JSON (line 1"),
        ('{"cells": [\n<<<<<<< HEAD', "not valid JSON (line 2"),
        ([1], "no list of cells"),
        ({"nbformat": 3, "worksheets": 7}, "worksheets are damaged"),
        ({"nbformat": 9, "cells": []}, "nbformat 9"),
        (stored({**CODE, "cell_type": "Code"}), "cell 1 has the unknown type 'Code'"),
        (stored(TEXT, 7), "cell 2 has no type"),
        (stored({"cell_type": "code", "source": [1]}), "cell 1 has no source"),
    ],
)
def test_what_is_no_notebook_gets_one_line(write, capsys, content, reason):
    assert main(["run", write(content)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "a.ipynb is not a notebook" in line and reason in line


def test_the_notebook_is_never_the_target(write, capsys):
    path = write(stored(CODE))
    assert main(["run", path, "--json", path]) == 2
    assert "not an earlier report" in capsys.readouterr().err
    assert len(read_notebook(path).cells) == 1


def test_a_colleagues_kernel_gives_way_to_ours(write, capsys):
    notebook = read_notebook(write(stored(CODE, kernelspec={"name": "conda-env-ann-py"})))
    assert choose_kernel(notebook, None) == "python3"
    assert "'conda-env-ann-py' is not installed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kernelspec", "options", "reason"),
    [
        ({}, ["--kernel", "gone"], "No kernel 'gone' is installed; --kernel takes one of: "),
        ({}, ["--kernel", "stats"], "Kernel 'stats' runs R"),
        ({"name": "julia-0", "language": "julia"}, [], "The notebook is in julia"),
    ],
)
def test_a_kernel_that_cannot_serve(write, tmp_path, capsys, kernelspec, options, reason):
    (tmp_path / "kernels" / "stats").mkdir(parents=True)
    spec = {"argv": ["R"], "display_name": "R", "language": "R"}
    (tmp_path / "kernels" / "stats" / "kernel.json").write_text(json.dumps(spec))
    assert main(["run", write(stored(CODE, kernelspec=kernelspec)), *options]) == 5
    (line,) = capsys.readouterr().err.splitlines()
    assert reason in line
