"""The kernel's handle on its recorder: starts it, restarts it, and never waits long for it."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

from jupyter_memmagic.recorder.channel import Channel, ChannelClosed, Message
from jupyter_memmagic.recorder.launch import launch

# Starting NVML takes seconds on a machine whose driver is not kept loaded.
_FIRST_ANSWER_TIMEOUT_S = 8.0
_ANSWER_TIMEOUT_S = 1.0
_QUICK_RESTARTS = 3
_RESTART_PAUSE_S = 30.0

OnAnswer = Callable[[Message], object]


class RecorderClient:
    """`fault` says why answers are missing. It is None while the recorder works."""

    def __init__(self, introduction: Message) -> None:
        self.fault: str | None = None
        self.on_news: OnAnswer = lambda news: None
        self._introduction = introduction
        self._lock = threading.RLock()
        self._channel: Channel | None = None
        self._pid: int | None = None
        self._launches: list[float] = []
        self._expected: dict[int, OnAnswer] = {}
        self._standing: dict[str, Message] = {}
        self._questions = 0
        self._answered_once = self._stalled = self._closed = False
        self._start()

    def tell(self, message: Message, on_answer: OnAnswer | None = None) -> None:
        """Send without waiting. `on_answer` runs during a later call, if an answer comes."""
        with self._lock:
            if on_answer:
                self._questions += 1
                message = {**message, "question": self._questions}
            if not self._send(message):
                self._start()
                if not self._send(message):
                    return
            if on_answer:
                self._expected[self._questions] = on_answer

    def ask(self, message: Message) -> Message | None:
        answers: list[Message] = []
        with self._lock:
            self.tell(message, answers.append)
            self.settle()
        return answers[0] if answers else None

    def stand(self, topic: str, message: Message | None) -> None:
        """Set or withdraw a message that a restarted recorder must be told again."""
        with self._lock:
            if message is None:
                self._standing.pop(topic, None)
            else:
                self._standing[topic] = {**message, "resumed": True}

    def settle(self) -> None:
        """Wait for the answers that are due. A recorder that let us wait once gets no more."""
        with self._lock:
            patience = _ANSWER_TIMEOUT_S if self._answered_once else _FIRST_ANSWER_TIMEOUT_S
            deadline = time.monotonic() + patience
            self._receive(0)
            while self._expected and not self._stalled:
                self._receive(max(0, deadline - time.monotonic()))
                if self._expected and time.monotonic() >= deadline:
                    self._stalled, self.fault = True, "the recorder is not answering"

    def tend(self) -> None:
        """Take in the answers that have come, and restart the recorder if it has died."""
        with self._lock:
            self._receive(0)
            if self._channel is None:
                self._start()

    def close(self, reason: str) -> None:
        with self._lock:
            self._send({"type": "exit", "reason": reason})
            if sys.platform == "win32":
                self._await_goodbye()
            self.abandon()

    def abandon(self) -> None:
        """Let go without a word and without the lock, as a forked child must."""
        self._closed = True
        channel, self._channel = self._channel, None
        if channel:
            channel.close()

    def _await_goodbye(self) -> None:
        """A process that ends resets its TCP connections, and its last words can be lost."""
        deadline = time.monotonic() + _ANSWER_TIMEOUT_S
        while self._channel and not self._stalled and time.monotonic() < deadline:
            self._receive(max(0, deadline - time.monotonic()))

    def _start(self) -> None:
        now = time.monotonic()
        self._launches = [then for then in self._launches if now - then < _RESTART_PAUSE_S]
        if self._closed or len(self._launches) > _QUICK_RESTARTS:
            return
        self._launches.append(now)
        try:
            self._channel = launch()
        except OSError as error:
            self.fault = f"the recorder could not start ({error.strerror or error})"
            return
        self._answered_once = self._stalled = False
        for message in (self._introduction, *self._standing.values()):
            self._send(message)

    def _send(self, message: Message) -> bool:
        if self._channel is None:
            return False
        try:
            self._channel.send(message)
        except ChannelClosed:
            self._lose()
            return False
        return True

    def _receive(self, timeout_s: float) -> None:
        try:
            while self._channel and (messages := self._channel.receive(timeout_s)):
                timeout_s, self._stalled, self.fault = 0, False, None
                for message in messages:
                    self._pid = message.get("pid", self._pid)
                    if "warnings" in message:
                        self.on_news(message)
                    if on_answer := self._expected.pop(message.get("question", 0), None):
                        self._answered_once = True
                        on_answer(message)
        except ChannelClosed:
            self._lose()

    def _lose(self) -> None:
        if self._channel:
            # Only a recorder that still holds its socket is sure to own its pid.
            if self._pid and self._channel.backlogged:
                with contextlib.suppress(OSError):
                    os.kill(self._pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            self._channel.close()
        self._channel = self._pid = None
        self._expected.clear()
        self.fault = "the recorder stopped"
