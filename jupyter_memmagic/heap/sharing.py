"""Which other roots reach the memory of some objects, by what way, and how much of it.

A census gives each object to the first root that reaches it. This keeps every reference.
"""

import bisect
import gc
from collections import defaultdict, deque
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from itertools import islice
from time import perf_counter
from typing import Any

from jupyter_memmagic.heap import inspection
from jupyter_memmagic.heap.buffers import Buffer
from jupyter_memmagic.heap.contents import LEAVES, WEIGHTLESS, Contents, Scope, Sizer
from jupyter_memmagic.heap.sizers.pytorch import graph_node
from jupyter_memmagic.heap.walk import Root, sizer_of
from jupyter_memmagic.records.holder import MAPPED_FILE
from jupyter_memmagic.records.units import KIB
from jupyter_memmagic.safety import signals

_SAMPLE, _NESTED_SAMPLE, _NAMED_DEPTH = 10_000, 24, 6
# Everything shares some small object, such as a dtype. Only larger ones make a root a sharer.
_SHARED_FROM_BYTES = 16 * KIB
_MOST_SCANNED = 5_000_000


def look_at(obj: Any, sample_size: int = _NESTED_SAMPLE, named: bool = True) -> Contents:
    """Return what the object's sizer says. A failure is silent, since the census reports it."""
    sizer, base = sizer_of(type(obj))
    return _look(sizer, obj, Scope(base, sample_size, named))


def _look(sizer: Sizer, obj: Any, scope: Scope) -> Contents:
    try:
        return sizer(obj, scope)
    except Exception:
        return Contents(opaque=True)


def is_a(obj: Any, *names: str) -> bool:
    """Return whether it is an instance of one of these, each given as `package.Class`."""
    return any(inspection.short_path(base) in names for base in inspection.ancestry(type(obj)))


def is_optimizer(obj: Any) -> bool:
    return is_a(obj, "torch.Optimizer", "keras.BaseOptimizer", "tf_keras._BaseOptimizer")


