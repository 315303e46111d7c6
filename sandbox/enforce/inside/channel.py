"""Messages between sbx and a keeper. The command never holds this socket."""

import _socket
import marshal
import posix as os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CONTROL = 3  # where a keeper finds it
HOST = "/host"  # and the host's tree, until it has made the mounts
BASIC_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")  # in every sandbox's /dev


def send(descriptor: int, *message: "Any") -> None:
    body = marshal.dumps(message)
    rest = memoryview(len(body).to_bytes(4) + body)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def receive(descriptor: int) -> "tuple[Any, ...]":
    """The next message, or ("closed",) once the other side is gone."""
    try:
        message: tuple[Any, ...] = marshal.loads(_read(descriptor, int.from_bytes(_read(descriptor, 4))))
    except (EOFError, ConnectionError):
        return ("closed",)
    return message


def hand_over(channel: _socket.socket, message: bytes, *descriptors: int) -> None:
    rights = b"".join(descriptor.to_bytes(4, sys.byteorder) for descriptor in descriptors)
    channel.sendmsg([message], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)] if rights else [])


def take_over(channel: _socket.socket) -> list[int]:
    """The descriptors, five at most, that were handed over with the next byte."""
    rights = b"".join(data for _, _, data in channel.recvmsg(1, _socket.CMSG_SPACE(20))[1])
    descriptors = list(memoryview(rights).cast("i"))
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return descriptors


def _read(descriptor: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        chunk = os.read(descriptor, size - len(data))
        if not chunk:
            raise EOFError
        data += chunk
    return data
