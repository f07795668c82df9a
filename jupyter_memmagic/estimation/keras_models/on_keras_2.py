"""Traces the standard training step of a Keras 2 model into a graph, which is never run."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from jupyter_memmagic.estimation import examples
from jupyter_memmagic.estimation.borrowing import replaced
from jupyter_memmagic.estimation.keras_models import common
from jupyter_memmagic.estimation.keras_models.graph_walk import SCOPE, GraphWalk, bytes_of
from jupyter_memmagic.estimation.request import EstimateError, Request, gist
from jupyter_memmagic.estimation.timeline import Kind, Timeline

# Large enough that an optimizer's counters, and state kept by row or column, hardly show.
_PROBE_SHAPE = (128, 128)


def prepare(request: Request) -> Request:
    model = request.model
    if not model.built:
        raise EstimateError("The Keras 2 model is not built. Call it on one sample first.")
    request = common.with_own_training(request, compiled=model.optimizer is not None)
    common.require_trainable(request)
    return request


def trace(request: Request, batch: int, real: bool = False) -> Timeline:
    step = _Step(request)
    try:
        with step.set_up():
            step.walk_graph(batch)
    except EstimateError:
        raise
    except Exception as error:
        raise examples.refusal(request, batch, step.culprit, gist(error)) from None
    return step.timeline


class _Step:
    def __init__(self, request: Request) -> None:
        self._request, self._model = request, request.model
        self.timeline = Timeline()
        self.culprit = "model"
        self._layer_names: list[str] = []
        # It was published as `keras` and as `tf_keras`.
        self._base: Any = next(
            k for k in reversed(type(self._model).__mro__) if k.__name__ == "Model"
        )
        self._keras = sys.modules[self._base.__module__.partition(".")[0]]

    @contextlib.contextmanager
    def set_up(self) -> Iterator[None]:
        request, model = self._request, self._model
        layers = list(model._flatten_layers())
        mixed = any(layer.compute_dtype != layer.variable_dtype for layer in layers)
        if request.precision and request.mixed != mixed:
            raise EstimateError(
                "Keras 2 fixes a model's precision when it is built. Call "
                "`keras.mixed_precision.set_global_policy`, and build it again."
            )
        self.timeline.traits |= {"mixed"} if mixed else set()
        owners = {id(v): common.layer_name(layer) for layer in layers for v in layer.weights}
        for weight in model.weights:
            self.timeline.allocate(bytes_of(weight), Kind.WEIGHT, owners[id(weight)])
        with contextlib.ExitStack() as stack:
            stack.callback(model._clear_losses)
            for layer in layers:
                stack.enter_context(replaced(layer, "call", common.announcing(layer, self._scope)))
                if request.halved and isinstance(layer, self._base):
                    stack.enter_context(replaced(layer, "_manual_input_spec", None))
            yield

    def walk_graph(self, batch: int) -> None:
        request = self._request
        data = (request.example, request.target if request.training else None)
        specs = [
            tf.TensorSpec(examples.shape_at(a, batch, request.halved), common.dtype_of(a))
            for a in examples.arrays(data)
        ]
        loss = self._set_up_training() if request.training else None

        def step(*tensors: Any) -> Any:
            remaining = iter(tensors)
            example, target = examples.map_arrays(lambda _: next(remaining), data)
            if loss is None:
                return self._model(example, training=False)
            return self._gradients(example, target, loss)

        graph = tf.function(step, autograph=False).get_concrete_function(*specs).graph
        GraphWalk(self.timeline, self._layer_names).step(graph, len(specs), request.training)

    def _set_up_training(self) -> Any:
        """Allocates the optimizer's state, and returns a loss that tracks nothing of the user's."""
        model, copies = self._model, self._copies_in_optimizer()
        for weight in model.trainable_weights * copies:
            self.timeline.allocate(bytes_of(weight), Kind.STATE)
        if type(model).train_step is not self._base.train_step:
            self.timeline.note("In Keras 2 the standard step is followed, not your train_step.")
        engine = self._base.__module__.rpartition(".")[0]
        weights = getattr(model.compiled_loss, "_user_loss_weights", None)
        container = sys.modules[f"{engine}.compile_utils"].LossesContainer
        return container(self._request.loss, weights, output_names=model.output_names)

    def _copies_in_optimizer(self) -> int:
        """How many tensors of a weight's size a spare optimizer keeps, after one real update."""
        wanted = self._request.optimizer
        try:
            optimizer = wanted() if isinstance(wanted, type) else self._keras.optimizers.get(wanted)
            optimizer = getattr(optimizer, "inner_optimizer", optimizer)
            with replaced(optimizer, "_learning_rate", 0.001), tf.device("CPU"):
                spare = type(optimizer).from_config({**optimizer.get_config(), "learning_rate": 1})
                weight = tf.Variable(tf.zeros(_PROBE_SHAPE))
                spare.apply_gradients([(tf.zeros(_PROBE_SHAPE), weight)])
        except Exception as error:
            raise EstimateError(
                f"The optimizer could not be made: {gist(error)}. Pass a Keras 2 optimizer or "
                "its name."
            ) from None
        return round(sum(map(bytes_of, spare.variables())) / bytes_of(weight))

    def _gradients(self, example: Any, target: Any, loss: Any) -> list[Any]:
        model, self.culprit = self._model, "model"
        with tf.GradientTape() as tape:
            output = model(example, training=True)
            self.culprit = "loss"
            if target is None:
                target = common.made_up_target(self._request, output, self.timeline, tf.zeros)
            value = loss(target, output, regularization_losses=model.losses)
        gradients = tape.gradient(value, model.trainable_variables)
        return [tf.convert_to_tensor(gradient) for gradient in gradients if gradient is not None]

    def _scope(self, name: str) -> Any:
        self._layer_names.append(name)
        return tf.name_scope(f"{SCOPE}{len(self._layer_names) - 1}")
