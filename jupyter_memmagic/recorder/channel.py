"""JSON messages over a socket. Sending never blocks, so neither side can stall the other."""

import contextlib
import json
import select
import selectors
import socket

from jupyter_memmagic.recorder.messages import KINDS, Message

_MAX_BACKLOG_BYTES = 2**20
# User code may have restored SIGPIPE's default action, which would end the kernel.
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)
# select() cannot watch a descriptor above 1023, and epoll would need one of its own.
_Selector = selectors.PollSelector if hasattr(select, "poll") else selectors.SelectSelector


class ChannelClosed(Exception):
    """The other side is gone, or has stopped reading."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        if connection.family != getattr(socket, "AF_UNIX", None):
            # On Windows a pair is TCP, which would hold a second message back for 200 ms.
            with contextlib.suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection = connection
        self._selector = _Selector()
        self._selector.register(connection, selectors.EVENT_READ)
        self._unsent = b""
        self._unparsed = b""

    @property
    def unsent_bytes(self) -> int:
        return len(self._unsent)

    def send(self, message: Message, wants_answer: bool = False) -> None:
        line = json.dumps([type(message).__name__, message, wants_answer])
        self._unsent += line.encode() + b"\n"
        self._flush()

    def receive(self, timeout_s: float) -> list[tuple[Message, bool]]:
        """Wait up to `timeout_s`, and return each message with whether it wants an answer."""
        with contextlib.suppress(ChannelClosed):  # What the other side sent before it went counts.
            self._flush()
        if b"\n" in self._unparsed:
            return self._parse(b"")
        if not self._selector.select(min(timeout_s, 0.005) if self._unsent else timeout_s):
            return []
        try:
            received = self._connection.recv(65536)
        except BlockingIOError:
            return []
        except OSError as error:
            raise ChannelClosed from error
        if not received:
            raise ChannelClosed
        return self._parse(received)

    def take_in(self) -> None:
        """Keep what has arrived for a later `receive`.

        Over TCP, writing to a side that has closed throws away what it had sent.
        """
        with contextlib.suppress(OSError):
            while received := self._connection.recv(65536):
                self._unparsed += received

    def close(self) -> None:
        try:
            self._connection.close()
        except OSError:  # User code closed the descriptor.
            return

    def _parse(self, received: bytes) -> list[tuple[Message, bool]]:
        *lines, self._unparsed = (self._unparsed + received).split(b"\n")
        return [(KINDS[kind](*fields), asks) for kind, fields, asks in map(json.loads, lines)]

    def _flush(self) -> None:
        try:
            while self._unsent:
                self._unsent = self._unsent[self._connection.send(self._unsent, _NO_SIGPIPE) :]
        except BlockingIOError:
            if len(self._unsent) > _MAX_BACKLOG_BYTES:
                raise ChannelClosed from None
        except OSError as error:
            self._unsent = b""
            raise ChannelClosed from error
