"""What a newcomer gets: the installed package, the demos and the manual's examples."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import nbformat
import pytest

from tests.support.kernel import ROOT, Kernel

COLAB = [
    *("ipython==7.34.0", "ipykernel==6.17.1", "ipywidgets==7.7.1", "psutil==5.9.5"),
    *("jupyter_client==7.4.9", "traitlets==5.7.1", "anywidget==0.9.21"),
]


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def clean_environment(folder, *requirements):
    run(sys.executable, "-m", "venv", folder)
    # Without Node on the path, an install that needed it would fail.
    tools = folder / "tools"
    tools.mkdir()
    (tools / "git").symlink_to(shutil.which("git"))
    run(
        folder / "bin" / "pip",
        "install",
        "-q",
        *requirements,
        env={**os.environ, "PATH": str(tools)},
    )
    return str(folder / "bin" / "python")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_ships_the_front_end(wheel):
    names = " ".join(zipfile.ZipFile(wheel).namelist())
    assert "jupyter_memmagic/static/widget.js" in names
    assert "share/jupyter/labextensions/jupyter-memmagic/static/remoteEntry" in names
    assert "etc/jupyter/jupyter_server_config.d/jupyter_memmagic.json" in names


@pytest.mark.slow
def test_installing_from_git(tmp_path):
    python = clean_environment(tmp_path / "env", f"git+{ROOT.as_uri()}", "ipykernel")
    with Kernel(python=python) as kernel:
        assert str(tmp_path) in kernel.get("mm.__file__")
        assert kernel.trace("%memwatch")["notices"] == []


@pytest.mark.slow
def test_the_wheel_beside_colabs_versions(tmp_path, wheel):
    python = clean_environment(tmp_path / "env", wheel, "numpy", *COLAB)
    tests = [f"tests/kernel/test_{name}.py" for name in ("ordinary_cell", "magics", "widget")]
    env = {**os.environ, "MEMMAGIC_TEST_PYTHON": python}
    run(sys.executable, "-m", "pytest", "-q", *tests, cwd=ROOT, env=env)


def test_the_quickstart(fresh_kernel):
    notebook = nbformat.read(ROOT / "demo_notebooks" / "quickstart.ipynb", as_version=4)
    results = [fresh_kernel.do(cell.source) for cell in notebook.cells if cell.cell_type == "code"]
    assert re.search(r"line 3 +peak \+38\d MiB +spread", results[1].report)
    assert abs(int(results[5].value) - 381) <= 4


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_the_manuals_examples_run_and_its_links_lead_somewhere(page):
    text = page.read_text()
    for target in re.findall(r"]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    if examples := re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        with Kernel() as kernel:
            for example in examples:
                kernel.do(example)
