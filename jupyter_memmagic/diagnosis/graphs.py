"""Finds the holder of autograd graphs that nothing will use, and the change that frees them."""

import ast

from jupyter_memmagic.diagnosis.code import edits
from jupyter_memmagic.diagnosis.code.program import Program, calls_any
from jupyter_memmagic.diagnosis.code.sites import Site, called_name, keyword, literal, sites_of
from jupyter_memmagic.diagnosis.code.stores import Store, stores_into
from jupyter_memmagic.diagnosis.growth import rises
from jupyter_memmagic.diagnosis.lines import heaviest_path, rise_of, rise_of_trace, unwritten
from jupyter_memmagic.diagnosis.piles import Pile, local_piles, trail_to
from jupyter_memmagic.diagnosis.remedy import Remedy
from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.census import Census, Part
from jupyter_memmagic.records.holder import CPU
from jupyter_memmagic.records.units import MIB

_GRAPH_BYTES, _ONE_PASS_BYTES = 8 * MIB, 32 * MIB
# backward() frees a graph's tensors but not its nodes, and no one step has this many.
_GRAPH_NODES = 10_000
_NOT_TENSORS = (ast.Tuple, ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp)
_ADVICE = (
    "If you will not call `backward()` on it, compute it inside `with torch.no_grad():`. Or keep "
    "only its value: `.item()` for a loss, `.detach()` for an output or a hidden state."
)


def kept_graph(case: Case, program: Program) -> Pile | None:
    """Return the variable whose autograd graphs grew enough to report, if there is one."""
    after = case.heap.after
    variables = [root for root in after.roots.values() if root.role in ("variable", "module")]
    variables = [root for root in variables if root.graph_bytes]
    for root in sorted(variables, key=lambda root: -root.graph_bytes)[:3]:
        was = None if root.name in case.heap.rebound else case.heap.before.roots.get(root.name)
        pile = _graph_pile(root, after)
        if was and (_may_have_been_there(pile.part, was) or _is_untouched(root, program)):
            continue
        grown = root.graph_bytes - (was.graph_bytes if was else 0)
        nodes = root.graph_nodes - (was.graph_nodes if was else 0)
        is_one_pass = _is_tensor(root) and not _has_loops(program)
        enough = _ONE_PASS_BYTES if is_one_pass else _GRAPH_BYTES
        is_large = grown >= enough or nodes >= _GRAPH_NODES
        if is_large and not _is_of_a_step_cut_short(pile, case, program):
            return pile
    return _in_a_function(case, program)


def _is_of_a_step_cut_short(pile: Pile, case: Case, program: Program) -> bool:
    """Whether it is the one graph of a step that an error or Stop ended before `backward()`."""
    if case.trace.status == "ok" or not takes_gradients(case, program):
        return False
    is_assigned = any(pile.trail[0].name in site.targets for site in program.all_run)
    if not is_assigned or stores_into(pile.known_as, program.all_run):
        return False
    return all(rise.trend.rise < pile.gain / 3 for rise in rises(case))


def takes_gradients(case: Case, program: Program) -> bool:
    ran = any(phase.name == "backward" for phase in case.trace.phases)
    return ran or calls_any(program.all_run, "backward", "grad")


def graph_remedy(pile: Pile, case: Case, program: Program) -> Remedy:
    # Some of what a layer saves is never written to, and so takes no RAM.
    in_ram = case.heap.kept_bytes - unwritten(case.trace) * (set(pile.part.sizes) <= {CPU})
    saving = min(graph_size(pile, case), max(in_ram, rise_of_trace(case.trace)))
    if not takes_gradients(case, program):
        is_a_loss = _is_tensor(pile.part) and not (pile.part.outline and pile.part.outline.shape)
        if is_a_loss and not _has_loops(program):  # The next cell may well call backward() on it.
            return Remedy(_ADVICE)
        return Remedy(_ADVICE, without_gradients(case, program, pile.trail[0].name), saving, True)
    if _keeps_gradient_graphs(program):
        return Remedy(
            "`backward(create_graph=True)` makes `.grad` keep the graph of every step. Take the "
            "gradient with `torch.autograd.grad`, or set `.grad = None` (`zero_grad()`) after "
            "each step."
        )
    # A function may have piled it up under another name, and returned it.
    locals_ = (one for sighting in case.heap.sightings[-1:] for one in local_piles(sighting))
    alike = (one for one in locals_ if saving / 3 < one.part.graph_bytes < 3 * saving)
    names = [pile.known_as, *(one.known_as for one in alike)]
    for name in names:
        for store in stores_into(name, [*program.all_run, *program.mentioning(name)]):
            # A derivative that was made with its graph is to be differentiated again.
            is_wanted = any(literal(keyword(call, "create_graph")) for call in store.site.calls)
            if not isinstance(store.value, _NOT_TENSORS) and not is_wanted:
                site, value = _assignment_of(store, program) or (store.site, store.value)
                fix = edits.replaced(site.node, value, edits.then(value, ".detach()"))
                verb = "stored" if site is store.site else "computed"
                advice = f"{_ADVICE} It is {verb} on {program.place(site)}."
                return Remedy(advice, fix, saving, replaces=True)
    if fix := _detached_state(pile, program):
        advice = (
            f"{_ADVICE} Detach the state at the end of each step. Gradients then do not flow back "
            "to earlier steps."
        )
        return Remedy(advice, fix, saving)
    return Remedy(_ADVICE)


