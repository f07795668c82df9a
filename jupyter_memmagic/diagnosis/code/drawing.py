"""Tells a loop that fills a grid of plots from one that draws on the same plot again."""

import ast
from collections.abc import Iterable

from jupyter_memmagic.diagnosis.code.sites import Site, called_name, keyword, receiver

DRAWING = ("plot", "scatter", "imshow", "contour", "contourf", "pcolormesh", "bar", "hist")
_PLACING = ("subplot", "add_subplot", "subplot2grid", "add_axes", "sca")


def fills_a_grid(run: list[Site]) -> bool:
    """Whether each pass of an outermost loop picks other axes."""
    for loop in {site.loops[0] for site in run if site.loops}:
        body = [site for site in run if site.loops[:1] == [loop]]
        changing = _names([getattr(loop, "target", None)])
        for site in body:
            is_counter = isinstance(site.node, ast.AugAssign)
            if is_counter or not changing.isdisjoint(_names(site.expressions)):
                changing.update(site.targets)
        if any(changing & _names(_picks_axes(call)) for site in body for call in site.calls):
            return True
    return False


def _picks_axes(call: ast.Call) -> list[ast.expr | None]:
    if called_name(call) in _PLACING:
        return [*call.args]
    # With `ax=`, the receiver is the data, as in `frame.plot(ax=ax)`.
    return [keyword(call, "ax") or (receiver(call) if called_name(call) in DRAWING else None)]


def _names(nodes: Iterable[ast.AST | None]) -> set[str]:
    return {n.id for node in nodes if node for n in ast.walk(node) if isinstance(n, ast.Name)}
