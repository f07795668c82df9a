"""What the text around a sampled line tells."""

import linecache
import re
from collections.abc import Iterator

from jupyter_memmagic.tracing.sources import Place

_LINES_LOOKED_AT, _MAX_CHARACTERS = 200, 200
_LOOPS = ("for ", "while ")
_REPEATED_FRAMES = ("<lambda>", "<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>")
_APPEND = re.compile(r"[\w.]+\.append\((.*)\)")
_ENCLOSED = re.compile(r"""'[^']*'|"[^"]*"|\([^()]*\)|\[[^\[\]]*]|#.*""")
_REPEATS_OR_JOINS = re.compile(r"\*|\+(?!=? *\d)")


def in_functions_loop(place: Place) -> bool:
    """Whether a line of a function stands under a `for` or `while`, by its indentation."""
    return any(depth > 0 and code.startswith(_LOOPS) for depth, code in _enclosing(place))


def outside_loops(place: Place) -> bool:
    """Whether the text shows that the line's own frame passes it only once."""
    lines = [code for _, code in _enclosing(place)]
    repeats = any(code.startswith(_LOOPS) or " for " in code for code in lines)
    return bool(lines) and not repeats and place.function not in _REPEATED_FRAMES


def operator_line_before(place: Place) -> Place | None:
    """The line above, if it ends in an operator, as `[0] * size` does.

    Python gives up the GIL after a call, but not after an operator or a list's `append`. So a
    sample that waited for such a line finds the thread on the next.
    """
    lines = _upwards(place)
    (_, own_depth, _), (number, depth, code) = next(lines, (0, 0, "")), next(lines, (0, -1, ""))
    if appended := _APPEND.match(code):
        code = appended[1]
    while (outer := _ENCLOSED.sub("_", code)) != code:
        code = outer
    found = depth == own_depth and _REPEATS_OR_JOINS.search(code)
    return place._replace(line=number) if found else None


def _enclosing(place: Place) -> Iterator[tuple[int, str]]:
    """The indentation and code of this line and of the headers over it, up to its function's."""
    indent = None
    for _, depth, code in _upwards(place):
        if indent is None or depth < indent:
            yield depth, code
            if code.startswith("def ") or depth == 0:
                return
            indent = depth


def _upwards(place: Place) -> Iterator[tuple[int, int, str]]:
    """The number, indentation and code of this line and those above it."""
    for number in range(place.line, max(0, place.line - _LINES_LOOKED_AT), -1):
        text = linecache.getline(place.filename, number)
        if (code := text.strip()) and not code.startswith("#"):
            yield number, len(text) - len(text.lstrip()), code[:_MAX_CHARACTERS]
