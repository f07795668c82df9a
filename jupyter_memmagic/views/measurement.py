"""What `%memfit --measure` found, beside the estimate."""

from collections.abc import Iterator

from jupyter_memmagic.records.estimate import Estimate, Measurement
from jupyter_memmagic.records.units import format_size
from jupyter_memmagic.views.page import Block, Prose, Row, Table, Text

# Less than this share of the room changes no batch size worth telling.
_NOTABLE_SHARE = 0.02


def measurement_page(measured: Measurement, estimate: Estimate | None = None) -> list[Block]:
    heading = [Text(title, "faint") for title in ("", "measured", "estimated", "difference")]
    return [
        Prose(_verdict(measured), "strong" if measured.max_batch else "warning"),
        Table([heading, *_rows(measured, estimate)], right=(1, 2, 3)),
        Prose(" ".join(_notes(measured))),
    ]


def _verdict(measured: Measurement) -> str:
    ran, failed = measured.max_batch, measured.failed_batch
    if not ran:
        return "Measured: even batch size 1 ran out of memory."
    if failed is None:
        return f"Measured: batch size {ran:,} ran, and no larger one was tried."
    why = f"failed ({measured.other_error})" if measured.other_error else "ran out of memory"
    return f"Measured: batch size {ran:,} ran, and {failed:,} {why}."


def _rows(measured: Measurement, estimate: Estimate | None) -> Iterator[Row]:
    real, safe = measured.max_batch, measured.estimated_max_batch
    is_the_limit = measured.failed_batch is not None and not measured.other_error
    error = _error(safe, real) * is_the_limit
    yield [Text("largest batch"), Text(f"{real:,}"), Text(f"{safe:,} is safe"), Text(error)]
    if estimate:
        peak, guess = measured.tensor_peak_bytes, estimate.tensor_peak_bytes
        yield [
            Text(f"tensors at batch size {estimate.batch_size:,}"),
            Text("did not run" if peak is None else format_size(peak)),
            Text(format_size(guess)),
            Text(_error(guess, peak)),
        ]


def _error(guess: int, real: int | None) -> str:
    return f"{guess / real - 1:+.1%}" if real else ""


def _notes(measured: Measurement) -> Iterator[str]:
    yield f"{format_size(measured.room_bytes)} of the card was free for these steps."
    if measured.other_tensors_bytes > _NOTABLE_SHARE * measured.room_bytes:
        yield (
            "Your other tensors, such as old gradients, took another "
            f"{format_size(measured.other_tensors_bytes)}. `%memwho` lists them."
        )
    if measured.max_batch > 1:
        yield "Choose a slightly smaller batch, since longer samples or a long run can need more."
