"""Which operations of a TensorFlow graph run on a GPU, in what order and on which inputs."""

from collections import Counter
from typing import Any, NamedTuple

_READ_ONLY_SHAPES = frozenset({"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"})


class Plan(NamedTuple):
    # Each operation with the names of the tensors that it reads.
    operations: list[tuple[Any, list[str]]]
    # How often each tensor is read, or returned.
    uses: Counter[str]


def plan_of(graph: Any) -> Plan:
    inputs = _needed(graph)
    uses = Counter(t.name for tensors in (graph.outputs, *inputs.values()) for t in tensors)
    created = {operation: place for place, operation in enumerate(graph.get_operations())}
    for operation in inputs:
        _regroup_product(operation, inputs, uses, created)
    # On a GPU the executor launches operations in the order that they become ready.
    depths: dict[Any, int] = {}
    for operation in filter(inputs.__contains__, created):
        depths[operation] = 1 + max((depths.get(t.op, 0) for t in inputs[operation]), default=0)
    operations = [
        (operation, [tensor.name for tensor in inputs[operation]])
        for operation in sorted(depths, key=depths.__getitem__)
        if operation.type != "Placeholder"
    ]
    return Plan(operations, uses)


def _needed(graph: Any) -> dict[Any, list[Any]]:
    """The operations that the outputs depend on, with their inputs."""
    needed: dict[Any, list[Any]] = {}
    pending = [tensor.op for tensor in graph.outputs]
    while pending:
        if (operation := pending.pop()) not in needed:
            inputs = list(operation.inputs)
            # A shape that is known is folded into a constant.
            if operation.type in _READ_ONLY_SHAPES:
                inputs = [t for t in inputs if not t.shape.is_fully_defined()]
            needed[operation] = inputs
            pending += [tensor.op for tensor in inputs]
    return needed


def _regroup_product(
    outer: Any, inputs: dict[Any, list[Any]], uses: Counter[str], created: dict[Any, int]
) -> None:
    """Turn `(late * early) * constant` into `late * (early * constant)`, as Grappler does.

    The new product is ready long before it is needed. In attention's gradient it is a second copy
    of every attention matrix, held from the forward pass on.
    """
    if outer.type != "Mul":
        return
    constant, product = sorted(inputs[outer], key=lambda tensor: tensor.op.type != "Const")
    if constant.op.type != "Const" or product.op.type != "Mul" or uses[product.name] != 1:
        return
    early, late = sorted(inputs[product.op], key=lambda tensor: created[tensor.op])
    if early.shape == late.shape == outer.outputs[0].shape:
        inputs[product.op], inputs[outer] = [early, constant], [late, product]
