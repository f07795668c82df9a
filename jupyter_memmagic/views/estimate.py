"""The answer of `%memfit`."""

from collections.abc import Callable, Iterator
from typing import Any

from jupyter_memmagic.records.estimate import Alternative, Estimate, Fit, LayerCost
from jupyter_memmagic.records.units import MIB, format_size
from jupyter_memmagic.views.estimate_plot import batch_plot
from jupyter_memmagic.views.page import Block, Prose, Row, Table, Text, shorten

# What benchmarks/estimates.py and benchmarks/estimates_cpu.py measure.
_ACCURACY = {
    "pytorch": "On 37 real float32 PyTorch training runs, the best guess was 1% off at the "
    "median and 17% at worst, and none exceeded the safe figure.",
    "tensorflow": "Keras estimates have been checked against TensorFlow's CPU allocator only, "
    "not yet on a GPU: the tensors of five kinds of model were within 7% of real steps run in a "
    "GPU's order. A model that is mostly weights can take more, which the safe figure allows for.",
}
_WORTH_DOING = 0.99
# Data that is a smaller share of the total than this is a single batch, or changes nothing.
_NOTABLE_DATA = 0.01
_ALONE = "Nothing else is taken to be on the card, such as an earlier model."
_CONTEXT = {
    "pytorch": "typical, with the driver's reserve",
    "tensorflow": "typical, with what the driver and TensorFlow hold back",
}


def estimate_page(estimate: Estimate) -> list[Block]:
    return [
        *_verdict(estimate),
        Table(_parts(estimate), right=(1,)),
        Prose(_data(estimate)),
        *([] if estimate.gpu else [_fit_table(estimate.fits)]),
        batch_plot(estimate),
        *_remedies(estimate),
        _layer_table(estimate.layers),
        Prose(" ".join([*estimate.assumptions, _ALONE, _ACCURACY[estimate.framework]]), "faint"),
    ]


def _verdict(estimate: Estimate) -> Iterator[Block]:
    work, card = "Training" if estimate.training else "Inference", estimate.gpu
    yield Prose(
        f"{work} at batch size {estimate.batch_size:,} needs about "
        f"{format_size(estimate.total_bytes)} of GPU memory; {format_size(estimate.safe_bytes)} "
        "is safe.",
        "strong",
    )
    if card is None:
        if not any(fit.max_batch for fit in estimate.fits):
            yield Prose("Even batch size 1 is not safe on these cards.", "warning")
            yield Prose(_way_out(estimate, max(fit.total_bytes for fit in estimate.fits)))
        return
    name, largest = _card_name(card), f"The largest safe batch is {card.max_batch:,}."
    if estimate.safe_bytes <= card.total_bytes:
        yield Prose(f"It fits on {name}. {largest}", "strong")
    elif not card.max_batch:
        close = estimate.curve[0][1] <= card.total_bytes
        verb = "may not" if close else "does not"
        yield Prose(f"Even batch size 1 {verb} fit on {name}.", "warning")
        yield Prose(_way_out(estimate, card.total_bytes))
    elif estimate.total_bytes <= card.total_bytes:
        yield Prose(f"It may just fit on {name}, with no room to spare. {largest}", "warning")
    else:
        yield Prose(f"It does not fit on {name}. {largest}", "warning")


def _way_out(estimate: Estimate, capacity: int) -> str:
    fixed = estimate.weights_bytes + estimate.gradients_bytes + estimate.optimizer_bytes
    room = capacity - estimate.context_bytes
    if estimate.weights_bytes > room:
        advice = "The weights alone are too large: use 16-bit or quantised ones, or a smaller model"
    elif fixed > room / 2 and estimate.training:
        advice = (
            f"Weights, gradients and optimizer state take {format_size(fixed)} at any batch size: "
            "freeze layers, train adapters only, or use a lighter optimizer"
        )
    else:
        checkpointing = ", gradient checkpointing" * estimate.training
        advice = f"Try a smaller input{checkpointing} or mixed precision"
    return f"{advice}. As it is, one sample needs a card of {format_size(estimate.curve[0][2])}."


