"""Walks out from named roots within a time budget, and counts each object once."""

import gc
import sys
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from jupyter_memmagic.heap import clock, inspection
from jupyter_memmagic.heap.buffers import Buffer, Buffers
from jupyter_memmagic.heap.contents import (
    LEAVES,
    WEIGHTLESS,
    Contents,
    ModelTensor,
    Scope,
    Sizer,
    spread,
)
from jupyter_memmagic.heap.models import split_holder, split_models
from jupyter_memmagic.heap.sizers import SIZERS
from jupyter_memmagic.heap.sizers.pytorch import graph_node
from jupyter_memmagic.heap.values.outline import Outlines
from jupyter_memmagic.probes.process import most_held
from jupyter_memmagic.records.census import Census, KerasModel, Part, TracedFunction
from jupyter_memmagic.records.holder import CPU, MAPPED_FILE
from jupyter_memmagic.records.units import KIB
from jupyter_memmagic.safety import faults, signals

_NAMED_DEPTH = 6
_FREE_VISITS, _VISIT_S = 12, 5e-6
_SAMPLES_A_SECOND = 8000
_MIN_SAMPLE, _MAX_SAMPLE, _NESTED_SAMPLE = 100, 10_000, 24
_THINNED_TO = 200
_WORTH_NAMING_BYTES = 32 * KIB
# The walk's own references to a child while it asks for the count: a list, a name, an argument.
_OWN_REFERENCES = 3
_ALIGNMENT = 16
# The depth of a node in an autograd graph.
_NODE = -1
_CONTAINERS = (list, dict, set, deque)
_IPYTHON_ROLES = ("output", "traceback")


class Root(NamedTuple):
    """Where a walk starts: a variable, or a holder with another `role`, such as `output`."""

    name: str
    value: Any
    role: str = "variable"


class _Visit(NamedTuple):
    """An object to look at. It counts for `part`, and stands for `weight` objects like it.

    `depth` counts named steps from the root; it is None below the last named part.
    """

    obj: Any
    part: Part
    weight: float
    depth: int | None
    in_graph: bool = False
    is_borrowed: bool = False
    # One of a long container's items, so others like it can stand for it.
    is_item: bool = False


class _Work(NamedTuple):
    """What is still to visit under one root, and the models' tensors found there."""

    root: Part
    objects: deque[_Visit]
    nodes: deque[_Visit]
    borrowed: list[_Visit]
    model: list[ModelTensor]


