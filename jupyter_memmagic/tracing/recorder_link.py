"""What a tracer tells its recorder, and asks of it."""

import os
import socket
import time
from collections.abc import Callable

from jupyter_memmagic.probes.death import process_table
from jupyter_memmagic.probes.limits import declared_limits
from jupyter_memmagic.recorder.channel import Message
from jupyter_memmagic.recorder.client import OnAnswer, RecorderClient
from jupyter_memmagic.recorder.digest import new_row
from jupyter_memmagic.recorder.store import new_journal_path
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.trace import Status
from jupyter_memmagic.records.usage import movement
from jupyter_memmagic.tracing.recording import Recording, Subject, is_line_figure
from jupyter_memmagic.tracing.solitude import Solitude

_MAX_SOURCE_CHARACTERS = 20_000
_TEND_INTERVAL_S = 0.2
_CHILDREN_INTERVAL_S = 0.1


class RecorderLink:
    """Only the outermost trace, usually the cell, goes into the journal."""

    def __init__(self, kernel_id: str | None) -> None:
        self.journal_path = new_journal_path()
        header = new_row(
            "header",
            pid=os.getpid(),
            host=socket.gethostname(),
            process_table=process_table(),
            kernel_id=kernel_id,
            notebook=os.environ.get("JPY_SESSION_NAME"),
            directory=_working_directory(),
        )
        hello = {"type": "hello", "journal": str(self.journal_path), "header": header}
        self._client = RecorderClient(hello)
        self._journalled: int | None = None
        self._has_gpus = False
        self._solitude = Solitude()
        self._last_ended = 0
        self._declared = declared_limits()
        self._told_journal_fault: str | None = None
        self._told_line = (0, 0)
        self._statement: int | None = None
        self.children_bytes = 0
        self._children_asked_at = 0.0
        self._tended_at = 0.0
        self._cards: list[Message] | None = None
        self._client.tell({"type": "cards"}, self._receive_cards)

    @property
    def fault(self) -> str | None:
        return self._client.fault

    def cards(self) -> list[Message]:
        """The recorder's GPUs. The first cell can be quicker than the recorder's start."""
        if self._cards is None:
            self._client.settle()
        return self._cards or []

    def begin(self, number: int, subject: Subject, resident: int | None, outermost: bool) -> Sizes:
        """Returns the GPU figures at the start of a detailed trace."""
        message: Message = {"type": "begin", "id": number, "exact": subject.detailed}
        if outermost:
            self._journalled, self._statement = number, None
            message["row"] = new_row(
                "begin",
                id=number,
                execution_count=subject.execution_count,
                cell_id=subject.cell_id,
                label=subject.label,
                host_bytes=resident,
                source=subject.source[:_MAX_SOURCE_CHARACTERS],
            )
        # Answers must not pile up while quick cells leave the companion no turn.
        if subject.detailed or number % 16 == 0:
            self._client.tend()
        sizes = {}
        if not subject.detailed:
            self._client.tell(message | {"nap": True})
        elif outermost and (known := self._solitude.foresee_start(number)):
            self._has_gpus = False
            self._client.tell(message | {"exact": False, "known": known, "nap": True})
        else:
            sizes = self._gpu_sizes(self._client.ask(message))
        self._client.stand(f"begin {number}", message)
        return sizes

    def line(self, number: int, line: int, source: str, is_statement: bool = False) -> None:
        if number == self._journalled and is_statement:
            self._statement = line
        if number == self._journalled and self._told_line != (number, line):
            self._told_line = (number, line)
            self.note("line", id=number, line=line, source=source, statement=self._statement)

    def note(self, kind: str, **content: object) -> None:
        """Put a row in the journal that holds until the next of its kind."""
        message = {"type": "note", "row": new_row(kind, **content)}
        self._client.tell(message)
        self._client.stand(kind, message)

    def gpu_sizes(self) -> Sizes:
        return self._gpu_sizes(self._client.ask({"type": "gpus"})) if self._has_gpus else {}

    def end(self, recording: Recording, status: Status, on_summary: OnAnswer) -> None:
        number = recording.number
        message: Message = {"type": "end", "id": number, "exact": recording.subject.detailed}
        if number == self._journalled:
            host = recording.span.usage(figures.HOST)
            on_gpus = [f for f in recording.span.gauges if f != figures.HOST and is_line_figure(f)]
            gpu = max(map(recording.span.usage, on_gpus), key=movement, default=None)
            usages = {"host": host.to_dict(), "gpu": gpu and gpu.to_dict()}
            message["row"] = new_row("end", id=number, status=status, **usages)
            self._journalled = None
            self._client.stand("line", None)
        self._client.stand(f"begin {number}", None)
        if not self.fault and (summary := self._solitude.foresee_summary(recording)):
            self._client.tell(message | {"exact": False})
            on_summary(summary)
            return

        def receive(summary: Message) -> None:
            self._receive_cards(summary)
            if self._last_ended == number:
                self._solitude.learn(summary)
            on_summary(summary)

        self._last_ended = number
        self._solitude.doubt()
        self._client.tell(message, receive)

    def new_journal_fault(self, summary: Message) -> list[str]:
        """No figure depends on the journal, so its fault is told once."""
        fault, told = summary["journal_fault"], self._told_journal_fault
        self._told_journal_fault = fault
        return [fault] if fault and fault != told else []

    def listen(self, on_warnings: Callable[[list[Message]], None]) -> None:
        self._client.on_news = lambda news: on_warnings(news["warnings"])

    def recent_children_bytes(self) -> int:
        """Never waits: the answer to this call's question serves a later call."""

        def receive(answer: Message) -> None:
            self.children_bytes = answer["sizes"].get(figures.CHILDREN, 0)

        if time.monotonic() - self._children_asked_at > _CHILDREN_INTERVAL_S:
            self._children_asked_at = time.monotonic()
            self._client.tend()
            self._client.tell({"type": "sizes"}, receive)
        return self.children_bytes

    def settle(self) -> None:
        self._client.settle()

    def catch_up(self) -> None:
        """Wait until the recorder has dealt with all that it was told."""
        self._client.ask({"type": "cards"})

    def tend(self) -> None:
        if time.monotonic() - self._tended_at > _TEND_INTERVAL_S:
            self._tended_at = time.monotonic()
            self._client.tend()
            self._tell_declared_limits()

    def close(self, reason: str) -> None:
        self._client.close(reason)

    def abandon(self) -> None:
        self._client.abandon()

    def _tell_declared_limits(self) -> None:
        """The recorder has the environment as it was when the extension loaded."""
        if (declared := declared_limits()) != self._declared:
            self._declared = declared
            self._client.tell({"type": "declared", "variables": declared})

    def _receive_cards(self, answer: Message) -> None:
        self._cards = answer["gpus"]

    def _gpu_sizes(self, answer: Message | None) -> Sizes:
        sizes = answer["sizes"] if answer else {}
        on_gpus = {f: size for f, size in sizes.items() if figures.split_gpu_figure(f)}
        # Asking costs a round trip a statement, which an unused integrated GPU is not worth.
        self._has_gpus = bool(on_gpus) and not (answer and answer.get("gpus_unused"))
        return on_gpus


def _working_directory() -> str | None:
    try:
        return os.getcwd()
    except OSError:  # It has been deleted.
        return None
