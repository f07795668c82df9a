"""What Keras 2 and Keras 3 have in common. It imports neither."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jupyter_memmagic.estimation import examples
from jupyter_memmagic.estimation.request import EstimateError, Request
from jupyter_memmagic.estimation.timeline import Timeline


def with_own_training(request: Request, compiled: bool) -> Request:
    """The request with the model's own loss and optimizer filled in."""
    model = request.model
    if request.step is not None:
        raise EstimateError(
            "A step function is for PyTorch modules. In Keras, override train_step."
        )
    if request.training:
        if not compiled and (request.loss is None or request.optimizer is None):
            raise EstimateError(
                'The Keras model is not compiled. Call `model.compile("adam", loss)` first, or '
                "estimate inference (`--inference`, `training=False`)."
            )
        request = replace(
            request,
            loss=getattr(model, "loss", None) if request.loss is None else request.loss,
            optimizer=request.optimizer or model.optimizer,
        )
    # A batch from a data set is a pair, and Keras would quietly drop its second half.
    if model.built and len(getattr(model, "inputs", None) or ()) == 1:
        request = examples.split_pair(request) or request
    return request


def require_trainable(request: Request) -> None:
    if request.training and not request.model.trainable_weights:
        raise EstimateError("The model has no trainable weights. Unfreeze some of its layers.")


def dtype_of(array: Any, floatx: str) -> str:
    name = examples.dtype_name(array)
    if name.startswith(("str", "bytes", "object")):
        return "string"
    return floatx if name.startswith("float") else name


def inner_optimizer(wanted: Any, keras: Any) -> Any:
    """Return the optimizer for a class, a name or an instance, without its loss scaling."""
    optimizer = wanted() if isinstance(wanted, type) else keras.optimizers.get(wanted)
    return getattr(optimizer, "inner_optimizer", optimizer)


def layer_name(layer: Any) -> str:
    return f"{layer.name} ({type(layer).__name__})"


def named_call(layer: Any, enter_layer: Callable[[str], Any]) -> Callable[..., Any]:
    """Return the layer's `call`, wrapped to run inside `enter_layer(its name)`."""
    original = layer.call

    def call(*args: Any, **kwargs: Any) -> Any:
        with enter_layer(layer_name(layer)):
            return original(*args, **kwargs)

    return call


def made_up_target(
    request: Request, output: Any, timeline: Timeline, zeros: Callable[..., Any]
) -> Any:
    if request.loss is None:
        return None
    timeline.note("No target was given, so one was made up to match the output.")

    def like(tensor: Any, loss: Any) -> Any:
        name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
        shape = tuple(tensor.shape)
        return zeros(shape[:-1] if "sparse" in name.lower() else shape)

    losses = request.loss
    if isinstance(output, dict):
        each = losses if isinstance(losses, dict) else dict.fromkeys(output, losses)
        return {key: like(tensor, each.get(key)) for key, tensor in output.items()}
    if not isinstance(output, list | tuple):
        return like(output, _first(losses))
    if isinstance(losses, dict):
        losses = [losses.get(name) for name in request.model.output_names]
    in_order = losses if isinstance(losses, list | tuple) else [losses] * len(output)
    return type(output)(map(like, output, in_order))


def _first(losses: Any) -> Any:
    if isinstance(losses, dict):
        losses = list(losses.values())
    return losses[0] if isinstance(losses, list | tuple) else losses