class Walk:
    """Takes one census. With `models_of_first`, it splits only the first root's models by use."""

    def __init__(self, budget_s: float, models_of_first: bool = False) -> None:
        self.buffers = Buffers()
        self._budget_s, self._models_of_first = budget_s, models_of_first
        self._sample_size = int(min(_MAX_SAMPLE, max(_MIN_SAMPLE, budget_s * _SAMPLES_A_SECOND)))
        self._census = Census()
        self._most_bytes = most_held()
        # Holding each object keeps its id from being reused while we walk.
        self._seen: dict[int, Any] = {}
        self._sizers: dict[int, tuple[Sizer, type]] = {}
        self._failed: set[str] = set()
        self._buffers_by_id: dict[int, Sequence[Buffer]] = {}
        # What each buffer on a GPU is for, by its device and address.
        self._uses: dict[tuple[str, int], str] = {}
        self._outlines = Outlines()
        self._values: dict[int, Any] = {}
        self._free_visits = _FREE_VISITS

    def run(self, roots: Sequence[Root]) -> Census:
        with signals.held():
            # A collection in a heap of millions of objects would take far longer than the walk.
            collecting = gc.isenabled()
            gc.disable()
            try:
                self._run(roots)
            finally:
                self._seen.clear()
                self._sizers.clear()
                self._values.clear()
                self._outlines = Outlines()
                if collecting:
                    gc.enable()
        return self._census

    def _run(self, roots: Sequence[Root]) -> None:
        deadline = clock.now() + self._budget_s
        self._free_visits = int(min(_FREE_VISITS, self._budget_s / _VISIT_S / (len(roots) or 1)))
        works = []
        for name, value, role in roots:
            part = self._census.roots[name] = Part(name, inspection.type_name(type(value)), role)
            self._values[id(part)] = value
            works.append(work := _Work(part, deque(), deque(), [], []))
            if self._is_new(value):
                # A root is always looked at, so a plain array counts however late it is.
                self._visit(_Visit(value, part, 1.0, 0), work)
            self._drain(work, work.objects, _share(deadline, 4))
        self._drain_all([(work, work.objects) for work in works], deadline)
        for work in works:
            work.objects.extend(v for v in work.borrowed if self._is_new(v.obj))
        self._drain_all([(work, work.objects) for work in works if work.borrowed], deadline)
        self._drain_all([(work, work.nodes) for work in works], deadline)
        for work in works:
            for visit in (*work.objects, *work.nodes):
                visit.part.partial = True
        self._total()
        self._split_models(works, deadline + self._budget_s / 4)
        if self._uses:
            self._total_gpu_uses([tensor for work in works for tensor in work.model])

    def _drain_all(self, queues: list[tuple[_Work, deque[_Visit]]], deadline: float) -> None:
        """Visit all queues, each in its share of the time. One that is too long is sampled."""
        unfinished = [(work, queue) for work, queue in queues if queue]
        for position, (work, queue) in enumerate(unfinished):
            until = _share(deadline, len(unfinished) - position + 0.2)
            while len(queue) > _THINNED_TO and clock.now() < until and not signals.stopping():
                waiting, started = len(queue), clock.now()
                self._drain(work, queue, _share(until, 8))
                # At this pace the queue will not be empty in time.
                if len(queue) * (clock.now() - started) > (waiting - len(queue)) * (
                    until - started
                ):
                    _thin(queue)
            self._drain(work, queue, until)

    def _drain(self, work: _Work, queue: deque[_Visit], deadline: float) -> None:
        # The first few are free, so that no root is left with nothing for coming last.
        for _ in range(self._free_visits):
            if queue:
                self._visit(queue.popleft(), work)
        while queue and clock.now() < deadline and not signals.stopping():
            self._visit(queue.popleft(), work)

    def _visit(self, visit: _Visit, work: _Work) -> None:
        obj, part, weight, depth, in_graph, is_borrowed, _ = visit
        try:
            contents = self._look(visit)
        except Exception as error:
            part.partial, kind = True, type(obj)
            # Another thread may change one of Python's containers while we look at it.
            if not (
                issubclass(kind, _CONTAINERS) and isinstance(error, RuntimeError | LookupError)
            ):
                name = inspection.type_name(kind)
                if name not in self._failed:
                    self._failed.add(name)
                    faults.note(faults.describe(f"The size of a {name} is unknown", error))
            return
        size = self._count(part, _aligned(contents.own), weight)
        part.objects += weight
        part.opaque |= contents.opaque
        for buffer in contents.buffers:
            earlier = self.buffers.claim(buffer, part, weight)
            size += 0 if earlier else buffer.size * weight
            if buffer.device not in (CPU, MAPPED_FILE):
                role, use = work.root.role, "graph" if in_graph else "variable"
                self._uses.setdefault(buffer[:2], role if role in _IPYTHON_ROLES else use)
        if contents.buffers:
            self._buffers_by_id[id(obj)] = contents.buffers
        work.model.extend(contents.model)
        part.orphaned_bytes += size * is_borrowed
        if in_graph:
            part.graph_bytes += size
            part.graph_nodes += weight if depth == _NODE else 0
        elif depth is not None:
            part.length, part.most = contents.length, contents.most
            part.transparent = contents.transparent
        if contents.fact:
            self._note(contents.fact(part.name))
        self._follow(contents, visit, work)

    def _look(self, visit: _Visit) -> Contents:
        if visit.depth == _NODE:
            return graph_node(visit.obj)
        kind = type(visit.obj)
        sizer, base = self._sizers.get(id(kind)) or self._sizers.setdefault(
            id(kind), sizer_of(kind)
        )
        # A long container's items share its sample, or a list of long lists would never end.
        whole = self._sample_size // (_NESTED_SAMPLE if visit.is_item else 1)
        sample_size = max(_NESTED_SAMPLE, whole if visit.weight == 1 else 0)
        named = visit.depth is not None and visit.depth < _NAMED_DEPTH
        return sizer(visit.obj, Scope(base, sample_size, named))

    def _follow(self, contents: Contents, visit: _Visit, work: _Work) -> None:
        """Queue an object's children. Each that has a name becomes a part of its own."""
        _, part, weight, depth, in_graph, _, _ = visit
        queue = work.nodes if in_graph else work.objects
        for step, child in contents.named:
            kind = type(child)
            if depth is None or depth >= _NAMED_DEPTH or id(kind) in LEAVES:
                self._enqueue([child], part, weight, in_graph, queue)
            elif id(kind) not in WEIGHTLESS:
                role = "hooks" if step.endswith("_hooks") else ""
                inner = Part(part.name + step, inspection.type_name(kind), role)
                if self._is_new(child):
                    part.parts.append(inner)
                    self._values[id(inner)] = child
                    queue.append(_Visit(child, inner, weight, depth + 1))
        self._enqueue(contents.children, part, weight, in_graph, queue)
        are_items = (contents.length or 0) >= _NESTED_SAMPLE
        self._enqueue(contents.items, part, weight * contents.scale, in_graph, queue, are_items)
        part.sampled |= contents.scale > 1
        work.borrowed.extend(
            _Visit(one, part, weight, None, False, True) for one in contents.borrowed
        )
        for node in contents.graph:
            if self._is_new(node):
                work.nodes.append(_Visit(node, part, weight, _NODE, in_graph=True))

    def _enqueue(
        self,
        children: Sequence[Any],
        part: Part,
        weight: float,
        in_graph: bool,
        queue: deque[_Visit],
        are_items: bool = False,
    ) -> None:
        for child in children:
            kind = id(type(child))
            if kind in WEIGHTLESS:
                continue
            share = weight
            if weight > 1:
                # A sampled object with many referrers stands for fewer others like it.
                share = max(1.0, weight / max(1, sys.getrefcount(child) - _OWN_REFERENCES))
            if not self._is_new(child):
                continue
            if kind in LEAVES:
                self._count(part, _aligned(child.__sizeof__()), share)
                part.objects += share
            else:
                queue.append(_Visit(child, part, share, None, in_graph, is_item=are_items))

    def _count(self, part: Part, size: int, weight: float, device: str = CPU) -> float:
        """Add `weight` objects of this size to the part, and return the bytes added.

        More than the process holds comes from a faulty size, or from a sample that hit a rare
        giant. The first then counts as unknown, and the second only for itself.
        """
        added = size * weight
        if device == CPU and added > self._most_bytes:
            added, part.partial = size * (size <= self._most_bytes), True
        part.sizes[device] = part.sizes.get(device, 0) + added
        return added

    def _is_new(self, obj: Any) -> bool:
        if id(obj) not in self._seen:
            self._seen[id(obj)] = obj
            return True
        return False

    def _note(self, fact: Any) -> None:
        if isinstance(fact, TracedFunction):
            self._census.functions.append(fact)
        elif isinstance(fact, KerasModel):
            self._census.models.append(fact)

    def _total(self) -> None:
        for claim in self.buffers:
            self._count(claim.part, claim.counted, claim.weight, claim.buffer.device)
        self._census.pinned = self.buffers.pinned()
        for root in self._census.roots.values():
            _add_up(root, self._most_bytes)
            for part in root.descendants():
                part.outline = self._outlines.of(self._values[id(part)])

    def _total_gpu_uses(self, tensors: list[ModelTensor]) -> None:
        for tensor in tensors:
            for buffer in self._buffers_by_id.get(id(tensor.value), ()):
                if self._uses.get(buffer[:2]) in ("graph", "variable"):
                    self._uses[buffer[:2]] = tensor.use
        for claim in self.buffers:
            if use := self._uses.get(claim.buffer[:2]):
                sizes = self._census.gpu_uses.setdefault(claim.buffer.device, {})
                sizes[use] = sizes.get(use, 0) + claim.counted * claim.weight

    def _split_models(self, works: list[_Work], deadline: float) -> None:
        def buffers_of(tensor: Any) -> Sequence[Buffer] | None:
            if id(tensor) not in self._buffers_by_id and clock.now() < deadline:
                with faults.isolated("Some of a model's tensors are not counted"):
                    return self._look(_Visit(tensor, works[0].root, 1.0, None)).buffers
            return self._buffers_by_id.get(id(tensor))

        # What ran out of time and had no model so far is taken to have none.
        is_complete = not any(work.objects and work.model for work in works)
        tensors = [tensor for work in works[self._models_of_first :] for tensor in work.model]
        self._census.model_memory = (
            split_holder(works[0].model, tensors, buffers_of, works[0].root.sizes, is_complete)
            if self._models_of_first
            else split_models(tensors, buffers_of, is_complete)
        )


