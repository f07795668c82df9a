"""Traces a Keras model's own step into a TensorFlow graph, which is read and never run."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from jupyter_memmagic.estimation import examples
from jupyter_memmagic.estimation.borrowing import replaced
from jupyter_memmagic.estimation.keras_models import common, keras_3
from jupyter_memmagic.estimation.keras_models.eager_watch import EagerWatch
from jupyter_memmagic.estimation.keras_models.graph_walk import SCOPE, GraphWalk, bytes_of
from jupyter_memmagic.estimation.request import EstimateError, NeedsValues, Request, gist
from jupyter_memmagic.estimation.timeline import Kind, Timeline

_SIGNS_OF_NEEDING_VALUES = ("symbolic `tf.Tensor`", "SymbolicTensor", "symbolic tf.Tensor")


def trace(request: Request, batch: int, real: bool = False) -> Timeline:
    step = _Step(request)
    try:
        with step.set_up():
            if real:
                step.run_eagerly(batch)
            else:
                step.walk_graph(batch)
    except (EstimateError, NeedsValues):
        raise
    except Exception as error:
        if not real and any(sign in str(error) for sign in _SIGNS_OF_NEEDING_VALUES):
            raise NeedsValues("it reads a tensor's values") from None
        raise examples.refusal(request, batch, step.culprit, gist(error)) from None
    return step.timeline


class _Step:
    def __init__(self, request: Request) -> None:
        self._request, self._model = request, request.model
        self.timeline = Timeline()
        self.culprit = "model"
        self._layer_names: list[str] = []
        self._gradients: list[Any] = []

    @contextlib.contextmanager
    def set_up(self) -> Iterator[None]:
        """The step stops short of updating anything, which would build the user's optimizer."""
        model = self._model
        with contextlib.ExitStack() as stack:
            layers = stack.enter_context(keras_3.lent(self._request, self.timeline, self._scope))
            owners = {id(v): common.layer_name(layer) for layer in layers for v in layer.weights}
            for weight in model.weights:
                self.timeline.allocate(bytes_of(weight), Kind.WEIGHT, owners[id(weight)])
            if self._request.training:
                for name, wanted in keras_3.optimizers(self._request).items():
                    stack.enter_context(replaced(model, name, self._stand_in(wanted)))
                compute_loss = model._compute_loss

                def blamed_loss(*args: Any, **kwargs: Any) -> Any:
                    self.culprit = "loss"
                    return compute_loss(*args, **kwargs)

                stack.enter_context(replaced(model, "_compute_loss", blamed_loss))
            yield

    def walk_graph(self, batch: int) -> None:
        request = self._request
        data = (request.example, request.target if request.training else None)
        specs = [
            tf.TensorSpec(examples.shape_at(a, batch, request.halved), keras_3.dtype_of(a))
            for a in examples.arrays(data)
        ]
        if any(spec.dtype == tf.string for spec in specs):
            raise NeedsValues("the shapes that come of text depend on it")

        def step(*tensors: Any) -> Any:
            remaining = iter(tensors)
            return self._run(*examples.map_arrays(lambda _: next(remaining), data))

        graph = tf.function(step, autograph=False).get_concrete_function(*specs).graph
        GraphWalk(self.timeline, self._layer_names).step(graph, len(specs), request.training)
        if request.training:
            self.timeline.note(
                "The step was followed operation by operation. XLA and cuDNN's recurrent "
                "kernels, which Keras prefers on a GPU, fuse some of them."
            )

    def run_eagerly(self, batch: int) -> None:
        request, watch = self._request, EagerWatch(self.timeline)
        with keras.StatelessScope(), tf.device("CPU"):
            data = keras_3.real_batch((request.example, request.target), batch)
            with watch.watching():
                watch.label(examples.arrays(data), Kind.ACTIVATION)
                self._run(*data)
                watch.label(self._gradients, Kind.GRADIENT)

    def _run(self, example: Any, target: Any) -> Any:
        request, model = self._request, self._model
        if not request.training:
            return keras_3.forward(model, example, training=False)
        if target is None and request.loss is not None:
            # Nothing needs this output's values, so the walk leaves these operations out.
            output = keras_3.forward(model, example, training=False)
            target = common.made_up_target(request, output, self.timeline, keras.ops.zeros)
            del output
        model.train_step(example if target is None else (example, target))
        return self._gradients

    def _scope(self, name: str) -> Any:
        self._layer_names.append(name)
        return tf.name_scope(f"{SCOPE}{len(self._layer_names) - 1}")

    def _stand_in(self, wanted: Any) -> Any:
        optimizer = keras_3.spare_optimizer(wanted)

        def add_variable(shape: Any, *_: Any, dtype: Any = None, **__: Any) -> Any:
            size = math.prod(shape) * tf.as_dtype(dtype or "float32").size
            self.timeline.allocate(size, Kind.STATE)
            return optimizer._iterations

        def apply(gradients: Any, variables: Any = None) -> None:
            if not optimizer.built:
                optimizer.build(list(variables or self._model.trainable_weights))
            # An embedding's gradient comes as slices, which the optimizer makes dense.
            self._gradients += [tf.convert_to_tensor(g) for g in gradients if g is not None]

        vars(optimizer).update(add_variable=add_variable, apply=apply)
        return optimizer
