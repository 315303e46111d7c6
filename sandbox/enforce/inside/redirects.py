"""Connections to what the Plan lists, from clients that know of no proxy.

The caller's own socket is connected to a listener that lasts for this one call, and sbx is handed the
other end. So no port is held, and the run needs no capability, route or address.
"""

from __future__ import annotations

import _socket
import _thread
import errno
import os
import struct

from . import kernel, listeners
from .calls import Call, Held, as_int, details_of, failure
from .channel import hand_over

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LARGEST_ADDRESS = 128
_ACCEPT_SECONDS = 5


def host_of(address: bytes) -> bytes:
    """Of a sockaddr_in or a sockaddr_in6. An IPv4 address is four bytes in both."""
    is_ipv4 = struct.unpack_from("H", address)[0] == _socket.AF_INET
    return address[4:8] if is_ipv4 else address[8:24].removeprefix(listeners.MAPPED)


def is_loopback(host: bytes) -> bool:
    """The unspecified address counts: connecting to it means this host."""
    return (len(host) == 4 and host[0] == 127) or host in (bytes(4), bytes(16), bytes(15) + b"\1")


class Redirects:
    def __init__(self, setup: dict[str, Any]) -> None:
        """A service is known by its number in the Plan, so of what the run says only a port reaches sbx."""
        self._by_address: dict[tuple[bytes, int], int] = setup["addresses"]
        self._by_path: dict[bytes, int] = setup["paths"]
        self._outward, outward = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self._inward, inward = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self._has_ports: bool = setup["ports"]
        self.for_sbx = [outward.detach(), inward.detach()]

    def start(self) -> None:
        if self._has_ports:
            _thread.start_new_thread(self._make_sockets, ())

    def _make_sockets(self) -> None:
        """sbx reaches the run's ports with sockets that are made in the run's network."""
        while family := self._inward.recv(1):
            try:
                made = Held(_socket.socket(family[0]).detach())
                hand_over(self._inward, b".", made.descriptor)
                del made
            except OSError:
                hand_over(self._inward, b".")

    def service_at(self, call: Call, address: bytes) -> bytes | None:
        """The message that tells sbx of it."""
        number = self._number_at(call, address)
        return None if number is None else number.to_bytes(4) + address[2:4]

    def _number_at(self, call: Call, address: bytes) -> int | None:
        family = struct.unpack_from("H", address)[0]
        if family in (_socket.AF_INET, _socket.AF_INET6):
            host, port = host_of(address), int.from_bytes(address[2:4])
            return self._by_address.get((host, port), self._by_address.get((host, 0)))
        path = address[2:].partition(b"\0")[0]
        if family != _socket.AF_UNIX or not path or not self._by_path:
            return None
        if not path.startswith(b"/"):
            path = b"%s/%s" % (os.readlink(call.own_path(b"cwd")), path)
        return self._by_path.get(os.path.normpath(path), self._by_path.get(os.path.realpath(path)))

    def connect_in_namespace(self, call: Call) -> None:
        """Where the run has a network of its own, any call can safely be left to the kernel."""
        try:
            size = as_int(call.arguments[2])
            address = call.read(call.arguments[1], size) if 2 < size <= _LARGEST_ADDRESS else bytes(2)
            service = self.service_at(call, address)
            client = None if service is None else _socket_of(call)
        except OSError:
            client = None
        if client is None or service is None:
            return call.leave_to_kernel()
        try:
            is_own = (
                client.family != _socket.AF_UNIX
                and is_loopback(host_of(address))
                and listeners.on_port(address[2:4])
            )
            fits = client.type == _socket.SOCK_STREAM and client.family == struct.unpack_from("H", address)[0]
            if is_own or not fits:
                return call.leave_to_kernel()
            self.redirect(client, service)
        finally:
            client.close()
        return call.answer()

    def redirect(self, client: _socket.socket, service: bytes) -> None:
        if _is_connected(client):
            raise failure(errno.EISCONN)
        is_unix = client.family == _socket.AF_UNIX
        listener = _socket.socket(_socket.AF_UNIX if is_unix else _socket.AF_INET)
        try:
            listener.bind(b"" if is_unix else ("127.0.0.1", 0))  # the kernel picks the name or the port
            listener.listen()
            listener.settimeout(_ACCEPT_SECONDS)
            place = listener.getsockname()
            if client.family == _socket.AF_INET6:
                if client.getsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY):
                    client.setsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY, 0)
                place = ("::ffff:127.0.0.1", place[1])
            if (code := client.connect_ex(place)) not in (0, errno.EINPROGRESS):
                raise failure(code)
            while not self._pass_on(listener, client, service):
                pass
        finally:
            listener.close()

    def _pass_on(self, listener: Any, client: _socket.socket, service: bytes) -> bool:
        """Without a network namespace another process could have connected first."""
        descriptor, peer = listener._accept()
        accepted = _socket.socket(fileno=descriptor)
        try:
            if client.family == _socket.AF_UNIX:
                maker = accepted.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
                is_ours = struct.unpack_from("i", maker)[0] == os.getpid()
            else:
                host, port = client.getsockname()[:2]
                is_ours = peer == (host.removeprefix("::ffff:"), port)
            if is_ours:
                hand_over(self._outward, service, descriptor)
            return bool(is_ours)
        finally:
            accepted.close()


def _is_connected(client: _socket.socket) -> bool:
    try:
        client.getpeername()
    except OSError:
        return False
    return True


def _socket_of(call: Call) -> _socket.socket:
    process = int(details_of(call.open_own(b"status", os.O_RDONLY))[b"Tgid"])
    copy = kernel.copy_descriptor(process, as_int(call.arguments[0]))
    try:
        return _socket.socket(fileno=copy)
    except OSError:  # it is no socket
        os.close(copy)
        raise
