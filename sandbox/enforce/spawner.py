"""Commands in a running sandbox: sbx's side of the conversation with inside/session.py."""

import contextlib
import os
import socket
import threading
from collections.abc import Sequence
from typing import Any

from sandbox.enforce.inside.channel import receive, send
from sandbox.enforce.process import Exit, blocking, cannot_execute
from sandbox.host.errors import LIMIT_REACHED, SbxError

_MOST_IDLE = 4


class Lost(Exception):
    """A command's keeper is gone, alone or with the session."""


class Spawner:
    """Safe from several threads. `theirs` is the stdin of the sandbox's keeper."""

    def __init__(self) -> None:
        self._requests, self.theirs = map(blocking, socket.socketpair())
        self._idle: list[socket.socket] = []  # the channels of keepers that have no tree

    def spawn(self, name: str, order: dict[str, Any], streams: Sequence[int]) -> "Tree":
        """A fourth stream becomes the controlling terminal. Raises Lost, or SbxError if nothing ran."""
        channel = self._deliver(order, streams)
        try:
            kind, *body = receive(channel.fileno())
        except BaseException:
            channel.close()  # which ends the command
            raise
        if kind == "started":
            return Tree(self, channel)
        channel.close()
        if kind == "cannot-execute":
            raise cannot_execute(name, body[0])
        if kind == "cannot-enter":
            raise SbxError(
                f"cannot enter {order['cwd']} in the session: {os.strerror(body[0])}",
                "Choose a directory that the task may read.",
            )
        if kind == "no-terminal":
            raise SbxError(
                f"{name} cannot take the terminal as its own: {os.strerror(body[0])}", "Give it a new pty."
            )
        if kind == "failed":
            raise SbxError(f"{name} could not be started: {body[0]}", "End some of the session's commands.")
        raise Lost

    def _deliver(self, order: dict[str, Any], streams: Sequence[int]) -> socket.socket:
        while True:
            try:
                channel, is_new = self._idle.pop(), False
            except IndexError:
                channel, is_new = self._new_keeper(), True
            try:
                send(channel.fileno(), "run", order)
                socket.send_fds(channel, [b"."], streams)
                return channel
            except ConnectionError:  # without the streams it started nothing
                if is_new:
                    return channel  # which says why
                channel.close()

    def _new_keeper(self) -> socket.socket:
        ours, theirs = map(blocking, socket.socketpair())
        with theirs, contextlib.suppress(OSError):  # a dead spawner shows in the first reply
            socket.send_fds(self._requests, [b"."], [theirs.fileno()])
        return ours

    def take_back(self, channel: socket.socket) -> None:
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(channel)
        else:
            channel.close()

    def dismiss(self) -> None:
        """The spawner ends, and every tree with it, even if the sandbox's keeper was killed."""
        with contextlib.suppress(OSError):
            self._requests.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        for channel in (self._requests, self.theirs, *self._idle):
            channel.close()


class Tree:
    """A command, and every process that it starts."""

    def __init__(self, spawner: Spawner, channel: socket.socket) -> None:
        self._spawner = spawner
        self._channel: int | None = channel.detach()  # open for as long as somebody can still kill the tree
        self._lock = threading.Lock()

    def __del__(self) -> None:
        if self._channel is not None:
            os.close(self._channel)

    def tell(self, *message: Any) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._channel is not None:
                send(self._channel, *message)

    def wait(self) -> Exit:
        """Until the command's own process ends. Call it once. Raises Lost."""
        assert self._channel is not None
        kind, *body = receive(self._channel)
        if kind != "exited":
            with self._lock:  # now, since the error that is raised for it keeps this object alive
                os.close(self._channel)
                self._channel = None
            raise Lost
        status, largest, cpu, is_late, is_free = body
        if is_free:
            with self._lock:
                self._spawner.take_back(blocking(socket.socket(fileno=self._channel)))
                self._channel = None
        return Exit(LIMIT_REACHED if is_late else status, largest * 1024, cpu, "timeout" if is_late else None)

    def wait_for_the_rest(self) -> None:
        """After `wait`, until what the command left is gone too. Its keeper then ends."""
        if self._channel is not None:
            receive(self._channel)
