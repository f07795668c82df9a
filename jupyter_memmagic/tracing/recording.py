"""The measurements of one trace, while it is open."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.curve import Thinner
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.trace import Stage, Status
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.tracing.activity import Beat
from jupyter_memmagic.tracing.attribution import Attribution, Tick
from jupyter_memmagic.tracing.ledger import Share
from jupyter_memmagic.tracing.pace import Rise
from jupyter_memmagic.tracing.sources import Place, Stack
from jupyter_memmagic.tracing.span import Reading, Span

MAX_STAGES = 500
_MAX_SPIKES = 200


@dataclass(frozen=True, slots=True)
class Subject:
    """What is traced. `detailed` means by line and with resets; otherwise it is quiet."""

    source: str = ""
    label: str | None = None
    execution_count: int | None = None
    cell_id: str | None = None
    detailed: bool = True
    reset_peaks: bool = True


@dataclass(slots=True)
class Statement:
    """A top-level statement; with no `line`, a whole block that has no statement marks."""

    line: int | None
    source: str
    span: Span
    # The recorder's GPU figures at the start and at the end.
    gpus_before: Sizes
    gpus_after: Sizes = field(default_factory=dict)
    attributions: dict[str, Attribution] = field(default_factory=dict)
    shares: dict[str, dict[Place, Share]] = field(default_factory=dict)


class Recording:
    def __init__(self, number: int, subject: Subject, time_s: float, reading: Reading) -> None:
        self.number, self.subject = number, subject
        self.thread = threading.get_ident()
        self.span = Span(time_s, reading)
        self.statements: list[Statement] = []
        self.running: Statement | None = None
        self.stages: list[Stage] = []
        self.marks_dropped = 0
        self.curves: dict[str, Thinner] = defaultdict(Thinner)
        # Peaks that a high-water mark revealed: the figure, between which times, how high.
        self.spikes: list[tuple[str, float, float, int]] = []
        self._stage = Span(time_s, reading)
        for figure, level in reading.items():
            self.curves[figure].add(time_s, level.size)

    def observe(
        self, time_s: float, reading: Reading, stack: Stack = (), beat: Beat | None = None
    ) -> Rise | None:
        """Take a reading. Returns a rise if there was enough to ask which line did it."""
        since = self.span.ended_at
        earlier = {figure: gauge.last for figure, gauge in self.span.gauges.items()}
        highs = self.span.observe(time_s, reading)
        self._stage.observe(time_s, reading)
        for figure, high in highs.items():
            size = reading[figure].size
            if figure not in earlier:
                self.curves[figure].add(self.span.started_at, 0)
                self.curves[figure].add(since, 0)
            self.curves[figure].add(time_s, size)
            if high > max(size, earlier.get(figure, 0)) + MIB:
                self._add_spike(figure, since, time_s, high)
        if self.running is None:
            return None
        seen = {figure: gauge.seen for figure, gauge in self.running.span.gauges.items()}
        highs = self.running.span.observe(time_s, reading)
        followed = [figure for figure in highs if is_line_figure(figure)]
        for figure in followed if beat or self.running.attributions else ():
            if figure not in self.running.attributions:
                self.running.attributions[figure] = Attribution(earlier.get(figure, 0))
            tick = Tick(stack, reading[figure].size, highs[figure])
            if beat:
                tick = tick._replace(load=beat.load, late_s=beat.late_s, unseen_s=beat.unseen_s)
            if beat and figure == figures.HOST:
                tick = tick._replace(small_page_bytes=beat.small_page_bytes)
            self.running.attributions[figure].add(tick)
        since_last = max((highs[f] - earlier.get(f, 0) for f in followed), default=0)
        past_peak = max((highs[f] - seen.get(f, 0) for f in followed), default=0)
        # Small ups and downs below the peak so far are the churn of ordinary work.
        notable = since_last > (MIB / 2 if past_peak > 0 else 8 * MIB)
        return Rise(max(0, past_peak)) if notable else None

    def rebase(self, reading: Reading) -> None:
        self.span.rebase(reading)
        self._stage.rebase(reading)
        if self.running:
            self.running.span.rebase(reading)

    def begin_statement(self, line: int | None, source: str, reading: Reading, gpus: Sizes) -> None:
        self.end_statement(gpus)
        self.running = Statement(line, source, Span(self.span.ended_at, reading), gpus)

    def end_statement(self, gpus: Sizes) -> None:
        statement, self.running = self.running, None
        if statement:
            statement.gpus_after = gpus
            statement.shares = {f: a.shares() for f, a in statement.attributions.items()}
            statement.attributions = {}
            self.statements.append(statement)

    def mark(self, name: str, reading: Reading) -> None:
        if len(self.stages) >= MAX_STAGES:
            self.marks_dropped += 1
            return
        at_s = self.span.ended_at - self.span.started_at
        host, committed = self._stage.usage(figures.HOST), self._stage.usage(figures.COMMITTED)
        self.stages.append(Stage(name, at_s, host, committed))
        self._stage = Span(self.span.ended_at, reading)

    def _add_spike(self, figure: str, since: float, until: float, high: int) -> None:
        self.spikes.append((figure, since, until, high))
        if len(self.spikes) > 2 * _MAX_SPIKES:
            # Neighbours merge, so that the spikes stay spread over the whole run.
            self.spikes.sort()
            pairs = zip(self.spikes[::2], self.spikes[1::2], strict=False)
            merged = [self.spikes[-1]]
            for first, second in pairs:
                same = first[0] == second[0]
                merged += [max(first, second, key=lambda s: s[3])] if same else [first, second]
            self.spikes = merged


def is_line_figure(figure: str) -> bool:
    """Lines are measured in resident memory and in each allocator's bytes in use."""
    return figure == figures.HOST or figures.is_tensors(figure)


def status_of(error: BaseException | None) -> Status:
    if error is None:
        return "ok"
    # By name, to spare plain scripts the import of asyncio.
    cancelled = type(error).__name__ == "CancelledError"
    return "interrupted" if cancelled or issubclass(type(error), KeyboardInterrupt) else "error"
