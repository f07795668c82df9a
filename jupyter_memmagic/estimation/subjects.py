"""Which tracer follows which model, and the fall-back to real batches."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

from jupyter_memmagic.estimation import examples
from jupyter_memmagic.estimation.growth import Growth, measure_growth
from jupyter_memmagic.estimation.progress import Progress
from jupyter_memmagic.estimation.request import EstimateError, NeedsValues, Request
from jupyter_memmagic.estimation.timeline import Timeline

# The least that batch normalisation trains on.
_SMALLEST_BATCH = 2


@dataclass(frozen=True, slots=True)
class Subject:
    # Whose allocator serves the model: `pytorch` or `tensorflow`.
    framework: str
    request: Request
    trace: Callable[..., Timeline]
    has_values: bool = True
    real: bool = False

    def grow(self, batch: int, progress: Progress) -> tuple["Subject", Growth]:
        """The growth, and the subject as it had to be traced."""

        def trace(size: int) -> Timeline:
            progress(f"following a {'real ' * self.real}step at batch size {size}")
            return self.trace(self.request, size, real=self.real)

        if self.real:
            return self, measure_growth(trace, _SMALLEST_BATCH)
        try:
            return self, measure_growth(trace, max(batch, _SMALLEST_BATCH))
        except NeedsValues as error:
            reason = str(error)
        if not self.has_values:
            raise EstimateError(
                f"The model cannot run without values ({reason}), and its weights are on the "
                "meta device. Build it on the CPU."
            )
        subject, growth = replace(self, real=True).grow(batch, progress)
        growth.traced[0].traits.add("approximate")
        growth.traced[0].note(
            f"The model cannot run without values ({reason}), so small real batches were run on "
            "the CPU and scaled up. Other data may need more."
        )
        return subject, growth


def subject_of(request: Request) -> Subject:
    """A model's framework is already imported, so no other needs to be."""
    model, keras, torch = request.model, sys.modules.get("keras"), sys.modules.get("torch")
    if keras and isinstance(model, keras.Model):
        return _keras_subject(_with_data(request))
    if torch and isinstance(model, torch.nn.Module):
        from jupyter_memmagic.estimation.pytorch import modules

        return Subject("pytorch", _with_data(request), modules.trace, modules.has_values(model))
    what = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
    raise EstimateError(
        f"The model is {what}. Pass an instance of torch.nn.Module or keras.Model, then an "
        "example of its input."
    )


def _with_data(request: Request) -> Request:
    examples.check(request.example, "example")
    if request.target is not None:
        examples.check(request.target, "target")
    return request


def _keras_subject(request: Request) -> Subject:
    from jupyter_memmagic.estimation.keras_models import preparation

    backend = preparation.backend()
    request = preparation.prepare(request)
    if backend == "torch":
        from jupyter_memmagic.estimation.keras_models import on_pytorch

        return Subject("pytorch", request, on_pytorch.trace)
    from jupyter_memmagic.estimation.keras_models import on_tensorflow

    return Subject("tensorflow", request, on_tensorflow.trace)