def _assignment_of(store: Store, program: Program) -> tuple[Site, ast.expr] | None:
    """Return the assignment of a stored variable whose graph nothing else needs, and its value.

    Detaching only what is stored would leave the variable itself holding the last graph.
    """
    if not isinstance(store.value, ast.Name) or store.site.function:
        return None
    name = store.value.id
    made = [site for site in program.all_run if name in site.targets]
    nodes = [node for site in program.all_run for node in site.expressions]
    reads = {
        n for n in nodes if isinstance(n, ast.Name) and n.id == name and type(n.ctx) is ast.Load
    }
    for node in nodes:
        if isinstance(node, ast.FormattedValue) or getattr(node, "attr", "") == "item":
            reads.discard(getattr(node, "value", None))
        elif isinstance(node, ast.Call) and called_name(node) in ("print", "float"):
            reads.difference_update(node.args)
    match [site.node for site in made]:
        case [ast.Assign(targets=[ast.Name()], value=ast.Call() | ast.BinOp() as value)]:
            return (made[0], value) if reads == {store.value} else None
    return None


def graph_size(pile: Pile, case: Case) -> float:
    """Return the bytes of a holder's graphs.

    A function's variable was last seen on the way up, so it is scaled to the peak.
    """
    if not pile.function:
        return pile.part.graph_bytes
    grown = rise_of_trace(case.trace) / case.heap.sightings[-1].rise
    return pile.part.graph_bytes * max(1, grown)


def _detached_state(pile: Pile, program: Program) -> str | None:
    """Return code that detaches what a loop's call takes and returns under one name."""
    for site in program.all_run:
        given = {ast.unparse(argument) for call in site.calls for argument in call.args}
        parts = pile.census.by_name() if site.loops and pile.trail[0].name in site.targets else {}
        for name in filter(parts.__contains__, (one for one in site.targets if one in given)):
            if _is_tensor(parts[name]):
                return f"{name} = {name}.detach()"
            if "builtins.tuple" in parts[name].kinds:
                return f"{name} = tuple(part.detach() for part in {name})"
    return None


def _has_loops(program: Program) -> bool:
    return any(site.loops for site in program.all_run)


def without_gradients(case: Case, program: Program, holder: str = "") -> str | None:
    """Return the statements from the first that took memory to the holder's, under `no_grad`."""
    heavy = [line.line for line in case.trace.lines if not line.depth and rise_of(line) >= MIB]
    tops = [site for site in sites_of(program.text) if not site.parents]
    heaviest = [line.line for line in heaviest_path(case.trace)[:1]]
    ends = [*heaviest, *(site.node.lineno for site in tops if holder in site.targets)]
    if not heavy or not ends:
        return None
    torch, preamble = program.spell("torch")
    statements = [site.node for site in tops if heavy[0] <= site.node.lineno <= max(ends)]
    if calls_any([site for site in tops if site.node in statements], "no_grad", "inference_mode"):
        return None
    code = statements and edits.under(f"with {torch}.no_grad():", statements)
    return preamble + code if code else None


def _is_tensor(part: Part) -> bool:
    return "torch.Tensor" in part.kinds


def _is_untouched(root: Part, program: Program) -> bool:
    """Whether the cell added nothing to an old tensor's graph.

    Its count can still rise, when other variables that shared the graph are deleted.
    """
    if not _is_tensor(root) or stores_into(root.name, program.all_run):
        return False
    return not _keeps_gradient_graphs(program)


def _keeps_gradient_graphs(program: Program) -> bool:
    calls = (call for site in program.all_run for call in site.calls)
    return any(called_name(c) == "backward" and literal(keyword(c, "create_graph")) for c in calls)


def _graph_pile(root: Part, census: Census) -> Pile:
    trail = trail_to(root, lambda part: part.graph_bytes)
    return Pile(trail[-1], trail, census, int(trail[-1].graph_bytes), trail[-1].length or 0)


def _in_a_function(case: Case, program: Program) -> Pile | None:
    """Return a running function's variable that piles up graphs.

    A step's own graph is needed. One that goes on growing over several steps is not.
    """
    seen: dict[str, list[tuple[int, Pile]]] = {}
    for sighting in case.heap.sightings:
        for local in local_piles(sighting):
            pile = _graph_pile(local.trail[0], sighting.census)._replace(function=local.function)
            # Each of many small graphs also pins the freed memory around it.
            if pile.gain >= sighting.rise / (10 if pile.items >= 4 else 3):
                seen.setdefault(pile.part.name, []).append((sighting.backward_passes, pile))
    for series in sorted(seen.values(), key=lambda series: -series[-1][1].gain):
        (first_passes, first), (passes, last) = series[0], series[-1]
        grows = passes >= first_passes + 2 and last.part.graph_nodes >= 2 * first.part.graph_nodes
        if grows or not takes_gradients(case, program):
            return last
    return None


def _may_have_been_there(holder: Part, earlier_root: Part) -> bool:
    """Whether the earlier count ran out of time, so that a higher one now shows no growth."""
    for was in earlier_root.descendants():
        if was.name == holder.name:
            return was.partial and was.length in (None, holder.length)
    around = (p for p in earlier_root.descendants() if holder.name.startswith(p.name))
    return any(part.partial and not part.parts for part in around)
