"""Puts an `Estimate` together from a model's timelines."""

from collections import Counter
from collections.abc import Iterator

from jupyter_memmagic.estimation import examples, sizing
from jupyter_memmagic.estimation.alternatives import alternatives
from jupyter_memmagic.estimation.cards import Card, cards_present, find_card
from jupyter_memmagic.estimation.overhead import context_bytes
from jupyter_memmagic.estimation.progress import Progress
from jupyter_memmagic.estimation.subjects import Subject
from jupyter_memmagic.estimation.timeline import Kind, Timeline
from jupyter_memmagic.records.estimate import Alternative, Estimate, Fit, LayerCost
from jupyter_memmagic.records.units import GIB

_COMMON_GIB = (4, 8, 12, 16, 24, 40, 80)
_LAYERS_LISTED = 5
_CURVE_POINTS = 5


def answer(subject: Subject, batch: int, card: Card | None, progress: Progress) -> Estimate:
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
    given = None if request.stand_in else request.example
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
        dataset_bytes=examples.total_bytes((given, request.target)),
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
