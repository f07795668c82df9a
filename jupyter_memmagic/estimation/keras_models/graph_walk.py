"""Goes through a TensorFlow graph as its executor would, with sizes in place of tensors."""

import math
import re
from typing import Any

import tensorflow as tf
from tensorflow.python.ops.control_flow_util_v2 import get_func_graph

from jupyter_memmagic.estimation.keras_models.graph_order import Plan, plan_of
from jupyter_memmagic.estimation.timeline import Kind, Timeline

# Operations made by a layer carry this and the layer's number in their names.
SCOPE = "memfit_layer_"
_SCOPE_NUMBER = re.compile(SCOPE + r"(\d+)")


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


ALIASES = _names("Identity Reshape Squeeze ExpandDims StopGradient EnsureShape Bitcast Snapshot")
# These return their input if they have nothing to do.
_ALIASES_IF_SAME_SIZE = _names("Cast Sum Mean BroadcastTo Tile StridedSlice Slice Pack Pad")
# These write over an input of the same size that nothing else needs.
_IN_PLACE = _names(
    """Add AddV2 AddN Sub Mul RealDiv DivNoNan Neg Abs Sign Square Sqrt Rsqrt Exp Log Log1p Pow Erf
    Reciprocal Maximum Minimum SquaredDifference BiasAdd Relu Relu6 LeakyRelu Elu Selu Tanh Sigmoid
    Softplus Softmax LogSoftmax Select SelectV2 ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad
    TanhGrad SigmoidGrad SqrtGrad RsqrtGrad FusedBatchNormV3 MaxPoolGrad"""
)
_ELEMENTWISE = _IN_PLACE - _names("Softmax LogSoftmax MaxPoolGrad") | _names(
    "BroadcastTo Tile Cast"
)
_REDUCTIONS = _names("Sum Mean BiasAddGrad")
_CONVOLUTIONS = _names(
    """Conv2D Conv2DBackpropInput Conv2DBackpropFilter Conv3D Conv3DBackpropInputV2
    Conv3DBackpropFilterV2"""
)
# Unless XLA fuses them, the updates of neighbouring layers are under way together.
_UPDATES_AT_ONCE, _TEMPORARIES_AN_UPDATE = 3, 3
_CALLS = {
    "PartitionedCall": "f",
    "StatefulPartitionedCall": "f",
    "If": "then_branch",
    "StatelessIf": "then_branch",
}


def bytes_of(tensor: Any) -> int:
    return int(math.prod(tensor.shape) * tf.as_dtype(tensor.dtype).size)


def _convolution_scratch(operation: Any) -> list[int]:
    """Return the operands' sizes, since a GPU kernel may make a transposed copy of each."""
    return [_known_size(tensor) or 0 for tensor in (*operation.inputs, *operation.outputs)]


class Buffer:
    """A block on the timeline, freed when Python drops it. So aliases need no book-keeping."""

    def __init__(self, timeline: Timeline, size: int, layer: str) -> None:
        self._timeline, self.size = timeline, size
        self.block = timeline.allocate(size, Kind.ACTIVATION, layer)

    def __del__(self) -> None:
        self._timeline.free(self.block)


class Recomputed:
    """An elementwise result that XLA makes again wherever it is needed, from its sources."""

    def __init__(self, size: int, sources: list[Buffer]) -> None:
        self.size, self.sources = size, sources


# A tuple is the values of a tensor list, and None takes no new memory.
Value = Buffer | Recomputed | tuple[Any, ...] | None


