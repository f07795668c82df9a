"""A page as plain text."""

from collections.abc import Iterator

from jupyter_memmagic.views.page import Block, Fold, Note, Prose, Table, aligned, printable


def render(blocks: list[Block]) -> str:
    return "\n".join(line for block in blocks for line in _lines(block))


def _lines(block: Block) -> Iterator[str]:
    if isinstance(block, Table):
        yield from ("".join(text.content for text in row) for row in aligned(block))
    elif isinstance(block, Prose):
        yield printable(block.content)
    elif isinstance(block, Note):
        yield printable(f"! {block.summary} [{block.code}]")
        yield from (f"  {printable(line)}" for line in block.advice.split("\n"))
    elif isinstance(block, Fold) and block.essential:
        yield from _lines(Table([block.summary]))
