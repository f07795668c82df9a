"""Reads the options of every magic."""

import keyword
import re
from collections.abc import Iterator
from typing import NamedTuple

from IPython.core.error import UsageError

# Backslashes are Windows' separators, so they escape nothing.
_PIECE = re.compile(r""""[^"]*"|'[^']*'|.""", re.DOTALL)
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_OPTION = re.compile(r"--?[A-Za-z]")


class Item(NamedTuple):
    """An option with its value, or with no `option` a word. `start` is its place in the line."""

    option: str | None
    value: str
    start: int

    @property
    def text(self) -> str:
        """The value without its quotation marks."""
        if {'"', "'"} & set(_QUOTED.sub("", self.value)):
            raise UsageError(f"A quotation mark is not closed in {self.value[:40]}")
        return _QUOTED.sub(r"\1\2", self.value)

    @property
    def variable(self) -> str:
        if not self.text.isidentifier() or keyword.iskeyword(self.text):
            raise UsageError(f"{self.text[:40]!r} is not a variable name, as in `-o result`.")
        return self.text


class Syntax(NamedTuple):
    """One magic's options: `switches` stand alone, and `valued` take a value.

    With `takes_code`, a word goes on through spaces in brackets, as `x[:8, 0]` does.
    """

    magic: str
    switches: tuple[str, ...] = ()
    valued: tuple[str, ...] = ()
    takes_code: bool = False

    def items(self, line: str) -> Iterator[Item]:
        """Yield the line's options and words, reading no further than needed. `--` ends options."""
        words = _words(line, self.takes_code)
        for word, start in words:
            name, equals, value = word.partition("=")
            if word == "--":
                yield from (Item(None, *rest) for rest in words)
            elif word in self.switches:
                yield Item(word, "", start)
            elif name in self.valued:
                value = value if equals else next(words, ("", 0))[0]
                if not value or value.startswith("--"):
                    raise self.error(f"{name} needs a value")
                yield Item(name, value, start)
            elif _OPTION.match(word):
                raise self.error(f"%{self.magic} has no option {word[:40]!r}")
            else:
                yield Item(None, word, start)

    def options(self, line: str) -> dict[str, Item]:
        """Return the line's options by name, for a magic that takes nothing else."""
        found = {}
        for item in self.items(line):
            if item.option is None:
                raise self.unexpected(item)
            found[item.option] = item
        return found

    def unexpected(self, item: Item) -> UsageError:
        return self.error(f"%{self.magic} did not expect {item.value[:40]!r}")

    def error(self, trouble: str) -> UsageError:
        known = ", ".join((*self.switches, *self.valued))
        listed = f" The options are {known}." if known else ""
        return UsageError(f"{trouble}.{listed} `%{self.magic}?` shows how to use it.")


def _words(line: str, nests: bool) -> Iterator[tuple[str, int]]:
    """Split at spaces outside quotes. In a file's name a # starts no comment."""
    word, start, depth = "", 0, 0
    for found in _PIECE.finditer(line):
        piece = found[0]
        depth += nests * ((piece in ("(", "[", "{")) - (piece in (")", "]", "}")))
        if piece == "#" and (nests or not word or re.fullmatch(r"-[\w-]+", word)):
            break
        if not piece.isspace() or depth > 0:
            word, start = word + piece, start if word else found.start()
        elif word:
            yield word, start
            word = ""
    if word:
        yield word, start