def _card_name(fit: Fit) -> str:
    size = format_size(fit.total_bytes)
    return size if fit.name == size else f"{shorten(fit.name, 40)} ({size})"


def _parts(estimate: Estimate) -> list[Row]:
    overlap = estimate.overlap_bytes if estimate.overlap_bytes >= MIB else 0
    sample, fixed = format_size(estimate.sample_bytes), format_size(estimate.fixed_bytes)
    growth = f"{sample} a sample; {fixed} of the total is fixed"
    parts = [
        ("weights", estimate.weights_bytes, ""),
        ("gradients", estimate.gradients_bytes, ""),
        ("optimizer state", estimate.optimizer_bytes, ""),
        ("activations", estimate.activations_bytes, growth),
        ("not needed at once", -overlap, ""),
        ("workspace and slack", estimate.workspace_bytes, "temporaries, the allocator's cache"),
        ("CUDA context", estimate.context_bytes, _CONTEXT[estimate.framework]),
    ]
    return [
        [Text(name), Text(format_size(size)), Text(remark, "faint")]
        for name, size, remark in parts
        if size
    ]


def _data(estimate: Estimate) -> str:
    data, both = estimate.dataset_bytes, estimate.total_bytes + estimate.dataset_bytes
    if data < _NOTABLE_DATA * estimate.total_bytes:
        passed = f"What you passed is {format_size(data)}. " if data else ""
        return (
            "The data and the libraries stay in host RAM if fed batch by batch. "
            f"{passed}Pass all of the data for the total with it on the GPU."
        )
    how = "fed batch by batch"
    if estimate.framework == "tensorflow":
        how += " (`fit` may copy whole arrays over; a `tf.data.Dataset` avoids that)"
    return (
        f"The data ({format_size(data)}) and the libraries stay in host RAM if {how}. With all "
        f"of the data on the GPU, the total is {format_size(both)}, and "
        f"{format_size(estimate.safe_bytes + data)} is safe."
    )


def _heading(*titles: str) -> Row:
    return [Text(title, "faint") for title in titles]


def _fit_table(fits: list[Fit]) -> Table:
    rows = [
        [Text(_card_name(f)), Text(f"{f.max_batch:,}" if f.max_batch else "none")] for f in fits
    ]
    return Table([_heading("card", "largest safe batch"), *rows], right=(1,))


def _remedies(estimate: Estimate) -> Iterator[Block]:
    options = estimate.alternatives
    if any(option.total_bytes < _WORTH_DOING * estimate.total_bytes for option in options):
        yield _alternative_table(options, estimate)
    elif options:
        yield Prose(
            f"These would save next to nothing: {'; '.join(o.description for o in options)}."
        )


def _alternative_table(alternatives: list[Alternative], now: Estimate | None = None) -> Table:
    rows = [_heading("what would help", "best guess", "safe")]
    for option in alternatives:
        sizes = map(format_size, (option.total_bytes, option.safe_bytes))
        rescues = now and now.gpu and option.safe_bytes <= now.gpu.total_bytes < now.safe_bytes
        rows.append(
            [Text(option.description), *map(Text, sizes), Text("fits" if rescues else "", "strong")]
        )
    return Table(rows, right=(1, 2))


def _layer_table(layers: list[LayerCost]) -> Table:
    rows = [_heading("costliest layers", "weights", "activations")]
    for layer in layers:
        sizes = (layer.weights_bytes, layer.activations_bytes)
        rows.append(
            [Text(shorten(layer.name, 56)), *(Text(format_size(n) * bool(n)) for n in sizes)]
        )
    return Table(rows, right=(1, 2))


ESTIMATE_PAGES: dict[type, Callable[[Any], list[Block]]] = {
    Estimate: estimate_page,
    Fit: lambda fit: [_fit_table([fit])],
    Alternative: lambda alternative: [_alternative_table([alternative])],
    LayerCost: lambda layer: [_layer_table([layer])],
}
