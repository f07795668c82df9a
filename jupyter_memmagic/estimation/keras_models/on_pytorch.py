"""Keras's steps on the PyTorch backend, with twins in place of the variables' values."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import keras
import torch

from jupyter_memmagic.estimation.borrowing import replaced
from jupyter_memmagic.estimation.keras_models import common, keras_3
from jupyter_memmagic.estimation.pytorch.stage import Stage
from jupyter_memmagic.estimation.request import Request
from jupyter_memmagic.estimation.timeline import Kind, Timeline


def trace(request: Request, batch: int, real: bool = False) -> Timeline:
    stage = Stage("cpu" if real else "meta")
    model = request.model

    @contextlib.contextmanager
    def enter_layer(name: str) -> Iterator[None]:
        stage.recorder.layers.append(name)
        yield
        stage.recorder.layers.pop()

    with contextlib.ExitStack() as stack:
        layers = stack.enter_context(keras_3.lent(request, stage.timeline, enter_layer))
        for variable in model.variables:
            original = variable._value
            twin = stage.twins.tensor(original)
            stack.enter_context(replaced(variable, "_value", twin))
            if not real and not twin.is_floating_point():
                stage.recorder.values.learn(twin, original)
        for layer in reversed(layers):
            own = (*layer._trainable_variables, *layer._non_trainable_variables)
            stage.recorder.adopt([v._value for v in own], Kind.WEIGHT, common.layer_name(layer))
        stage.timeline.note("Keras's steps have not been checked on a GPU.")
        # Told of the meta device, Keras would take short cuts that keep no gradients.
        stack.enter_context(keras.device("cpu"))
        return stage.perform(lambda: _run(request, batch, stage), request, batch)


def _run(request: Request, batch: int, stage: Stage) -> None:
    model = request.model
    floats = getattr(torch, keras.config.floatx())
    upload = partial(stage.batch, size=batch, halved=request.halved, floats=floats)
    if not request.training:
        with torch.no_grad():
            for _ in stage.steps():
                keras_3.forward(model, upload(request.example), training=False)
        return
    with contextlib.ExitStack() as stack, torch.enable_grad():
        _rehearse(request, stage, stack)
        made_up = None
        if request.target is None and request.loss is not None:
            with torch.no_grad():
                output = keras_3.forward(model, upload(request.example), training=False)
            made_up = common.made_up_target(request, output, stage.timeline, keras.ops.zeros)
            del output
        for _ in stage.steps():
            example = target = None
            example = upload(request.example)
            target = made_up if request.target is None else upload(request.target)
            model.train_step(example if target is None else (example, target))


def _rehearse(request: Request, stage: Stage, stack: contextlib.ExitStack) -> None:
    """Until `stack` closes, `train_step` clears the twins' gradients and uses spare optimizers."""
    model = request.model

    def zero_grad(layer: Any, *_: Any, **__: Any) -> None:
        for weight in layer.weights:
            weight.value.grad = None

    stack.enter_context(keras_3.blaming_loss(model, stage))
    for layer in model._flatten_layers():
        stack.enter_context(replaced(layer, "zero_grad", partial(zero_grad, layer)))
    for name, wanted in keras_3.optimizers(request).items():
        stack.enter_context(replaced(model, name, _stand_in(wanted, model, stage)))


def _stand_in(wanted: Any, model: Any, stage: Stage) -> Any:
    optimizer, recorder = keras_3.spare_optimizer(wanted), stage.recorder
    update = optimizer.apply

    def apply(gradients: Any, variables: Any = None) -> None:
        recorder.adopt([g for g in gradients if g is not None], Kind.GRADIENT)
        stage.culprit, recorder.kind = "optimizer", Kind.UPDATE
        update(gradients, variables or model.trainable_weights)
        recorder.adopt([variable.value for variable in optimizer.variables], Kind.STATE)
        stage.culprit, recorder.kind = "model", Kind.ACTIVATION

    vars(optimizer)["apply"] = apply
    return optimizer
