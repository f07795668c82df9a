"""One kind of a training library's work, over all the times that it ran in a trace."""

from dataclasses import dataclass, field
from typing import Literal

from jupyter_memmagic.records.base import Record
from jupyter_memmagic.records.usage import Usage

# `step` is a compiled training step, which has forward, backward and optimizer in one.
PhaseName = Literal[
    "loading",
    "data",
    "forward",
    "backward",
    "optimizer",
    "step",
    "evaluation",
    "generation",
    "checkpoint",
]


@dataclass(frozen=True, slots=True, repr=False)
class Phase(Record):
    """What one phase, such as `forward`, did to memory.

    In a usage, `peak_bytes` is the highest level while the phase ran, `rise_bytes` the most that
    the phase itself held at once, and `delta_bytes` what it still holds. `gpu` is the tensors of
    `gpu_source` on GPU `gpu_index`. It is `sampled` if only some calls were measured. `spans` are
    the seconds from and to which it was the main work.
    """

    name: PhaseName
    host: Usage
    gpu: Usage | None = None
    calls: int = 0
    gpu_index: int | None = None
    gpu_source: str | None = None
    sampled: bool = False
    at_peak: bool = False
    at_gpu_peak: bool = False
    spans: list[tuple[float, float]] = field(default_factory=list)
