"""Makes pasted error text fit to match. Every step takes time in proportion to the length."""

import re
from typing import NamedTuple

MAX_CHARACTERS = 1_000_000

_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\u001b|\\033|␛)\[[0-9;]{0,40}[A-Za-z]|\[[0-9;]{1,20}m")
_MARGIN = re.compile(r"^(?:> ?|[│|] ?){1,4}")
_NUMBERED_SOURCE = re.compile(r"(?:\s{2,12}|-{1,6}> {0,6}|❱ {0,6})\d{1,6}(?: |$)")
_FRAME = re.compile(r'\s{0,12}File ".{1,500}", line \d')


class CleanText(NamedTuple):
    """`tight` is lower case without any white space, so a line may be wrapped anywhere."""

    spaced: str
    tight: str


def clean(text: str) -> CleanText:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"The text has {len(text):,} characters and the limit is {MAX_CHARACTERS:,}. "
            "Pass only the end of it, where the error is."
        )
    text = _COLOUR.sub("", text)
    lines = [_MARGIN.sub("", line).rstrip("│") for line in text.splitlines()]
    if "Traceback" in text:
        lines = _without_source(lines)
    spaced = " ".join(" ".join(lines).split())
    return CleanText(spaced, spaced.replace(" ", "").lower())


def _without_source(lines: list[str]) -> list[str]:
    """Code such as `except MemoryError:` in a frame says nothing about the error."""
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
