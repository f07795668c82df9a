"""One view of a trace's figures, whichever process measured them."""

from dataclasses import replace

from jupyter_memmagic.recorder.messages import Summary
from jupyter_memmagic.records.curve import Curve, Point, thin
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.records.usage import Usage
from jupyter_memmagic.tracing.measure.measurements import Measurements


class Readings:
    def __init__(self, measured: Measurements, summary: Summary) -> None:
        self._measured, self._summary = measured, summary

    def figures(self) -> list[str]:
        return list({**self._measured.curves, **self._summary.curves})

    def usage(self, figure: str) -> Usage:
        measured = self._measured
        if figure in measured.usages:
            return self.raised(
                measured.usages[figure], figure, measured.started_at, measured.ended_at
            )
        return sampled_usage(self._summary, figure)

    def raised(self, usage: Usage, figure: str, since: float, until: float) -> Usage:
        """Return the kernel's own figures, with any higher peak that the recorder saw."""
        sampled = max((size for _, size in self._between(figure, since, until)), default=0)
        if usage.peak_bytes is None or sampled <= usage.peak_bytes:
            return usage
        exact = usage.peak_exact and sampled <= usage.peak_bytes + 2 * MIB
        return replace(usage, peak_bytes=sampled, peak_exact=exact)

    def curve(self, figure: str) -> Curve | None:
        """Return a figure over time, or None if it was zero throughout."""
        start, end = self._measured.started_at, self._measured.ended_at
        if figure in self._measured.usages:
            points = [*self._measured.curves[figure], *self._between(figure, start, end)]
            points += self._spikes(figure)
        else:
            # The recorder's first and last readings lie just outside the trace.
            points = [(min(max(t, start), end), size) for t, size in self._summary.curves[figure]]
        if not any(size for _, size in points):
            return None
        shifted = [(time_s - start, size) for time_s, size in points]
        return Curve.of(thin(shifted) if len(shifted) > 8 else shifted)

    def _between(self, figure: str, since: float, until: float) -> list[Point]:
        return [(t, size) for t, size in self._summary.curves.get(figure, ()) if since < t < until]

    def _spikes(self, figure: str) -> list[Point]:
        """Place each high-water mark, which has no time, where the samples were highest."""
        points = []
        for spiked, since, until, high in self._measured.spikes:
            if spiked == figure:
                middle = ((since + until) / 2, 0)
                nearest = max(self._between(figure, since, until) or [middle], key=lambda p: p[1])
                points.append((nearest[0], high))
        return points


def sampled_usage(summary: Summary, figure: str) -> Usage:
    before, after = summary.before.get(figure), summary.after.get(figure)
    if before is None:  # A peak from part of the run would pass for the whole.
        return Usage(after_bytes=after)
    return Usage(
        before, after, max([before, *(size for _, size in summary.curves.get(figure, ()))])
    )
