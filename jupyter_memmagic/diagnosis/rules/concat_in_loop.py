"""`concat-in-loop`: each iteration copies all that was gathered so far."""

import ast
import copy
from collections.abc import Iterator

from jupyter_memmagic.diagnosis.code import edits
from jupyter_memmagic.diagnosis.code.program import Program
from jupyter_memmagic.diagnosis.code.sites import Site, called_name, receiver, sites_of
from jupyter_memmagic.diagnosis.code.stores import last_name
from jupyter_memmagic.diagnosis.piles import piles
from jupyter_memmagic.diagnosis.remedy import Remedy
from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.holdings import root_name
from jupyter_memmagic.records.units import MIB, format_size

_WORTH_TELLING_BYTES = 32 * MIB
_JOINS = {
    "concat",
    "concatenate",
    "concat_tables",
    "cat",
    "vstack",
    "hstack",
    "dstack",
    "column_stack",
}
_FEW_TURNS = 4


def find(case: Case) -> Iterator[Finding]:
    large = [pile for pile in piles(case) if pile.gain >= _WORTH_TELLING_BYTES]
    program = Program(case)
    for site in program.all_run if large else ():
        call = _self_join(site)
        if call is None or not _repeats(site, case, program):
            continue
        name = site.targets[0]
        trails = (
            part for pile in large for part in pile.trail if last_name(part.name) == last_name(name)
        )
        # A function may have returned it under another name.
        part = next(trails, large[0].trail[0] if site.function else None)
        if part is None:
            continue
        summary = (
            f"`{name}` is copied completely in every iteration of the loop, on "
            f"{program.place(site)}. Each iteration is slower than the last, and needs room for "
            f"two copies of up to {format_size(part.bytes)}."
        )
        advice = (
            "Collect the pieces in a list, and concat them once after the loop. If the loop "
            "changes a piece later, store a `.copy()` of it."
        )
        if part.outline and part.outline.form == "array":
            advice += " To avoid the second copy too, create the full array first and fill it."
        remedy = Remedy(advice, _gathered(site, call), replaces=True)
        yield remedy.finding(
            "concat-in-loop", summary, part.bytes, part.name, program.line_here(site)
        )
        return


def _self_join(site: Site) -> ast.Call | None:
    """Return the call in `x = concat([x, piece])` or `x = np.append(x, piece)`."""
    if not isinstance(site.node, ast.Assign) or len(site.targets) != 1:
        return None
    for call in site.calls:
        name = called_name(call)
        parts: list[ast.expr | None] = []
        if name in _JOINS and call.args:
            parts = getattr(call.args[0], "elts", [receiver(call)])
        elif name in ("append", "_append"):
            parts = [receiver(call), *call.args[:1]]
        if site.targets[0] in (ast.unparse(part) for part in parts if part):
            return call
    return None


def _repeats(site: Site, case: Case, program: Program) -> bool:
    if site.function:
        return any(other.loops for other in program.all_run)
    counted = {loop.line: loop.total for loop in case.loops}
    totals = (counted.get(loop.lineno) for loop in site.loops)
    return any(total is None or total >= _FEW_TURNS for total in totals)


def _may_change(piece: ast.expr, loop: ast.stmt, site: Site) -> bool:
    """Whether the loop may change the piece later, which would change it in a list too."""
    names = {node.id for node in ast.walk(piece) if isinstance(node, ast.Name)}
    body = [other for other in sites_of(site.text) if other.is_within(loop) and other is not site]
    renewing = (one for one in body if not isinstance(one.node, ast.AugAssign))
    names -= {target for one in renewing for target in one.targets}
    for other in body:
        changed = {root_name(target) for target in other.targets}
        if isinstance(other.node, ast.Expr):
            changed = {getattr(node, "id", "") for node in other.expressions}
        if names & changed:
            return True
    return False


def _gathered(site: Site, call: ast.Call) -> str | None:
    """Rewrite the loop, if nothing else in it needs what was gathered so far."""
    name, listed = site.targets[0], getattr(call.args[0], "elts", [])
    if not site.loops or len(listed) != 2 or ast.unparse(listed[0]) != name:
        return None
    loop = site.loops[-1]
    uses = [
        node for node in ast.walk(loop) if isinstance(node, ast.expr) and ast.unparse(node) == name
    ]
    if len(uses) != 2 or getattr(site.node, "value", None) is not call:
        return None
    if _may_change(listed[1], loop, site):
        return None
    taken = {getattr(node, "id", "") for other in sites_of(site.text) for node in other.expressions}
    pieces = f"{last_name(name)}_pieces"
    while pieces in taken:
        pieces += "_"
    append = ast.parse(f"{pieces}.append({ast.unparse(listed[1])})").body[0]
    body = edits.as_code(copy.deepcopy(loop, {id(site.node): append}))
    joined = edits.replaced(site.node, call.args[0], pieces)
    return body and f"{pieces} = [{name}]\n{body}\n{joined}\ndel {pieces}"
