"""One connection from the sandbox: a CONNECT tunnel, or one plain HTTP request."""

import asyncio
import contextlib
import hmac
import os
import re
import socket
import ssl
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import h11

from sandbox.host.text import printable
from sandbox.runtime.egress.rules import Destination, HostRules, Refused, parse_destination
from sandbox.runtime.egress.upstream import Upstream, Upstreams
from sandbox.runtime.egress.wire import Peer

MOST_CONNECTIONS = 100_000  # in one run's records
_HEAD_SECONDS = 30
_CONNECT_SECONDS = 15
_PLAIN_URL = re.compile(r"(?i)http://([^/?#]*)([^#]*)")
_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"upgrade"}
_CLOSE = (b"connection", b"close")

Headers = list[tuple[bytes, bytes]]
Record = dict[str, Any]


class Terms(NamedTuple):
    """What all of a run's connections share."""

    rules: HostRules
    upstreams: Upstreams
    resolve: Callable[[str], Sequence[str]]  # raises OSError
    credential: bytes | None
    dry_run: bool
    connections: list[Record]
    on_refusal: Callable[[Destination, str], None]


class _Failure(Exception):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class Exchange:
    def __init__(self, terms: Terms, client: Peer) -> None:
        self._terms = terms
        self._client = client
        self._remote: Peer | None = None
        self._record: Record = {}

    async def run(self) -> None:
        try:
            with contextlib.suppress(OSError, h11.ProtocolError):  # one side has gone
                await self._answer()
        finally:
            self._client.close()
            if self._remote:
                self._remote.close()
                self._record |= {"bytes_sent": self._remote.sent, "bytes_received": self._remote.received}

    async def _answer(self) -> None:
        try:
            await self._serve()
        except _Failure as failure:
            self._record["error"] = str(failure)
            await self._reply(failure.status, str(failure))
        await self._client.linger()
        await self._client.flush()

    async def _serve(self) -> None:
        try:
            async with asyncio.timeout(_HEAD_SECONDS):
                request = await self._client.receive()
            if not isinstance(request, h11.Request):
                return
            self._authenticate(request)
            destination, path = _target_of(request)
        except (h11.RemoteProtocolError, ValueError) as error:
            raise _Failure(400, str(error)[:200]) from None
        upstream = self._terms.upstreams.towards(destination, "http" if path else "https")
        self._remote = remote = await self._connect(destination, upstream)
        try:
            if path:
                await self._forward(request, destination, path, remote, upstream)
            else:
                await self._tunnel(destination, remote, upstream)
        except (OSError, h11.ProtocolError):
            if self._client.http.our_state is not h11.SEND_RESPONSE:
                raise
            raise _Failure(502, f"{destination} gave no valid answer") from None

    def _authenticate(self, request: h11.Request) -> None:
        given = dict(request.headers).get(b"proxy-authorization", b"")
        if self._terms.credential and not hmac.compare_digest(given, self._terms.credential):
            raise _Failure(407, "this proxy serves one run, whose http_proxy holds the credential")

    async def _connect(self, destination: Destination, upstream: Upstream | None) -> Peer:
        if len(self._terms.connections) >= MOST_CONNECTIONS:
            raise _Failure(503, f"a run may make {MOST_CONNECTIONS} connections")
        self._record |= destination._asdict() | {"allowed": False, "bytes_sent": 0, "bytes_received": 0}
        self._terms.connections.append(self._record)
        try:
            addresses = await self._addresses(destination)
        except Refused as refusal:
            self._terms.on_refusal(destination, str(refusal))
            raise _Failure(403, str(refusal)) from None
        self._record["allowed"] = True
        routes = [upstream] if upstream else [Upstream(a, destination.port, False, []) for a in addresses]
        cause = "its name does not resolve"
        for route in routes:
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    streams = await asyncio.open_connection(route.host, route.port, ssl=route.tls or None)
            except OSError as error:
                cause = _cause_of(error)
                continue
            self._record["address"] = "upstream proxy" if upstream else route.host
            return Peer(streams, h11.CLIENT)
        raise _Failure(502, f"cannot reach {'the upstream proxy' if upstream else destination}: {cause}")

    async def _addresses(self, destination: Destination) -> list[str]:
        terms = self._terms
        if terms.dry_run:
            raise Refused("a dry run reaches no host")
        terms.rules.check_host(destination)
        if destination.address:
            return terms.rules.permitted(destination, [destination.host])
        try:
            resolved = await asyncio.to_thread(terms.resolve, destination.host)
        except OSError:
            return []  # behind an upstream proxy, often only that can resolve a name
        return terms.rules.permitted(destination, resolved)

    async def _tunnel(self, destination: Destination, remote: Peer, upstream: Upstream | None) -> None:
        client = self._client
        if upstream:
            headers = [(b"host", str(destination).encode()), *upstream.headers]
            await remote.send(h11.Request(method="CONNECT", target=str(destination), headers=headers))
            await remote.send(h11.EndOfMessage())
            while not isinstance(response := await remote.receive(), h11.Response):
                pass
            remote.sent, remote.received = 0, len(remote.http.trailing_data[0])
            if response.status_code // 100 != 2:
                raise _Failure(502, f"the upstream proxy answered {response.status_code}")
        await client.send(h11.Response(status_code=200, headers=[], reason="Connection established"))
        upload = asyncio.create_task(_upload(client, remote))
        try:
            await remote.pass_tunnel(client)
            await upload
        finally:
            upload.cancel()

    async def _forward(
        self,
        request: h11.Request,
        destination: Destination,
        path: str,
        remote: Peer,
        upstream: Upstream | None,
    ) -> None:
        """The connection closes after one request, so no later one can ride on this one's check."""
        client, authority = self._client, str(destination).removesuffix(":80")
        headers = [(b"host", authority.encode()), *_end_to_end(request.headers.raw_items()), _CLOSE]
        if upstream:
            path, headers = f"http://{authority}{path}", headers + upstream.headers
        await remote.send(h11.Request(method=request.method, target=path, headers=headers))
        # Both ways at once: a server may answer before it has read the body.
        upload = asyncio.create_task(_upload_body(client, remote))
        try:
            while not isinstance(response := await remote.receive(), h11.Response):
                if response.status_code == 100 and client.http.they_are_waiting_for_100_continue:
                    await client.send(h11.InformationalResponse(status_code=100, headers=[]))
            headers = [*_end_to_end(response.headers.raw_items()), _CLOSE]
            await client.send(
                h11.Response(status_code=response.status_code, headers=headers, reason=response.reason)
            )
            await remote.pass_body(client)
        finally:
            upload.cancel()
            await asyncio.wait([upload])

    async def _reply(self, status: int, cause: str) -> None:
        # Of a refused CONNECT, most clients show only the status line.
        text = f"sbx: {printable(cause)}".encode("ascii", "replace")
        headers = [(b"content-type", b"text/plain"), (b"content-length", b"%d" % (len(text) + 1)), _CLOSE]
        if status == 407:
            headers.append((b"proxy-authenticate", b'Basic realm="sbx"'))
        await self._client.send(h11.Response(status_code=status, headers=headers, reason=text))
        await self._client.send(h11.Data(data=text + b"\n"))


