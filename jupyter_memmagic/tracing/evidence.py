"""One view of a trace's figures, whichever process measured them."""

from dataclasses import replace

from jupyter_memmagic.recorder.channel import Message
from jupyter_memmagic.records.curve import Curve, Point, thin
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.records.usage import Usage
from jupyter_memmagic.tracing.recording import Recording
from jupyter_memmagic.tracing.span import Span


class Evidence:
    def __init__(self, recording: Recording, summary: Message | None) -> None:
        self._recording = recording
        self._before: Sizes = (summary and summary["before"]) or {}
        self._after: Sizes = summary["after"] if summary else {}
        self._sampled: dict[str, list[Point]] = summary["curves"] if summary else {}

    def figures(self) -> list[str]:
        return list({**self._recording.curves, **self._sampled})

    def usage(self, figure: str) -> Usage:
        if figure in self._recording.span.gauges:
            return self.usage_within(self._recording.span, figure)
        before, after = self._before.get(figure), self._after.get(figure)
        if before is None:  # A peak from part of the run would pass for the whole.
            return Usage(after_bytes=after)
        return Usage(
            before, after, max([before, *(size for _, size in self._sampled.get(figure, ()))])
        )

    def usage_within(self, span: Span, figure: str) -> Usage:
        """The kernel's own figures, raised by any higher peak that the recorder saw."""
        usage = span.usage(figure)
        sampled = self.highest(figure, span.started_at, span.ended_at)
        if usage.peak_bytes is None or sampled <= usage.peak_bytes:
            return usage
        exact = usage.peak_exact and sampled <= usage.peak_bytes + 2 * MIB
        return replace(usage, peak_bytes=sampled, peak_exact=exact)

    def highest(self, figure: str, since: float, until: float) -> int:
        return max((size for _, size in self._between(figure, since, until)), default=0)

    def curve(self, figure: str) -> Curve | None:
        """None for a figure that was zero throughout."""
        start, end = self._recording.span.started_at, self._recording.span.ended_at
        if figure in self._recording.span.gauges:
            points = self._recording.curves[figure].points() + self._between(figure, start, end)
            points += self._spikes(figure)
        else:
            # The recorder's first and last readings lie just outside the trace.
            points = [(min(max(t, start), end), size) for t, size in self._sampled[figure]]
        if not any(size for _, size in points):
            return None
        shifted = [(time_s - start, size) for time_s, size in points]
        return Curve.of(thin(shifted) if len(shifted) > 8 else shifted)

    def _between(self, figure: str, since: float, until: float) -> list[Point]:
        return [(t, size) for t, size in self._sampled.get(figure, ()) if since < t < until]

    def _spikes(self, figure: str) -> list[Point]:
        """A high-water mark has no time, so it goes where the samples were highest."""
        points = []
        for spiked, since, until, high in self._recording.spikes:
            if spiked == figure:
                middle = ((since + until) / 2, 0)
                nearest = max(self._between(figure, since, until) or [middle], key=lambda p: p[1])
                points.append((nearest[0], high))
        return points
