"""How much GPU memory a model would need."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from jupyter_memmagic.records.base import Record


class BatchSizer(Protocol):
    def max_batch(self, gpu: str | int) -> int: ...

    def max_length(self, gpu: str | int) -> int: ...


@dataclass(frozen=True, slots=True, repr=False)
class Fit(Record):
    """A card and the largest batch that is safe on it, which is 0 if none is."""

    name: str
    total_bytes: int
    max_batch: int
    # For generation, the longest prompt that is safe at the estimate's batch size.
    max_length: int | None = None


@dataclass(frozen=True, slots=True, repr=False)
class LayerCost(Record):
    """A layer's own weights, and its share of the activations when those are at their peak."""

    name: str
    weights_bytes: int
    activations_bytes: int


@dataclass(frozen=True, slots=True, repr=False)
class Alternative(Record):
    """The need at the same batch size after one change."""

    code: str
    description: str
    total_bytes: int
    safe_bytes: int


@dataclass(frozen=True, slots=True, repr=False)
class Plan(Record):
    """Changes that together make the work fit the card, and the code that makes them."""

    description: str
    total_bytes: int
    safe_bytes: int
    code: str


@dataclass(frozen=True, slots=True, repr=False)
class Measurement(Record):
    """What real steps showed, in the `room_bytes` that the card had left for them."""

    max_batch: int
    # The smallest that did not run, and why, unless memory ran out. None if all ran.
    failed_batch: int | None
    other_error: str | None
    # The largest that the estimate calls safe in the same room.
    estimated_max_batch: int
    # At the estimate's batch size. None if that did not run.
    tensor_peak_bytes: int | None
    room_bytes: int
    # The user's other tensors, which were on the card all along.
    other_tensors_bytes: int


@dataclass(frozen=True, slots=True, repr=False)
class Estimate(Record):
    """The GPU memory that a model needs on one card, the fullest if there are several.

    `total_bytes` is the best guess: weights, gradients, optimizer, activations and cache, less
    `overlap_bytes`, plus workspace and context. `safe_bytes` adds a margin.
    """

    framework: str
    training: bool
    batch_size: int
    weights_bytes: int
    gradients_bytes: int
    optimizer_bytes: int
    activations_bytes: int
    # Activations are freed as gradients are made, so the parts never all peak at once.
    overlap_bytes: int
    workspace_bytes: int
    context_bytes: int
    total_bytes: int
    safe_bytes: int
    # The example and target as given. Neither total includes them.
    dataset_bytes: int
    # At large batch sizes the tensors and the context come to these two, without the slack.
    sample_bytes: int
    fixed_bytes: int
    gpu: Fit | None
    fits: list[Fit]
    layers: list[LayerCost]
    alternatives: list[Alternative]
    # Batch size, best guess and safe figure.
    curve: list[tuple[int, int, int]]
    assumptions: list[str]
    # Those of the assumptions that can change the verdict.
    caveats: list[str]
    # What `torch.cuda.max_memory_allocated` would read.
    tensor_peak_bytes: int
    cache_bytes: int
    # The tensors' peak while the weights are loaded, for a model given by its name or config.
    loading_bytes: int | None
    sequence_length: int | None
    new_tokens: int | None
    strategy: str | None
    # The best guess for each card.
    device_bytes: list[int]
    # Least harmful first. There are none if it fits as it is.
    plans: list[Plan]
    _sizer: BatchSizer = field(compare=False)
    measured: Measurement | None = None

    def max_batch(self, gpu: str | int) -> int:
        """The largest safe batch on a card given by name or size. 0 if not even 1 is safe."""
        return self._sizer.max_batch(gpu)

    def max_length(self, gpu: str | int) -> int:
        """The largest safe `sequence_length` at this batch size, to within 1%. 0 if none is.

        For generation that is the prompt, beside the new tokens. It is never more than the
        model was made for. Raises ValueError unless this is a transformers model of text.
        """
        return self._sizer.max_length(gpu)

    def to_dict(self) -> dict[str, Any]:
        plain = Record.to_dict(self)
        del plain["_sizer"]
        return plain
