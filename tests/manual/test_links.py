"""Every relative link and anchor leads somewhere, and every picture is used."""

from urllib.parse import unquote

import nbformat
import pytest

from tests.demos.refresh import DEMOS
from tests.manual.pages import DOCS, PAGES, anchors, links
from tests.support.kernel import ROOT


def markdown_of(path):
    if path.suffix == ".md":
        return path.read_text()
    cells = nbformat.read(path, as_version=4).cells
    return "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


def broken_links(path):
    for link in links(markdown_of(path)):
        name, _, anchor = unquote(link).partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (anchor and anchor not in anchors(markdown_of(target))):
            yield link


@pytest.mark.parametrize(
    "path", [*PAGES, *sorted(DEMOS.glob("*.ipynb"))], ids=lambda path: str(path.relative_to(ROOT))
)
def test_links(path):
    assert list(broken_links(path)) == []


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A GPU's `--deep`\n\n```sh\n# Comment\n```\n\n"
        "[a](#a-gpus---deep) [b](page.md#comment)\n\n| c |\n|---|\n| ![c](gone.png) |\n"
    )
    assert list(broken_links(page)) == ["page.md#comment", "gone.png"]


def test_every_page_and_picture_is_linked_to():
    linked = {
        (page.parent / link.partition("#")[0]).resolve()
        for page in PAGES
        for link in links(page.read_text())
    }
    assert {*DOCS.rglob("*.md"), *DOCS.rglob("*.png")} - linked == set()
