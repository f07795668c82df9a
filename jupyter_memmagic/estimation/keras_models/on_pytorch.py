"""Keras's steps on the PyTorch backend, with twins in place of the variables' values."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import keras
import torch

from jupyter_memmagic.estimation.keras_models import common, keras_3
from jupyter_memmagic.estimation.patches import replaced
from jupyter_memmagic.estimation.pytorch.dry_run import DryRun
from jupyter_memmagic.estimation.request import Request
from jupyter_memmagic.estimation.timeline import Kind, Timeline


def trace(request: Request, batch: int, real: bool = False) -> Timeline:
    dry_run = DryRun("cpu" if real else "meta")
    model = request.model

    @contextlib.contextmanager
    def enter_layer(name: str) -> Iterator[None]:
        dry_run.recorder.layers.append(name)
        yield
        dry_run.recorder.layers.pop()

    with contextlib.ExitStack() as stack:
        layers = stack.enter_context(keras_3.patched_layers(request, dry_run.timeline, enter_layer))
        for variable in model.variables:
            original = variable._value
            twin = dry_run.twins.tensor(original)
            stack.enter_context(replaced(variable, "_value", twin))
            if not real and not twin.is_floating_point():
                dry_run.recorder.values.learn(twin, original)
        for layer in reversed(layers):
            own = (*layer._trainable_variables, *layer._non_trainable_variables)
            dry_run.recorder.adopt([v._value for v in own], Kind.WEIGHT, common.layer_name(layer))
        dry_run.timeline.note("Keras's steps have not been checked on a GPU.")
        # Told of the meta device, Keras would take short cuts that keep no gradients.
        stack.enter_context(keras.device("cpu"))
        return dry_run.perform(lambda: _run(request, batch, dry_run), request, batch)


def _run(request: Request, batch: int, dry_run: DryRun) -> None:
    model = request.model
    floats = getattr(torch, keras.config.floatx())
    upload = partial(dry_run.batch, size=batch, halved=request.halved, floats=floats)
    if not request.training:
        with torch.no_grad():
            for _ in dry_run.steps():
                keras_3.forward(model, upload(request.example), training=False)
        return
    with contextlib.ExitStack() as stack, torch.enable_grad():
        _patch_training(request, dry_run, stack)
        made_up = None
        if request.target is None and request.loss is not None:
            with torch.no_grad():
                output = keras_3.forward(model, upload(request.example), training=False)
            made_up = common.made_up_target(request, output, dry_run.timeline, keras.ops.zeros)
            del output
        for _ in dry_run.steps():
            example = target = None
            example = upload(request.example)
            target = made_up if request.target is None else upload(request.target)
            model.train_step(example if target is None else (example, target))


def _patch_training(request: Request, dry_run: DryRun, stack: contextlib.ExitStack) -> None:
    """Make `train_step` use the twins' gradients and spare optimizers, until `stack` closes."""
    model = request.model

    def zero_grad(layer: Any, *_: Any, **__: Any) -> None:
        for weight in layer.weights:
            weight.value.grad = None

    stack.enter_context(keras_3.blaming_loss(model, dry_run))
    for layer in model._flatten_layers():
        stack.enter_context(replaced(layer, "zero_grad", partial(zero_grad, layer)))
    for name, wanted in keras_3.optimizers(request).items():
        stack.enter_context(replaced(model, name, _stand_in(wanted, model, dry_run)))


def _stand_in(wanted: Any, model: Any, dry_run: DryRun) -> Any:
    optimizer, recorder = keras_3.spare_optimizer(wanted), dry_run.recorder
    update = optimizer.apply

    def apply(gradients: Any, variables: Any = None) -> None:
        recorder.adopt([g for g in gradients if g is not None], Kind.GRADIENT)
        dry_run.culprit, recorder.kind = "optimizer", Kind.UPDATE
        update(gradients, variables or model.trainable_weights)
        recorder.adopt([variable.value for variable in optimizer.variables], Kind.STATE)
        dry_run.culprit, recorder.kind = "model", Kind.ACTIVATION

    vars(optimizer)["apply"] = apply
    return optimizer