class Sharing:
    """The graph of references from other roots to the memory of some targets.

    It keeps only ids and sizes. A piece is an object in the targets, or one of their buffers.
    """

    def __init__(self, targets: Sequence[Any], others: Sequence[Root], budget_s: float) -> None:
        self.is_complete, self.is_opaque = True, False
        self._pieces: dict[Hashable, float] = {}
        self._edges: dict[Hashable, list[tuple[str, Hashable]]] = {}
        self._ranges: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._optimizers: set[int] = set()
        self._tuples: set[int] = set()
        self._graph_nodes: set[int] = set()
        # The pieces that stand for others like them.
        self._sampled: set[int] = set()
        self._kinds: dict[int, tuple[Sizer, Any, bool]] = {}
        self._roots = {root.name: id(root.value) for root in others}
        started, collecting = perf_counter(), gc.isenabled()
        # Holding each object keeps its id from being reused.
        seen: dict[int, Any] = {}
        gc.disable()
        try:
            self._explore(targets, seen, started + budget_s / 2, is_target=True)
            self._merge_ranges()
            self._explore([root.value for root in others], seen, started + budget_s, False)
        finally:
            seen.clear()
            self._kinds.clear()
            if collecting:
                gc.enable()
        self.has_graph = not self._graph_nodes.isdisjoint(self._pieces)
        if self.has_graph:
            self._drop_borrowed(targets)
        self.is_sampled = bool(self._sampled)
        large = [piece for piece, size in self._pieces.items() if size >= _SHARED_FROM_BYTES]
        self._next = self._lead_to([*map(id, targets), *large, *self._sampled])
        self.bytes = int(sum(self._pieces.values()))

    def sharers(self) -> list[str]:
        """Return the roots that reach a target or a large piece of one, in their order."""
        return [name for name, node in self._roots.items() if node in self._next]

    def held_by(self, names: Iterable[str]) -> int:
        """Return the bytes of the targets that these roots would keep alive."""
        return int(sum(self._pieces.get(node, 0) for node in self._reached(names, self._next)))

    def has_no_data_beside(self, name: str) -> bool:
        """Return whether that root reaches every buffer of the targets, however small."""
        buffers = {piece for piece in self._pieces if type(piece) is tuple}
        reached = self._reached([name], self._lead_to([*buffers]))
        return self.is_complete and bool(buffers) and buffers <= reached

    def _reached(self, names: Iterable[str], leading: Container[Hashable]) -> set[Hashable]:
        reached: set[Hashable] = {n for name in names if (n := self._roots[name]) in leading}
        queue = deque(reached)
        while queue:
            for _, child in self._edges.get(queue.popleft(), ()):
                if child not in reached and (child in leading or child in self._pieces):
                    reached.add(child)
                    queue.append(child)
        return reached

    def way(self, name: str) -> str:
        """Return the expression through which a root reaches the targets, as far as it has one."""
        node: Hashable = self._roots[name]
        while node not in self._pieces and (onward := self._next.get(node)) and onward[0]:
            name, node = name + onward[0], onward[1]
        return name

    def can_be_cut(self, name: str) -> bool:
        """Return whether assigning to a root's `way` would let go of all that it holds."""
        node: Hashable = self._roots[name]
        last = None
        while node not in self._pieces and (onward := self._next.get(node)) and onward[0]:
            if len({child for _, child in self._edges[node] if child in self._next}) > 1:
                return False
            if sum(child == onward[1] and step != "" for step, child in self._edges[node]) > 1:
                return False
            last, node = node, onward[1]
        return last is not None and last not in self._tuples

    def includes(self, obj: Any) -> bool:
        """Return whether the object is a target, or inside one."""
        return id(obj) in self._pieces

    def has_optimizer(self) -> bool:
        """Return whether an optimizer is in the targets, or reaches them."""
        return any(node in self._pieces or node in self._next for node in self._optimizers)

    def _explore(
        self, starts: Sequence[Any], seen: dict[int, Any], deadline: float, is_target: bool
    ) -> None:
        """Add the references of all that these objects reach.

        It goes breadth first, so that what is near any root is seen even if time runs out.
        """
        queue: deque[tuple[Any, float, int | None]] = deque()
        # Met twice in a sample, an object stands for no others like it.
        repeated: set[int] = set()
        for obj in starts:
            if id(obj) not in seen:
                seen[id(obj)] = obj
                queue.append((obj, 1.0, 0))
        while queue:
            obj, weight, depth = queue.popleft()
            if depth != 0 and (perf_counter() > deadline or signals.stopping()):
                self.is_complete = False
                return
            weight = 1.0 if id(obj) in repeated else weight
            contents = self._contents(obj, weight, depth)
            edges = self._edges[id(obj)] = []
            for step, child, scale, is_node in _children(contents):
                kind = id(type(child))
                if kind in WEIGHTLESS or (
                    kind in LEAVES and not is_target and id(child) not in self._pieces
                ):
                    continue
                edges.append((step, id(child)))
                if is_node:
                    self._graph_nodes.add(id(child))
                if id(child) not in seen:
                    seen[id(child)] = child
                    below = None if is_node else (depth or 0) + (1 if step else _NAMED_DEPTH)
                    if kind not in LEAVES:
                        queue.append((child, weight * scale, below))
                        continue
                    self._add_piece(id(child), child.__sizeof__(), weight * scale)
                elif is_target and weight * scale > 1:
                    repeated.add(id(child))
                    if kind in LEAVES:
                        self._add_piece(id(child), child.__sizeof__(), 1)
            if contents.scale > 1 and not is_target:
                edges += [("", piece) for piece in self._pieces_among(obj)]
            for buffer in contents.buffers:
                edges += [("", piece) for piece in self._pieces_of(buffer, weight, is_target)]
            if is_target:
                self._add_piece(id(obj), contents.own, weight)
                self.is_opaque |= contents.opaque

    def _drop_borrowed(self, targets: Sequence[Any]) -> None:
        """Take out the pieces that only the targets' autograd graph uses, and others own.

        A model's weights and its input are in the graph of its output, but no part of that output.
        """
        own = self._outside_graphs(map(id, targets))
        for piece in self._outside_graphs(self._roots.values()) - own:
            self._pieces.pop(piece, None)
        self._sampled.intersection_update(self._pieces)

    def _outside_graphs(self, starts: Iterable[int]) -> set[Hashable]:
        """Return all that these objects reach without going through an autograd graph."""
        reached: set[Hashable] = set(starts)
        queue = deque(reached)
        while queue:
            for _, child in self._edges.get(queue.popleft(), ()):
                if child not in reached and child not in self._graph_nodes:
                    reached.add(child)
                    queue.append(child)
        return reached

    def _add_piece(self, piece: int, size: int, weight: float) -> None:
        self._pieces[piece] = size * weight
        if weight > 1:
            self._sampled.add(piece)
        else:
            self._sampled.discard(piece)

    def _pieces_among(self, container: Any) -> set[Hashable]:
        """Return the pieces among a container's items. A sample could miss one, so all are read."""
        base = self._kinds[id(type(container))][1]
        if not any(base is plain for plain in (list, tuple, set, deque, dict)):
            return set()
        try:
            items = dict.values(container) if base is dict else base.__iter__(container)
            return {*filter(self._pieces.__contains__, map(id, islice(items, _MOST_SCANNED)))}
        except RuntimeError:  # Another thread has changed it.
            return set()

    def _contents(self, obj: Any, weight: float, depth: int | None) -> Contents:
        """Return what is in an object. A `depth` of None marks a node of an autograd graph."""
        if depth is None:
            return _look(lambda node, _: graph_node(node), obj, Scope(None, 0, False))
        kind = type(obj)
        if id(kind) not in self._kinds:
            self._kinds[id(kind)] = (*sizer_of(kind), is_optimizer(obj))
        sizer, base, optimizes = self._kinds[id(kind)]
        if optimizes:
            self._optimizers.add(id(obj))
        if base is tuple:
            self._tuples.add(id(obj))
        sample = _SAMPLE if weight == 1 else _NESTED_SAMPLE
        return _look(sizer, obj, Scope(base, sample, depth < _NAMED_DEPTH))

    def _pieces_of(self, buffer: Buffer, weight: float, is_target: bool) -> list[Hashable]:
        """Return the pieces that a buffer overlaps. A target's buffer is added as a piece."""
        device, start, end = buffer.device, buffer.address, buffer.address + buffer.size
        if device == MAPPED_FILE:
            return []
        if is_target:
            size = self._pieces.get((device, start))
            self._pieces[device, start] = buffer.size * (weight if size is None else 1)
            self._ranges[device] += [(start, end)] * (start > 0)
        if is_target or start <= 0:
            return [(device, start)]
        ranges = self._ranges[device]
        first = bisect.bisect_right(ranges, start, key=lambda covered: covered[1])
        last = bisect.bisect_left(ranges, end, key=lambda covered: covered[0])
        return [(device, begin) for begin, _ in ranges[first:last]]

    def _merge_ranges(self) -> None:
        """Join overlapping buffers, since two libraries may see one block from two addresses."""
        for device, ranges in self._ranges.items():
            merged: list[tuple[int, int]] = []
            for start, end in sorted(set(ranges)):
                if not merged or start >= merged[-1][1]:
                    merged.append((start, end))
                    continue
                begin, stop = merged[-1][0], max(end, merged[-1][1])
                merged[-1], self._pieces[device, start] = (begin, stop), 0
                self._edges[device, start] = [("", (device, begin))]
                self._pieces[device, begin] = stop - begin
            ranges[:] = merged

    def _lead_to(self, ends: list[Hashable]) -> dict[Hashable, tuple[str, Hashable] | None]:
        """Return each node that leads to one of the ends, with the first step of a shortest way."""
        parents: dict[Hashable, list[tuple[str, Hashable]]] = defaultdict(list)
        for node, edges in self._edges.items():
            for step, child in edges:
                parents[child].append((step, node))
        onward: dict[Hashable, tuple[str, Hashable] | None] = dict.fromkeys(ends)
        queue = deque(onward)
        while queue:
            for step, parent in parents.get(node := queue.popleft(), ()):
                if parent not in onward:
                    onward[parent] = (step, node)
                    queue.append(parent)
        return onward


def _children(contents: Contents) -> Iterator[tuple[str, Any, float, bool]]:
    """Yield each child with its step, how many it stands for, and whether it is a graph's node."""
    yield from ((step, child, 1.0, False) for step, child in contents.named)
    yield from (("", child, 1.0, False) for child in (*contents.children, *contents.borrowed))
    yield from (("", child, contents.scale, False) for child in contents.items)
    yield from (("", node, 1.0, True) for node in contents.graph)
