"""Keras's standard steps on the PyTorch backend, with twins in place of the variables' values."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import torch

from jupyter_memmagic.estimation.borrowing import replaced
from jupyter_memmagic.estimation.keras_models import preparation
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
        layers = stack.enter_context(preparation.lent(request, stage.timeline, enter_layer))
        for variable in model.variables:
            original = variable._value
            twin = stage.twins.tensor(original)
            stack.enter_context(replaced(variable, "_value", twin))
            if not real and not twin.is_floating_point():
                stage.recorder.values.learn(twin, original)
        for layer in reversed(layers):
            own = (*layer._trainable_variables, *layer._non_trainable_variables)
            stage.recorder.adopt(
                [v._value for v in own], Kind.WEIGHT, preparation.layer_name(layer)
            )
        if request.training and type(model).train_step is not keras.Model.train_step:
            stage.timeline.note("The standard step was followed, not the model's own train_step.")
            stage.timeline.traits.add("approximate")
        stage.timeline.note("Keras's own steps have not been checked on a GPU.")
        # Told of the meta device, Keras would take short cuts that keep no gradients.
        stack.enter_context(keras.device("cpu"))
        return stage.perform(lambda: _run(request, batch, stage), request, batch)


def _run(request: Request, batch: int, stage: Stage) -> None:
    optimizer = None
    if request.training:
        stage.culprit, stage.recorder.kind = "optimizer", Kind.UPDATE
        optimizer = preparation.spare_optimizer(request.optimizer)
        optimizer.build(request.model.trainable_weights)
        stage.recorder.adopt([v.value for v in optimizer.variables], Kind.STATE)
    for _ in stage.steps():
        stage.culprit, stage.recorder.kind = "model", Kind.ACTIVATION
        with torch.set_grad_enabled(request.training):
            _step(request, batch, stage, optimizer)


def _step(request: Request, batch: int, stage: Stage, optimizer: Any) -> None:
    model, floats = request.model, getattr(torch, keras.config.floatx())
    example = stage.batch(request.example, batch, request.halved, floats)
    output = preparation.forward(model, example, request.training)
    if optimizer is None:
        return
    stage.culprit = "loss"
    target = stage.batch(request.target, batch, request.halved, floats)
    if target is None:
        target = preparation.made_up_target(request, output, stage.timeline)
    loss = model._compute_loss(x=example, y=target, y_pred=output, training=True)
    weights = model.trainable_weights
    for weight in weights:
        weight.value.grad = None
    loss.backward()
    gradients = [weight.value.grad for weight in weights]
    stage.recorder.adopt([g for g in gradients if g is not None], Kind.GRADIENT)
    stage.culprit, stage.recorder.kind = "optimizer", Kind.UPDATE
    with torch.no_grad():
        optimizer.apply(gradients, weights)
