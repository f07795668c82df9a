"""`mm.estimate`."""

import contextlib
import inspect
import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jupyter_memmagic.estimation import examples
from jupyter_memmagic.estimation.answer import answer
from jupyter_memmagic.estimation.cards import Card, find_card
from jupyter_memmagic.estimation.patches import undisturbed
from jupyter_memmagic.estimation.progress import Progress
from jupyter_memmagic.estimation.request import PRECISIONS, ZERO_GRAD, EstimateError, Request
from jupyter_memmagic.estimation.subjects import subject_of
from jupyter_memmagic.records.estimate import Estimate
from jupyter_memmagic.safety import signals

_DEFAULT_BATCH = 32
_LARGEST_BATCH = 2**24


def estimate(
    model: Any,
    example: Any = None,
    target: Any = None,
    loss: Any = None,
    optimizer: Any = None,
    batch_size: int | None = None,
    zero_grad: str = "before_forward",
    gpu: str | int | None = None,
    *,
    training: bool = True,
    precision: str | None = None,
    step: Callable[..., Any] | None = None,
) -> Estimate:
    """The GPU memory that a PyTorch or Keras model needs, worked out without a GPU.

    `example` and `target` are arrays or tensors, or tuples or dicts of them: one batch or the
    whole data set. Their first axis is resized to `batch_size`, 32 by default. A Keras model
    that knows its input needs no example. `loss` takes
    `(output, target)` and `optimizer` is a class or an instance; a compiled Keras model has its
    own. `zero_grad` is `before_forward`, `before_backward` or `after_step`. `gpu` is a card's
    name or size. `precision` is `float32`, or `float16` or `bfloat16` for mixed precision.
    `step(model, example, target, optimizer)` replaces the standard PyTorch step.

    The model, the optimizer and the random state are left as they were. Raises ValueError.
    """
    arrays = examples.concrete(example, model)
    request = Request(model, arrays, target, loss, optimizer, zero_grad, training, precision, step)
    request = replace(request, stand_in=arrays is not example)
    batch = _DEFAULT_BATCH if batch_size is None else batch_size
    card = None if gpu is None else find_card(gpu)
    with undisturbed(), Progress() as progress:
        _check(request, batch)
        return signals.let_through(lambda: _answer(request, int(batch), card, progress))


def _answer(request: Request, batch: int, card: Card | None, progress: Progress) -> Estimate:
    try:
        return answer(subject_of(request), batch, card, progress)
    except EstimateError:
        if split := examples.split_pair(request):
            with contextlib.suppress(EstimateError):
                return answer(subject_of(split), batch, card, progress)
        raise


def _check(request: Request, batch: object) -> None:
    whole = isinstance(batch, numbers.Integral) and not isinstance(batch, bool)
    if not whole or not 1 <= batch <= _LARGEST_BATCH:  # type: ignore[operator]
        raise EstimateError(f"The batch size must be a whole number from 1 to {_LARGEST_BATCH:,}.")
    if request.zero_grad not in ZERO_GRAD:
        raise EstimateError(f"zero_grad must be one of {', '.join(ZERO_GRAD)}.")
    if request.precision not in (None, *PRECISIONS):
        raise EstimateError(f"The precision must be one of {', '.join(PRECISIONS)}.")
    if request.step is not None:
        try:
            inspect.signature(request.step).bind(1, 2, 3, 4)
        except (TypeError, ValueError):
            raise EstimateError(
                "The step must be a function of (model, example, target, optimizer)."
            ) from None
