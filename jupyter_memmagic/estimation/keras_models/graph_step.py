"""A step of a Keras 2 or Keras 3 model, traced into a TensorFlow graph that is never run."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from jupyter_memmagic.estimation import examples
from jupyter_memmagic.estimation.keras_models import common
from jupyter_memmagic.estimation.keras_models.graph_walk import SCOPE, GraphWalk, bytes_of
from jupyter_memmagic.estimation.request import Request
from jupyter_memmagic.estimation.timeline import Kind, Timeline


class GraphStep:
    def __init__(self, request: Request) -> None:
        self._request, self._model = request, request.model
        self.timeline = Timeline()
        # Whose code is running, to be named if it fails.
        self.culprit = "model"
        self._layer_names: list[str] = []

    def _scope(self, name: str) -> Any:
        """Return a name scope that marks operations as this layer's."""
        self._layer_names.append(name)
        return tf.name_scope(f"{SCOPE}{len(self._layer_names) - 1}")

    def _allocate_weights(self, layers: list[Any]) -> None:
        owners = {id(v): common.layer_name(layer) for layer in layers for v in layer.weights}
        for weight in self._model.weights:
            self.timeline.allocate(bytes_of(weight), Kind.WEIGHT, owners[id(weight)])

    def _specs(self, batch: int, floatx: str) -> list[Any]:
        halved = self._request.halved
        return [
            tf.TensorSpec(examples.shape_at(array, batch, halved), common.dtype_of(array, floatx))
            for array in examples.arrays(self._data())
        ]

    def _walk(self, run: Callable[[Any, Any], Any], specs: list[Any]) -> None:
        """Trace `run(example, target)` into a graph, and add its tensors to the timeline.

        `run` returns the gradients, or for inference the output.
        """

        def step(*tensors: Any) -> Any:
            remaining = iter(tensors)
            return run(*examples.map_arrays(lambda _: next(remaining), self._data()))

        graph = tf.function(step, autograph=False).get_concrete_function(*specs).graph
        walk = GraphWalk(self.timeline, self._layer_names, self._request.xla)
        walk.step(graph, len(specs), self._request.training)

    def _data(self) -> tuple[Any, Any]:
        request = self._request
        return request.example, request.target if request.training else None


def dense(gradients: list[Any]) -> list[Any]:
    """Return the gradients as dense tensors, as the optimizer makes an embedding's."""
    return [tf.convert_to_tensor(gradient) for gradient in gradients if gradient is not None]
