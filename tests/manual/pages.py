"""Reads the manual's pages: their examples, commands, links and headings.

A page's ```python blocks are the cells of one notebook. A block that must end in an error opens
with ```python fails, and one that must kill the kernel with ```python dies. In the guide, an image
that follows a block is a screenshot of that cell's output.
"""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support.kernel import ROOT

README, DOCS = ROOT / "README.md", ROOT / "docs"
GUIDE = DOCS / "guide"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]


@dataclass
class Example:
    source: str
    ending: str = "works"
    picture: Path | None = None


def _tokens(text):
    return MarkdownIt().enable("table").parse(text)


def examples(page):
    found = []
    for token in _tokens(page.read_text()):
        if token.type == "fence" and token.info.startswith("python"):
            found.append(Example(token.content.rstrip(), *token.info.split()[1:]))
        for child in token.children or []:
            if child.type == "image" and found:
                found[-1].picture = (page.parent / child.attrs["src"]).resolve()
    return found


def commands(page):
    """Return the words of each `jupyter memmagic` line in the page's ```sh blocks."""
    blocks = [t.content for t in _tokens(page.read_text()) if t.type == "fence" and t.info == "sh"]
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return [shlex.split(one, comments=True) for one in lines if one.startswith("jupyter memmagic")]


def links(text):
    """Return the targets of the links and images that stay within the project."""
    children = [child for token in _tokens(text) for child in token.children or []]
    targets = [child.attrs.get("href") or child.attrs.get("src") for child in children]
    return [target for target in targets if target and not re.match(r"\w+:", target)]


def anchors(text):
    """Return the anchors that GitHub gives to the headings."""
    tokens, found = _tokens(text), []
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[index + 1].children)
            found.append(re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-"))
    return {*found, *(f"{name}-{n}" for name in found for n in range(1, found.count(name)))}
