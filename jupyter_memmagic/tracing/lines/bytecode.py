"""The loops of a code object, read from its instructions."""

import dis
from types import CodeType
from typing import NamedTuple


class CodeLoop(NamedTuple):
    """A loop's instructions and lines. If `announced`, its first line runs once before it."""

    offsets: range
    lines: range
    announced: bool


def loops_of(code: CodeType) -> list[CodeLoop]:
    """Return the code's loops, the innermost first."""
    instructions = list(dis.get_instructions(code))
    returns = [one.offset for one in instructions if one.opname.startswith("RETURN_")]
    ends = {one.offset: one.argval for one in instructions if one.opname == "FOR_ITER"}
    for one in instructions:
        if "JUMP" in one.opname and one.opcode in dis.hasjrel and one.argval < one.offset:
            # Exception handlers stand after the function's end, and jump back from there.
            is_handler = any(one.argval < offset < one.offset for offset in returns)
            if not is_handler and one.opname != "JUMP_BACKWARD_NO_INTERRUPT":
                ends[one.argval] = max(ends.get(one.argval, 0), one.offset + 2)
    spans = [(start, end, line) for start, end, line in code.co_lines() if line]
    loops = []
    for first, last in ends.items():
        if inside := [line for start, end, line in spans if start < last and end > first]:
            before = [line for start, _, line in spans if start < first]
            lines = range(min(inside), max(inside) + 1)
            loops.append(CodeLoop(range(first, last), lines, lines.start in before))
    return sorted(loops, key=lambda loop: len(loop.offsets))
