"""`mm.estimate`."""

import contextlib
import inspect
import numbers
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from jupyter_memmagic.estimation import examples, sizing
from jupyter_memmagic.estimation.alternatives import alternatives
from jupyter_memmagic.estimation.borrowing import undisturbed
from jupyter_memmagic.estimation.cards import Card, cards_present, find_card
from jupyter_memmagic.estimation.overhead import context_bytes
from jupyter_memmagic.estimation.progress import Progress
from jupyter_memmagic.estimation.request import PRECISIONS, ZERO_GRAD, EstimateError, Request
from jupyter_memmagic.estimation.subjects import Subject, subject_of
from jupyter_memmagic.estimation.timeline import Kind, Timeline
from jupyter_memmagic.records.estimate import Alternative, Estimate, Fit, LayerCost
from jupyter_memmagic.records.units import GIB

_DEFAULT_BATCH = 32
_LARGEST_BATCH = 2**24
_COMMON_GIB = (4, 8, 12, 16, 24, 40, 80)
_LAYERS_LISTED = 5
_CURVE_POINTS = 5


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
    example = examples.concrete(example, model)
    request = Request(model, example, target, loss, optimizer, zero_grad, training, precision, step)
    batch = _DEFAULT_BATCH if batch_size is None else batch_size
    card = None if gpu is None else find_card(gpu)
    with undisturbed(), Progress() as progress:
        _check(request, batch)
        try:
            return _answer(subject_of(request), int(batch), card, progress)
        except EstimateError:
            if split := examples.split_pair(request):
                with contextlib.suppress(EstimateError):
                    return _answer(subject_of(split), int(batch), card, progress)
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


def _answer(subject: Subject, batch: int, card: Card | None, progress: Progress) -> Estimate:
    request, framework = subject.request, subject.framework
    subject, growth = subject.grow(batch, progress)
    chosen = [card] if card else cards_present()
    card = chosen[0] if len(chosen) == 1 else None
    sizer, timeline = sizing.Sizer(growth, framework), growth.at(batch)
    context = context_bytes(framework, card)
    total = sizing.best_guess(timeline, framework, card)
    parts = {
        kind: timeline.peak({kind})
        for kind in (Kind.WEIGHT, Kind.GRADIENT, Kind.STATE, Kind.ACTIVATION)
    }
    together = timeline.peak(parts)
    remedies = [
        Alternative(
            code,
            description,
            sizing.best_guess(changed, framework, card),
            context_bytes(framework, card, safe=True) + sizing.safe_figure(changed, framework),
        )
        for code, description, changed in alternatives(subject, growth, batch, progress)
    ]
    progress("looking for the largest batch")
    cards = chosen or [find_card(gib * GIB) for gib in _COMMON_GIB]
    fits = [Fit(c.name, c.bytes, sizer.largest_batch(c)) for c in cards]
    reach = max(4, batch, fits[0 if chosen else 1].max_batch) * 1.25
    sizes = sorted(
        {1, batch, *(round(reach * (n + 1) / _CURVE_POINTS) for n in range(_CURVE_POINTS))}
    )
    curve = [
        (size, sizing.best_guess(growth.at(size), framework, card), sizer.safe(size, card))
        for size in sizes
        if size
    ]
    far = 2 * sizes[-1]
    sample = max(0, growth.at(far).peak() - growth.at(far // 2).peak()) // (far // 2)
    return Estimate(
        framework=framework,
        training=request.training,
        batch_size=batch,
        weights_bytes=parts[Kind.WEIGHT],
        gradients_bytes=parts[Kind.GRADIENT],
        optimizer_bytes=parts[Kind.STATE],
        activations_bytes=parts[Kind.ACTIVATION],
        overlap_bytes=sum(parts.values()) - together,
        workspace_bytes=total - context - together,
        context_bytes=context,
        total_bytes=total,
        safe_bytes=sizer.safe(batch, card),
        dataset_bytes=examples.total_bytes((request.example, request.target)),
        sample_bytes=sample,
        fixed_bytes=context + max(0, growth.at(far).peak() - far * sample),
        gpu=fits[0] if card else None,
        fits=fits,
        layers=_costliest_layers(timeline),
        alternatives=remedies,
        curve=curve,
        assumptions=[*_assumptions(subject, card), *growth.traced[0].notes],
        _sizer=sizer,
    )


def _assumptions(subject: Subject, card: Card | None) -> Iterator[str]:
    if subject.request.paired:
        yield "The example was taken for a pair of input and target."
    if subject.framework == "tensorflow" and not (card and card.generation):
        yield "TensorFlow holds back 0.5 to 1.8 GiB of a card, more of a newer one, so name yours."


def _costliest_layers(timeline: Timeline) -> list[LayerCost]:
    weights = Counter(timeline.layers_at_peak(Kind.WEIGHT))
    activations = Counter(timeline.layers_at_peak(Kind.ACTIVATION))
    names = [name for name, _ in (weights + activations).most_common() if name]
    return [LayerCost(name, weights[name], activations[name]) for name in names[:_LAYERS_LISTED]]
