"""What is being asked, and the error for a question that cannot be answered."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

ZERO_GRAD = ("before_forward", "before_backward", "after_step")
PRECISIONS = ("float32", "float16", "bfloat16")


class EstimateError(ValueError):
    """Its message names the cause and the fix."""


class NeedsValues(Exception):
    """What happens next depends on numbers that were never computed."""


@dataclass(frozen=True, slots=True)
class Request:
    model: Any
    example: Any
    target: Any = None
    loss: Any = None
    optimizer: Any = None
    zero_grad: str = "before_forward"
    training: bool = True
    precision: str | None = None
    step: Callable[..., Any] | None = None
    # Set where the example as given was a pair of these two.
    paired: bool = False
    # Set where the example is zeros in the shape of a Keras model's input.
    stand_in: bool = False
    # Lengths of axes that are cut to half, to see what a smaller input would save.
    halved: frozenset[int] = frozenset()

    @property
    def mixed(self) -> bool:
        return self.precision in ("float16", "bfloat16")
