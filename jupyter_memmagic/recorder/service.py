"""The recorder process: samples the kernel, answers its questions, and exits when it does."""

import contextlib
import os
import signal
import socket
import sys
import time
from collections import defaultdict
from pathlib import Path

from jupyter_memmagic.recorder.channel import Channel, ChannelClosed, Message
from jupyter_memmagic.recorder.sampler import Sampler
from jupyter_memmagic.recorder.scribe import Scribe
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.curve import Thinner
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.usage import Usage

_BUSY_INTERVAL_S = 0.05
_IDLE_INTERVAL_S = 1.0
# Waking us costs the kernel 0.2 ms, so the rest of a quick cell is picked up in one go.
_NAP_S = 0.002
_FIRST_READING_PATIENCE_S = 6.0
# For each slow source: when the kernel waits for the answer, and when it does not.
_PATIENCE_S = 0.4
_QUIET_PATIENCE_S = 0.05


class _Span:
    """What was sampled while one trace was open. A resumed one has lost its start."""

    def __init__(self, before: Sizes | None) -> None:
        self.before = before
        self.copied = 0
        self.curves: dict[str, Thinner] = defaultdict(Thinner)


class Service:
    def __init__(self, pid: int, channel: Channel) -> None:
        self._channel = channel
        self._sampler = Sampler(pid)
        self._scribe: Scribe | None = None
        self._spans: dict[int, _Span] = {}
        self._sampled_at = 0.0

    def run(self) -> None:
        reason = "died"
        self._channel.take_in()
        with contextlib.suppress(ChannelClosed):  # A kernel that is dead already has left messages.
            self._channel.send({"pid": os.getpid()})
        with contextlib.suppress(ChannelClosed):
            reason = self._serve()
        evidence = self._sampler.signs_of_death() if reason == "died" else {}
        if self._scribe:
            self._scribe.close(reason, evidence)

    def _serve(self) -> str:
        self._sample()
        # A forked worker can keep the socket open, so its end is not the only sign of death.
        while self._sampler.kernel_is_alive():
            due = self._sampled_at + (_BUSY_INTERVAL_S if self._spans else _IDLE_INTERVAL_S)
            messages = self._channel.receive(max(0, due - time.monotonic()))
            if reason := self._handle_until_exit(messages):
                return reason
            if messages and messages[0].get("nap"):
                time.sleep(_NAP_S)
            if time.monotonic() >= due:
                self._sample()
        return self._last_words()

    def _last_words(self) -> str:
        """A kernel may speak and end between two of our turns."""
        while messages := self._channel.receive(0):
            if reason := self._handle_until_exit(messages):
                return reason
        return "died"

    def _handle_until_exit(self, messages: list[Message]) -> str | None:
        """Returns the reason, if the kernel said goodbye."""
        for message in messages:
            if message["type"] == "exit":
                return str(message["reason"])
            self._handle(message)
        return None

    def _handle(self, message: Message) -> None:
        kind, answer = message["type"], {}
        if kind == "hello":
            path = Path(message["journal"])
            self._scribe = Scribe(path, message["header"], self._sampler, self._warn)
            self._sampler.refresh(_FIRST_READING_PATIENCE_S, insist=True)
        if self._scribe and "row" in message:
            self._scribe.note(self._with_sampled_peak(message["row"]))
        if kind == "begin":
            answer = self._begin(message)
        elif kind == "gpus":
            self._sampler.refresh(_PATIENCE_S, insist=True, children=False)
            answer = {"sizes": self._sample()}
        elif kind == "sizes":
            answer = {"sizes": self._sample()}
        elif kind == "cards":
            answer = {"gpus": self._sampler.gpus.describe()}
            self._sample(settled=True)
        elif kind == "declared":
            self._sampler.declare(message["variables"])
        elif kind == "end":
            answer = self._end(message)
        if "question" in message:
            with contextlib.suppress(ChannelClosed):  # The kernel's last messages still count.
                self._channel.send({**answer, "question": message["question"]})

    def _warn(self, items: list[Message]) -> None:
        with contextlib.suppress(ChannelClosed):
            self._channel.send({"warnings": items})

    def _with_sampled_peak(self, row: Message) -> Message:
        """A quiet cell's peak may be one that only we saw."""
        span = self._spans.get(row["id"]) if row["type"] == "end" else None
        if span is None or row["host"]["peak_exact"] or row["host"]["peak_bytes"] is None:
            return row
        host, sampled = row["host"], (size for _, size in span.curves[figures.HOST].points())
        peak = max([host["peak_bytes"], *sampled])
        return {**row, "host": Usage(host["before_bytes"], host["after_bytes"], peak).to_dict()}

    def _begin(self, message: Message) -> Message:
        if message["exact"]:
            self._sampler.refresh(_PATIENCE_S, insist=True)
        span = self._spans[message["id"]] = _Span(None)
        sizes = self._sample()
        span.before = None if message.get("resumed") else sizes | message.get("known", {})
        self._sampler.set_busy(True)
        return {"sizes": sizes, "gpus_unused": self._sampler.gpus.are_unused(sizes)}

    def _end(self, message: Message) -> Message:
        exact = message["exact"]
        self._sampler.refresh(_PATIENCE_S if exact else _QUIET_PATIENCE_S, insist=exact)
        after = self._sample(settled=True)
        span = self._spans.pop(message["id"], None) or _Span(None)
        self._sampler.set_busy(bool(self._spans))
        trusted = self._sampler.gpus.is_trusted
        limit = None if exact else self._sampler.limit()
        return {
            "before": span.before and {f: size for f, size in span.before.items() if trusted(f)},
            "after": {figure: size for figure, size in after.items() if trusted(figure)},
            "curves": {f: curve.points() for f, curve in span.curves.items() if trusted(f)},
            "limit": limit and limit.to_dict(),
            "copied": span.copied,
            "children_exact": self._sampler.children.exact,
            "gpus": self._sampler.gpus.describe(),
            "gpus_unused": self._sampler.gpus.are_unused(after),
            "faults": self._sampler.faults(),
            "journal_fault": self._scribe and self._scribe.fault,
        }

    def _sample(self, settled: bool = False) -> Sizes:
        sizes, spike = self._sampler.sample()
        self._sampled_at = now = time.monotonic()
        for span in self._spans.values():
            span.copied = max(span.copied, self._sampler.children.copied)
            for figure, size in sizes.items():
                span.curves[figure].add(now, size)
        if self._scribe and (figures.HOST in sizes or self._sampler.kernel_is_alive()):
            self._scribe.sample(sizes, spike, settled)
        return sizes


def _connection(descriptor: int) -> socket.socket:
    if sys.platform == "win32":
        return socket.fromshare(sys.stdin.buffer.read())
    return socket.socket(fileno=descriptor)


def main(pid: int, descriptor: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        # Woken by a message, a batch process does not take the kernel's core from it.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        Service(pid, Channel(_connection(descriptor))).run()
    finally:
        os._exit(0)  # A thread may be stuck in a driver.
