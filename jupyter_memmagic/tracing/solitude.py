"""Spares a kernel that has no children and uses no GPU the wait for its recorder."""

from jupyter_memmagic.probes.process import has_children
from jupyter_memmagic.probes.shm import read_shm
from jupyter_memmagic.recorder.channel import Message
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.tracing.recording import Recording

_TOO_BRIEF_TO_SAMPLE_S = 0.002


class Solitude:
    """While the kernel is alone, it knows all that the recorder would answer."""

    def __init__(self) -> None:
        # The recorder's summary of the latest trace, if that left the kernel alone.
        self._summary: Message | None = None
        self._start: tuple[int, Sizes] = (0, {})

    def doubt(self) -> None:
        """A trace has ended whose summary is still to come."""
        self._summary = None

    def learn(self, summary: Message) -> None:
        alone = summary["after"].get(figures.CHILDREN) == 0 and summary["gpus_unused"]
        self._summary = summary if alone else None

    def foresee_start(self, number: int) -> Sizes | None:
        """The recorder's figures as a trace begins, or None if it must be asked."""
        if self._summary is None or has_children():
            return None
        self._start = (number, _sizes(self._summary))
        return self._start[1]

    def foresee_summary(self, recording: Recording) -> Message | None:
        """What the recorder would say of a trace too brief to sample."""
        (number, before), last, span = self._start, self._summary, recording.span
        if number != recording.number or span.ended_at - span.started_at > _TOO_BRIEF_TO_SAMPLE_S:
            return None
        if last is None or last["gpus"] or has_children() is not False:
            return None
        after = _sizes(last)
        curves = {
            f: [(span.started_at, before.get(f, s)), (span.ended_at, s)] for f, s in after.items()
        }
        return last | {"before": before, "after": after, "curves": curves}


def _sizes(last: Message) -> Sizes:
    sizes = {figure: 0 for figure in last["after"] if figure.endswith(figures.OURS)}
    shm = read_shm()
    return sizes | {figures.CHILDREN: 0} | ({figures.SHM: shm.used} if shm else {})
