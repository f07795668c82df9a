"""`autograd-graph`: a tensor that is kept holds everything that computed it."""

from collections.abc import Iterator

from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.census import Part
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.holdings import narrow
from jupyter_memmagic.records.units import MIB, format_size

_GRAPH_BYTES = 8 * MIB
# backward() frees a graph's tensors but not its nodes, and no one step has this many.
_GRAPH_NODES = 10_000


def find(case: Case) -> Iterator[Finding]:
    variables = [root for root in case.heap.after.roots.values() if root.role == "variable"]
    for root in sorted(variables, key=lambda root: -root.graph_bytes)[:3]:
        was = None if root.name in case.heap.rebound else case.heap.before.roots.get(root.name)
        holder = narrow(root, lambda part: part.graph_bytes)
        if was and _may_have_been_there(holder, was):
            continue
        grown = root.graph_bytes - (was.graph_bytes if was else 0)
        nodes = root.graph_nodes - (was.graph_nodes if was else 0)
        if grown >= _GRAPH_BYTES or nodes >= _GRAPH_NODES:
            yield _describe(holder)
            return


def _may_have_been_there(holder: Part, earlier_root: Part) -> bool:
    """A count that ran out of time is too low, so a higher one now does not show growth."""
    for was in earlier_root.descendants():
        if was.name == holder.name:
            return was.partial and was.length in (None, holder.length)
    around = (p for p in earlier_root.descendants() if holder.name.startswith(p.name))
    return any(part.partial and not part.parts for part in around)


def _describe(part: Part) -> Finding:
    size = "at least " * part.partial + format_size(part.graph_bytes)
    summary = (
        f"`{part.name}` keeps PyTorch's record of how it was computed: {size} in "
        f"{int(part.graph_nodes):,} graph nodes and the tensors that they saved."
    )
    advice = (
        "Unless you will call `backward()` on it, compute it under `with torch.no_grad():`, or "
        "keep only its value: `.item()` for a loss, `.detach()` for an output or a hidden state."
    )
    return Finding("autograd-graph", summary, advice, int(part.graph_bytes), part.name)