class GraphWalk:
    def __init__(self, timeline: Timeline, layer_names: list[str], xla: bool = False) -> None:
        self._timeline, self._layer_names, self._xla = timeline, layer_names, xla
        self._plans: dict[Any, Plan] = {}
        self._bodies: dict[Any, Any] = {}
        self._trips: dict[Any, int] = {}

    def step(self, graph: Any, input_count: int, training: bool) -> None:
        """Add one step to the timeline. In training, the graph's outputs are the gradients."""
        timeline = self._timeline
        batch = [Buffer(timeline, bytes_of(t), "(the batch)") for t in graph.inputs[:input_count]]
        results = self._walk(graph, list(batch), "")
        gradients = [buffer for r in results for buffer in _buffers(r)] if training else []
        for gradient in gradients:
            timeline.kinds[gradient.block] = Kind.GRADIENT
        if Kind.STATE in timeline.kinds:
            largest = sorted(gradient.size for gradient in gradients)[-_UPDATES_AT_ONCE:]
            timeline.borrow(*largest[-1:], kind=Kind.UPDATE)
            timeline.borrow(*largest * _TEMPORARIES_AN_UPDATE, kind=Kind.WORKSPACE)

    def _walk(self, graph: Any, arguments: list[Value], layer: str) -> list[Value]:
        """Run the graph on sizes. It empties `arguments`, so that each can be freed inside."""
        if graph not in self._plans:
            self._plans[graph] = plan_of(graph)
        operations, counts = self._plans[graph]
        uses = counts.copy()
        values = {t.name: a for t, a in zip(graph.inputs, arguments, strict=False) if uses[t.name]}
        arguments.clear()
        for operation, needed in operations:
            inputs = [values.get(name) for name in needed]
            for name in needed:
                uses[name] -= 1
                if not uses[name]:
                    values.pop(name, None)
            outputs = self._run(operation, inputs, layer)
            values.update(
                (t.name, v)
                for t, v in zip(operation.outputs, outputs, strict=False)
                if uses[t.name]
            )
            del inputs, outputs
        return [values.get(tensor.name) for tensor in graph.outputs]

    def _run(self, operation: Any, inputs: list[Value], layer: str) -> list[Value]:
        kind = operation.type
        if kind in ALIASES or kind == "IdentityN":
            return inputs
        if kind in ("Const", "ReadVariableOp"):
            return []
        if numbers := _SCOPE_NUMBER.findall(operation.name):
            layer = self._layer_names[int(numbers[-1])]
        if kind in _CALLS:
            del inputs[: kind.endswith("If")]
            return self._walk(self._body(operation, _CALLS[kind]), inputs, layer)
        if kind in ("While", "StatelessWhile"):
            body = self._body(operation, "body")
            for _ in range(self._trip_count(operation)):
                inputs = self._walk(body, inputs, layer)
            return inputs
        if operation.outputs[0].dtype == tf.variant or kind.startswith("Optional"):
            return self._on_list(kind, inputs, layer)
        if kind == "TensorListGetItem":
            return list(inputs[0][-1:]) if isinstance(inputs[0], tuple) else []
        return self._compute(operation, inputs, layer)

    def _on_list(self, kind: str, inputs: list[Value], layer: str) -> list[Value]:
        items = tuple(item for value in inputs if isinstance(value, tuple) for item in value)
        if kind == "TensorListPopBack":
            return [items[:-1], *items[-1:]]
        if kind in ("TensorListPushBack", "TensorListSetItem"):
            return [(*items, inputs[-1])]
        if kind == "TensorListFromTensor":
            return [(Buffer(self._timeline, _largest(inputs), layer),)]
        if kind == "OptionalFromValue":
            return [tuple(inputs)]
        return list(items) if kind == "OptionalGetValue" else [items]

    def _compute(self, operation: Any, inputs: list[Value], layer: str) -> list[Value]:
        kind, timeline = operation.type, self._timeline
        sizes = [self._size(operation, tensor, inputs) for tensor in operation.outputs]
        if kind in _ALIASES_IF_SAME_SIZE and _known_size(operation.inputs[0]) == sizes[0]:
            return inputs[:1]
        if self._xla and kind in _ELEMENTWISE and len(sizes) == 1:
            sources = {id(b): b for value in inputs for b in _buffers(value)}.values()
            if sum(source.size for source in sources) < 1.5 * sizes[0]:
                return [Recomputed(sizes[0], list(sources))]
        elif self._xla and kind not in _REDUCTIONS:
            inputs += [Buffer(timeline, v.size, layer) for v in inputs if isinstance(v, Recomputed)]
        if kind in _IN_PLACE:
            # Freeing an input first comes to the same as writing over it.
            inputs[:] = [v for v in inputs if not isinstance(v, Buffer) or v.size != sizes[0]]
        outputs: list[Value] = [Buffer(timeline, size, layer) for size in sizes]
        if kind in _CONVOLUTIONS:
            timeline.traits.add("convolution")
            timeline.borrow(*_convolution_scratch(operation), kind=Kind.WORKSPACE)
        elif kind == "Einsum":
            timeline.borrow(*_einsum_copies(operation), kind=Kind.ACTIVATION)
        return outputs

    def _size(self, operation: Any, tensor: Any, inputs: list[Value]) -> int:
        known = _known_size(tensor)
        if known is not None:
            return known
        if operation.type.startswith("CudnnRNN") and tensor.value_index == 3:
            return 6 * _largest(inputs)  # The reserve: gates and states at every step.
        if operation.type == "TensorListStack" and isinstance(inputs[0], tuple):
            return sum(_largest([item]) for item in inputs[0])
        if tensor.dtype.is_floating and not operation.graph.outer_graph.building_function:
            self._timeline.note(
                "Results whose shape depends on the data were assumed to be as large as their "
                "input."
            )
        return _largest(inputs)

    def _body(self, operation: Any, attribute: str) -> Any:
        # The graph as it was built knows the shapes of variables; one read back does not.
        built = {"body": "_body_graph", "then_branch": "_true_graph"}.get(attribute, "")
        if graph := getattr(operation, built, None):
            return graph
        if operation not in self._bodies:
            shapes = [tensor.shape for tensor in operation.inputs][operation.type.endswith("If") :]
            name = operation.get_attr(attribute).name
            self._bodies[operation] = get_func_graph(operation, shapes, name)
        return self._bodies[operation]

    def _trip_count(self, loop: Any) -> int:
        """Return how often a loop runs.

        A loop's second input is its limit. A gradient loop's third is the forward count.
        """
        source = loop.inputs[2].op if len(loop.inputs) > 2 else None
        while source is not None and source.type == "Identity":
            source = source.inputs[0].op
        if source in self._trips:
            return self._trips[source]
        limit = tf.get_static_value(loop.inputs[1])
        if limit is None or limit < 0:
            feeds = [t.op.inputs[0] for t in loop.inputs if t.op.type == "TensorListFromTensor"]
            limit = feeds[0].shape[0] if feeds else None
        if limit is None:
            self._timeline.note("A loop of unknown length was counted once, so it may need more.")
        self._trips[loop] = int(limit or 1)
        return self._trips[loop]


def _einsum_copies(operation: Any) -> list[int]:
    """Return the sizes of the operands that einsum transposes for its matrix product."""
    left, _, result = operation.get_attr("equation").decode().replace("...", ".").partition("->")
    first, _, second = left.partition(",")

    def role(axis: str) -> int:
        if axis in first and axis in second:
            return 0 if axis in result else 3
        return 1 if axis in first else 2

    def is_laid_out(axes: str) -> bool:
        roles = list(map(role, axes))
        return roles in (sorted(roles), sorted(roles, key=lambda r: -r if r else -4))

    operands = zip((*operation.inputs, *operation.outputs), (first, second, result), strict=False)
    return [_known_size(tensor) or 0 for tensor, axes in operands if not is_laid_out(axes)]


def _known_size(tensor: Any) -> int | None:
    if not tensor.dtype.is_numeric and not tensor.dtype.is_bool:
        return 0
    return bytes_of(tensor) if tensor.shape.is_fully_defined() else None


def _buffers(value: Value) -> list[Buffer]:
    if isinstance(value, Recomputed):
        return value.sources
    return [value] if isinstance(value, Buffer) else []


def _largest(values: list[Value]) -> int:
    return max((v.size for v in values if isinstance(v, Buffer | Recomputed)), default=0)