def sizer_of(kind: type) -> tuple[Sizer, type]:
    """Return the sizer for the nearest known ancestor, and that ancestor."""
    for base in inspection.ancestry(kind):
        if sizer := SIZERS.get(inspection.short_path(base)):
            return sizer, base
    return SIZERS["builtins.object"], object


def _thin(queue: deque[_Visit]) -> None:
    """Let a sample of each kind of waiting items stand for them all."""
    others: list[_Visit] = []
    alike: dict[tuple[int, int], list[_Visit]] = defaultdict(list)
    for visit in queue:
        (alike[id(visit.part), id(type(visit.obj))] if visit.is_item else others).append(visit)
    for visits in alike.values():
        kept = [visits[i] for i in spread(len(visits), _THINNED_TO, len(queue))]
        scale = sum(one.weight for one in visits) / sum(one.weight for one in kept)
        visits[0].part.sampled |= len(kept) < len(visits)
        others += [one._replace(weight=one.weight * scale) for one in kept]
    queue.clear()
    queue.extend(others)


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def _share(deadline: float, ways: float) -> float:
    """Return the deadline for one of so many equal shares of the time that is left."""
    now = clock.now()
    return now + (deadline - now) / ways


def _add_up(part: Part, most_bytes: int) -> None:
    """Add each inner part's figures to its parent's, and drop the parts too small to name."""
    for inner in part.parts:
        _add_up(inner, most_bytes)
        for device, size in inner.sizes.items():
            part.sizes[device] = part.sizes.get(device, 0) + size
        part.objects += inner.objects
        part.graph_bytes += inner.graph_bytes
        part.graph_nodes += inner.graph_nodes
        part.orphaned_bytes += inner.orphaned_bytes
        part.sampled |= inner.sampled
        part.partial |= inner.partial
        part.opaque |= inner.opaque
    if part.sizes.get(CPU, 0) > most_bytes:
        part.sizes[CPU], part.sampled = most_bytes, True
    part.parts = [
        p for p in part.parts if sum(p.sizes.values()) >= _WORTH_NAMING_BYTES or p.partial
    ]
