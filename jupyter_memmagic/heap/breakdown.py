"""One holder in detail."""

import ast
from collections import Counter
from typing import Any

from jupyter_memmagic.heap import inspection
from jupyter_memmagic.heap.contents import Scope
from jupyter_memmagic.heap.inventory import ASKED_BUDGET_S, Inventory
from jupyter_memmagic.heap.walk import Root, Walk, sizer_of
from jupyter_memmagic.records.holder import CPU, Breakdown, Holder
from jupyter_memmagic.records.holdings import holders_of
from jupyter_memmagic.records.units import MIB

_TO_16_BITS = "float32 as a 16-bit float, if precise enough"
_HALVED = {
    **dict.fromkeys(("d", "float64", "torch.float64"), "float64 as float32"),
    **dict.fromkeys(("f", "float32", "torch.float32"), _TO_16_BITS),
    **dict.fromkeys(("l", "q", "int64", "torch.int64"), "int64 as int32, if the values fit"),
}
_WITHOUT_GRAPH = "keep values without their autograd graph, with `.item()` or `.detach()`"


class NoSuchHolder(LookupError):
    pass


def break_down(inventory: Inventory, expression: str) -> Breakdown:
    everything = inventory.roots()
    name, value = _resolve(expression, {root.name: root.value for root in everything})
    target, others = Root(name, value), [root for root in everything if root.name != name]
    walk = Walk(ASKED_BUDGET_S, watch=True)
    census = walk.run([target, *others])
    part = census.roots[name]
    savings: Counter[str] = Counter()
    for claim in walk.buffers:
        if _is_within(claim.part.name, name) and claim.buffer.dtype in _HALVED:
            savings[_HALVED[claim.buffer.dtype]] += int(claim.counted * claim.weight / 2)
    if any(model.gradients_bytes or model.optimizer_bytes for model in census.model_memory):
        del savings[_TO_16_BITS]  # Training needs the precision.
    if part.graph_bytes > part.bytes / 2:
        savings = Counter({_WITHOUT_GRAPH: int(part.graph_bytes)})
    cell = inventory.variables.cells.get(name)
    whole = holders_of(part, cell) or [Holder(name, part.type, CPU, part.bytes, cell=cell)]
    parts = [holder for inner in part.parts for holder in holders_of(inner, None)]
    referrers = [referrer for referrer in walk.referrers if not _is_within(referrer, name)]
    others = [root for root in others if not _is_within(name, root.name)]
    # One for each root: an optimizer refers to every parameter of its model.
    reached = (next((r for r in referrers if _is_within(r, root.name)), None) for root in others)
    referrers = [referrer for referrer in reached if referrer]
    # Walked last, it is left with what nothing else reaches.
    alone = (
        Walk(ASKED_BUDGET_S).run([*others, target]).roots[name].bytes if referrers else part.bytes
    )
    return Breakdown(
        whole=whole,
        parts=sorted(parts, key=lambda holder: -holder.bytes),
        referrers=referrers,
        exclusive_bytes=alone,
        savings={change: size for change, size in savings.most_common() if size >= MIB},
        models=census.model_memory,
    )


def _is_within(expression: str, outer: str) -> bool:
    return expression == outer or expression.startswith((f"{outer}.", f"{outer}["))


def _resolve(expression: str, roots: dict[str, Any]) -> tuple[str, Any]:
    """Follows stored attributes and items only: evaluating it could run the user's code."""
    if expression in roots:
        return expression, roots[expression]
    try:
        tree = ast.parse(expression, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        tree = None
    if tree is not None and ast.unparse(tree) in roots:
        return ast.unparse(tree), roots[ast.unparse(tree)]
    if isinstance(tree, ast.Name):
        raise NoSuchHolder(f"There is no variable {expression!r}. %memwho alone lists the holders.")
    if not isinstance(tree, ast.Attribute | ast.Subscript):
        raise NoSuchHolder("%memwho takes one name, such as model, stopper.scores or Out[4].")
    outer_name, outer = _resolve(ast.unparse(tree.value), roots)
    name = ast.unparse(tree)
    sizer, base = sizer_of(type(outer))
    steps = dict(sizer(outer, Scope(base, sample_size=1000, named=True)).named)
    steps |= {f".{key}": value for key, value in inspection.attributes(outer, limit=10_000)}
    if name[len(outer_name) :] in steps:
        return name, steps[name[len(outer_name) :]]
    if isinstance(tree, ast.Subscript) and base in (list, tuple, dict):
        try:
            key = ast.literal_eval(tree.slice)
            if base is not dict or dict.__contains__(outer, key):
                return name, base.__getitem__(outer, key)
        except (ValueError, TypeError, IndexError):
            pass
    raise NoSuchHolder(f"{outer_name} does not store {name}. Assign it to a variable first.")