async def _upload(client: Peer, remote: Peer) -> None:
    try:
        await client.pass_tunnel(remote)
        await remote.flush()
    except OSError:
        remote.close()


async def _upload_body(client: Peer, remote: Peer) -> None:
    try:
        await client.pass_body(remote)
    except (OSError, h11.ProtocolError):
        with contextlib.suppress(OSError):
            remote.end_writing()


def _target_of(request: h11.Request) -> tuple[Destination, str | None]:
    """The path is None for a tunnel."""
    target = request.target.decode("ascii")
    if request.method == b"CONNECT":
        return parse_destination(target), None
    url = _PLAIN_URL.fullmatch(target)
    if not url:
        raise ValueError("a proxy takes CONNECT, or a request for a whole http:// URL")
    return parse_destination(url[1].rpartition("@")[2], 80), "/" + url[2].removeprefix("/")


def _end_to_end(headers: Headers) -> Headers:
    names = {name.lower() for name, _ in headers}
    # Given both, the next hop might frame the body by the one that h11 ignored.
    dropped = _HOP_BY_HOP | {b"host"} | ({b"content-length"} if b"transfer-encoding" in names else set())
    return [h for h in headers if h[0].lower() not in dropped and not h[0].lower().startswith(b"proxy-")]


def _cause_of(error: OSError) -> str:
    if isinstance(error, ssl.SSLError | socket.gaierror):
        return str(error.strerror)
    return os.strerror(error.errno) if error.errno else str(error) or "it timed out"
