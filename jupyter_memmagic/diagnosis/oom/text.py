"""Cleans pasted error text for matching. Every step takes time in proportion to the length."""

import re
from typing import NamedTuple

MAX_CHARACTERS = 1_000_000

_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\u001b|\\033|␛)\[[0-9;]{0,40}[A-Za-z]|\[[0-9;]{1,20}m")
# Colab and VS Code make links of paths and line numbers, and copy them as Markdown or HTML.
_LINK = re.compile(
    r"\[([^\[\]\n]{1,300})\]\([\w+-]{1,40}:[^\s()\[]{0,900}\)|<a href=[^<>]{1,900}>|</a>"
)
_MARGIN = re.compile(r"^(?:> ?|[│|] ?){1,4}")
_NUMBERED_SOURCE = re.compile(r"(?:\s{2,12}|-{1,6}> {0,6}|❱ {0,6})\d{1,6}(?: |$)")
_MARKED_SOURCE = re.compile(r"-{1,6}> {0,6}\d{1,6} ")
_GAP = re.compile(r"^\s{0,40}\d{1,4} frames\s{0,40}$|keras[/\\].{0,20}traceback_utils\.py")
_HEADING = re.compile(r"\s{0,12}(\w{1,100})\s{1,100}(?=Traceback \()")
_FRAME = re.compile(r'\s{0,12}File ".{1,500}", line \d')


class CleanText(NamedTuple):
    """An error's text without colours, margins or lines of source.

    `tight` is lower case without any white space, so a line may be wrapped anywhere.

    `before_gap` is the marked line of source after which Colab or Keras left out frames.
    """

    spaced: str
    tight: str
    before_gap: str


def clean(text: str) -> CleanText:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"The text has {len(text):,} characters and the limit is {MAX_CHARACTERS:,}. "
            "Pass only the end of it, where the error is."
        )
    text = _LINK.sub(r"\1", _COLOUR.sub("", text))
    lines = [_MARGIN.sub("", line).rstrip("│") for line in text.splitlines()]
    before_gap = _before_gap(lines)
    if "Traceback" in text:
        lines = _with_names_last(_without_source(lines))
    spaced = " ".join(" ".join(lines).split())
    return CleanText(spaced, spaced.replace(" ", "").lower(), before_gap)


def _before_gap(lines: list[str]) -> str:
    marked = found = ""
    for line in lines:
        if "Traceback" in line:
            marked = found = ""
        elif arrow := _MARKED_SOURCE.match(line):
            marked = line[arrow.end() :]
        elif not found and _GAP.search(line):
            found = marked
    return found.strip()


def _with_names_last(lines: list[str]) -> list[str]:
    """IPython also names an error above its frames. Move that name below them, where they end."""
    moved, name = [], ""
    for line in lines:
        if heading := _HEADING.match(line):
            moved += [name, line[heading.end() :]]
            name = heading[1]
        else:
            name = "" if line.lstrip().startswith(name) else name
            moved.append(line)
    return [*moved, name]


def _without_source(lines: list[str]) -> list[str]:
    """Drop the frames' lines of source, where `except MemoryError:` would pass for an error."""
    kept, in_frames, after_frame = [], False, False
    for line in lines:
        is_frame = bool(_FRAME.match(line))
        is_source = (after_frame and line.startswith("    ") and not is_frame) or (
            in_frames and _NUMBERED_SOURCE.match(line)
        )
        if "Traceback" in line:
            in_frames = True
        elif re.match(r"[\w.]{1,200}(?:Error|Exception):", line):
            in_frames = False
        if not is_source:
            kept.append(line)
        after_frame = is_frame
    return kept
