"""Training and inference steps of a `torch.nn.Module`."""

import contextlib
import inspect
from collections.abc import Mapping
from typing import Any

import torch

from jupyter_memmagic.estimation.pytorch.dry_run import DryRun
from jupyter_memmagic.estimation.pytorch.losses import loss_function, loss_of
from jupyter_memmagic.estimation.pytorch.shapes import tensors_in
from jupyter_memmagic.estimation.pytorch.twin import unwrap
from jupyter_memmagic.estimation.request import EstimateError, Request
from jupyter_memmagic.estimation.timeline import Kind, Timeline


def trace(request: Request, batch: int, real: bool = False, fused: bool = True) -> Timeline:
    """With `real`, on the CPU with data. Without `fused`, CUDA's own kernels are not imitated."""
    dry_run = DryRun("cpu" if real else "meta", fused)
    return dry_run.perform(_Steps(request, batch, dry_run).run, request, batch)


def has_values(model: Any) -> bool:
    return not any(parameter.is_meta for parameter in model.parameters())


class _Steps:
    def __init__(self, request: Request, batch: int, dry_run: DryRun) -> None:
        self._request, self._size, self._dry_run = request, batch, dry_run
        self._model = dry_run.twins.module(unwrap(request.model))
        _set_mode(self._model, request.training)
        self._loss = loss_function(request.loss)
        if isinstance(self._loss, torch.nn.Module):
            self._loss = dry_run.twins.module(self._loss)
        floats = (p.dtype for p in self._model.parameters() if p.is_floating_point())
        self._floats = next(floats, torch.float32)
        dry_run.recorder.must_guess = not has_values(request.model)
        for original, twin in dry_run.twins.pairs.values():
            if twin.is_meta and not twin.is_floating_point() and not _is_lazy(twin):
                dry_run.recorder.values.learn(twin, original)

    def run(self) -> None:
        request, dry_run = self._request, self._dry_run
        self._load_model()
        if not request.training and request.step is None:
            for _ in dry_run.steps():
                with torch.no_grad(), self._precision():
                    output = self._forward(self._batch(request.example))
            return
        optimizer = self._make_optimizer() if request.training else None
        # As in a plain loop, each name keeps its last value until it is assigned again.
        for _ in dry_run.steps():
            example = target = None
            example, target = self._batch(request.example), self._batch(request.target)
            if request.step is not None:
                dry_run.culprit = "step function"
                with self._precision(), torch.set_grad_enabled(request.training):
                    request.step(self._model, example, target, optimizer)
                self._label_gradients()
                continue
            self._clear(optimizer, "before_forward")
            with self._precision():
                dry_run.culprit = "model"
                output = self._forward(example)
                dry_run.culprit = "loss"
                dry_run.recorder.layers.append("(the loss)")
                loss = loss_of(output, target, self._loss, dry_run.timeline)
                dry_run.recorder.layers.pop()
            self._clear(optimizer, "before_backward")
            (loss.mean() if loss.dim() else loss).backward()
            dry_run.culprit = "optimizer"
            self._update(optimizer)

    def _update(self, optimizer: Any) -> None:
        # It names no device and holds only twins, so it is spared the cost of redirection.
        with torch._C.DisableTorchFunction():
            optimizer.step()
            self._clear(optimizer, "after_step")

    def _clear(self, optimizer: Any, moment: str) -> None:
        if self._request.zero_grad == moment:
            optimizer.zero_grad(set_to_none=True)

    def _batch(self, value: Any) -> Any:
        return self._dry_run.batch(value, self._size, self._request.halved, self._floats)

    def _precision(self) -> Any:
        if not self._request.mixed:
            return contextlib.nullcontext()
        return torch.autocast("cuda", getattr(torch, str(self._request.precision)))

    def _forward(self, example: Any) -> Any:
        if isinstance(example, Mapping) and self._accepts(**{str(key): 0 for key in example}):
            return self._model(**example)
        if isinstance(example, list | tuple) and self._accepts(*example):
            return self._model(*example)
        return self._model(example)

    def _accepts(self, /, *args: Any, **kwargs: Any) -> bool:
        try:
            inspect.signature(self._model.forward).bind(*args, **kwargs)
        except TypeError:
            return False
        return True

    def _load_model(self) -> None:
        recorder = self._dry_run.recorder
        if any(map(_is_lazy, (*self._model.parameters(), *self._model.buffers()))):
            with torch.no_grad():
                self._forward(self._batch(self._request.example))
        for path, module in self._model.named_modules():
            name = f"{path} ({type(module).__name__})" if path else type(module).__name__
            own = (*module.parameters(recurse=False), *module.buffers(recurse=False))
            recorder.adopt(own, Kind.WEIGHT, name)
            module.register_forward_pre_hook(lambda *_, name=name: recorder.layers.append(name))
            module.register_forward_hook(self._leave_layer, always_call=True)
        if isinstance(self._loss, torch.nn.Module):
            recorder.adopt(self._loss.state_dict().values(), Kind.WEIGHT, "(the loss)")

    def _leave_layer(self, *_: Any) -> None:
        del self._dry_run.recorder.layers[-1:]

    def _make_optimizer(self) -> Any:
        recorder, wanted = self._dry_run.recorder, self._request.optimizer
        if not any(parameter.requires_grad for parameter in self._model.parameters()):
            raise EstimateError(
                "The model has no trainable weights. Unfreeze some, or estimate inference "
                "(`--inference`, `training=False`)."
            )
        if wanted is None:
            recorder.timeline.note("No optimizer was given, so Adam was assumed.")
        elif isinstance(wanted, str):
            wanted = _optimizer_named(wanted)
        with torch._C.DisableTorchFunction():
            optimizer = self._dry_run.twins.optimizer(wanted or torch.optim.Adam, self._model)

        def before(*_: Any) -> None:
            self._label_gradients()
            recorder.kind = Kind.UPDATE

        def after(*_: Any) -> None:
            recorder.kind = Kind.ACTIVATION
            states = [list(state.values()) for state in optimizer.state.values()]
            recorder.adopt(tensors_in(states), Kind.STATE)

        optimizer.register_step_pre_hook(before)
        optimizer.register_step_post_hook(after)
        return optimizer

    def _label_gradients(self) -> None:
        gradients = [p.grad for p in self._model.parameters() if p.grad is not None]
        self._dry_run.recorder.adopt(gradients, Kind.GRADIENT)


def _set_mode(model: Any, training: bool) -> None:
    try:
        model.train(training)
    except Exception:
        # An override may pick kernels for the device, and know of none for tensors without data.
        for module in model.modules():
            module.training = training


def _is_lazy(tensor: Any) -> bool:
    return bool(torch.nn.parameter.is_lazy(tensor))


def _optimizer_named(name: str) -> Any:
    for known, value in vars(torch.optim).items():
        if known.lower() == name.lower() and isinstance(value, type):
            return value
    raise EstimateError(f"PyTorch has no optimizer called {name[:40]!r}. Try Adam, AdamW or SGD.")
