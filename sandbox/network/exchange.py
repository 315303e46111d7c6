"""One connection from the sandbox: a tunnel, or requests that are read, checked and passed on."""

import asyncio
import contextlib
import hmac
from collections.abc import AsyncIterator, Awaitable, Callable

import h11

from sandbox.host.text import printable
from sandbox.network import messages
from sandbox.network.credentials import Swap, keys_for
from sandbox.network.gate import Failure, ProxyConfig, put_on_record
from sandbox.network.link import Link
from sandbox.network.messages import WEBSOCKET, Origin, end_to_end
from sandbox.network.rules import Destination, Refused, parse_destination
from sandbox.network.wire import Peer

_HEAD_SECONDS = 30
_PAUSE_SECONDS = 0.05
_CLOSE = (b"connection", b"close")


class Exchange:
    def __init__(self, config: ProxyConfig, client: Peer, destination: Destination | None = None) -> None:
        """With a `destination`, the client believes that it is connected there, and asks for nothing."""
        self._config = config
        self._client = client
        self._direct = destination
        self._link: Link | None = None

    async def run(self) -> None:
        try:
            with contextlib.suppress(OSError, h11.ProtocolError):  # one side has gone
                await self._answer()
            await self._client.linger()
        finally:
            self._client.close()
            if self._link:
                self._link.close()

    async def _answer(self) -> None:
        try:
            await self._serve()
        except Failure as failure:
            if self._link:
                self._link.record["error"] = str(failure)
            if not self._direct or self._client.http.their_state is not h11.IDLE:  # it speaks HTTP
                await self._reply(failure.status, str(failure))
            elif failure.status == 502:  # the client sees only a connection that closes
                self._config.on_failure(self._direct, failure.cause)

    async def _serve(self) -> None:
        if self._direct:
            return await self._connect(self._direct)
        async with asyncio.timeout(_HEAD_SECONDS):
            request = await self._next_request()
        if not request or request.method != b"CONNECT":
            return await self._pass_requests(request, None)
        self._authenticate(request)
        try:
            destination = parse_destination(request.target.decode("ascii"))
        except ValueError as error:
            raise Failure(400, str(error)[:200]) from None
        return await self._connect(destination)

    async def _next_request(self) -> h11.Request | None:
        try:
            event = await self._client.receive()
        except h11.RemoteProtocolError as error:
            raise Failure(400, str(error)[:200]) from None
        return event if isinstance(event, h11.Request) else None

    def _authenticate(self, request: h11.Request) -> None:
        given = dict(request.headers).get(b"proxy-authorization", b"")
        if self._config.credential and not hmac.compare_digest(given, self._config.credential):
            raise Failure(407, "this proxy serves one run, whose http_proxy holds the credential")

    def _new_link(self, destination: Destination) -> Link:
        if self._link:
            self._link.close()
        self._link = Link(self._config, destination)
        return self._link

    async def _connect(self, destination: Destination) -> None:
        client, link = self._client, self._new_link(destination)
        await link.admit()
        remote = None if self._config.opens(destination) else await link.open()
        if not self._direct:
            await client.send(h11.Response(status_code=200, headers=[], reason="Connection established"))
        if remote:
            return await _tunnel(client, remote)
        origin = Origin("https" if await client.begins_with_tls() else "http", destination)
        if origin.scheme == "https":
            assert self._config.certify
            try:
                await client.start_tls(self._config.certify(destination))
            except OSError:
                link.record["error"] = "the client broke off TLS: it may not trust the run's authority"
                return None
        try:
            request = await self._next_request()
        except Failure:  # ssh or psql, which would not show the answer
            cause = "it has a credential or rules, so it takes only HTTP/1.1; give those their port"
            raise self._refusal(link, cause) from None
        return await self._pass_requests(request, origin)

    async def _pass_requests(self, request: h11.Request | None, opened: Origin | None) -> None:
        """Each request passes the checks by itself, so none can ride on an earlier one's."""
        while request:
            if not opened:
                self._authenticate(request)
            try:
                origin, target = messages.target_of(request, opened)
            except ValueError as error:
                raise Failure(400, str(error)[:200]) from None
            link = await self._link_to(origin)
            if self._config.opens(origin.destination):
                try:
                    target = messages.check_request(self._config.rules, request, origin.destination, target)
                except Refused as refusal:
                    raise self._refusal(link, str(refusal)) from None
            await self._forward(request, origin, target, link)
            if not self._client.next_cycle():
                return
            request = await self._next_request()

    async def _link_to(self, origin: Origin) -> Link:
        link = self._link
        is_same = link and link.destination == origin.destination and link.scheme in ("", origin.scheme)
        if (
            not link
            or not is_same
            or (link.remote and not (link.remote.next_cycle() and link.remote.is_idle))
        ):
            link = self._new_link(origin.destination)
            await link.admit()
        return link

    def _refusal(self, link: Link, cause: str) -> Failure:
        if link.record.get("requests"):  # those were allowed, and their record stands
            link = self._new_link(link.destination)
            put_on_record(self._config, link.record, link.destination)
        link.record["allowed"] = False
        self._config.on_refusal(link.destination, cause)
        return Failure(403, cause)

    async def _forward(self, request: h11.Request, origin: Origin, target: str, link: Link) -> None:
        client, is_reused = self._client, link.remote is not None
        remote = link.remote or await link.open(origin.scheme)
        swap = Swap(keys_for(self._config.keys, origin.destination))
        headers = [(b"host", origin.authority.encode()), *swap.outward(end_to_end(request))]
        if swap.used and link.why_no_key:
            raise self._refusal(link, f"{min(swap.used)} is withheld: {link.why_no_key}")
        closing = [] if self._config.opens(origin.destination) else [_CLOSE]
        if not closing:
            link.record["requests"] = link.record.get("requests", 0) + 1
        if swap.used:
            link.record["credentials"] = sorted({*link.record.get("credentials", ()), *swap.used})
        headers += WEBSOCKET if messages.is_websocket(request) else closing
        if link.forwarder:
            target, headers = f"http://{origin.authority}{target}", headers + link.forwarder.headers
        try:
            await remote.send(h11.Request(method=request.method, target=target, headers=headers))
            async with contextlib.AsyncExitStack() as stack:
                if messages.has_body(request):
                    await stack.enter_async_context(_uploading(client.pass_body, remote))
                else:
                    await client.pass_body(remote)
                is_upgraded = await self._pass_response(remote, link, swap, closing)
        except (OSError, h11.ProtocolError):
            # A server may close a kept connection at any moment. Clients know that, and try again.
            if is_reused or client.http.our_state is not h11.SEND_RESPONSE:
                raise
            raise Failure(502, f"{origin.destination} gave no valid answer") from None
        if is_upgraded:
            await _tunnel(client, remote)

    async def _pass_response(
        self, remote: Peer, link: Link, swap: Swap, closing: list[tuple[bytes, bytes]]
    ) -> bool:
        """Returns whether a WebSocket follows."""
        client = self._client
        while True:
            response = await remote.receive()
            status, reason = response.status_code, swap.inward(response.reason)
            headers = [(swap.inward(name), swap.inward(value)) for name, value in end_to_end(response)]
            if status == 101:
                if not messages.is_websocket(response):
                    raise Failure(502, f"{link.destination} switched to another protocol than WebSocket")
                headers += WEBSOCKET
                await client.send(h11.InformationalResponse(status_code=101, headers=headers, reason=reason))
                return True
            if status >= 200:
                break
            if status == 100 and client.http.they_are_waiting_for_100_continue:
                await client.send(h11.InformationalResponse(status_code=100, headers=[]))
        if link.forwarder and status == 407:  # the command would take it for sbx's own
            raise Failure(502, "the upstream proxy answered 407")
        head = h11.Response(status_code=status, headers=headers + closing, reason=reason)
        await _pass_download(remote, client, head, swap)
        return False

    async def _reply(self, status: int, cause: str) -> None:
        # Of a refused CONNECT, most clients show only the status line.
        text = f"sbx: {printable(cause)}".encode("ascii", "replace")
        headers = [(b"content-type", b"text/plain"), (b"content-length", b"%d" % (len(text) + 1)), _CLOSE]
        if status == 407:
            headers.append((b"proxy-authenticate", b'Basic realm="sbx"'))
        await self._client.send(h11.Response(status_code=status, headers=headers, reason=text))
        await self._client.send(h11.Data(data=text + b"\n"))


async def _pass_download(remote: Peer, client: Peer, head: h11.Response, swap: Swap) -> None:
    """What has arrived goes on in one write, before sbx waits for more."""
    ready: list[h11.Event] = [head]
    while not isinstance(event := remote.http.next_event(), h11.EndOfMessage):
        if isinstance(event, h11.Data):
            ready.append(h11.Data(data=swap.feed(event.data)))
            continue
        await client.send(*ready)
        ready.clear()
        if swap.is_holding and await remote.is_silent_for(_PAUSE_SECONDS):
            await client.send(h11.Data(data=swap.pause()))
        remote.http.receive_data(await remote.read())
    await client.send(*ready, h11.Data(data=swap.end()), h11.EndOfMessage())


async def _tunnel(client: Peer, remote: Peer) -> None:
    async with _uploading(client.pass_tunnel, remote) as upload:
        await remote.pass_tunnel(client)
        await upload


@contextlib.asynccontextmanager
async def _uploading(copy: Callable[[Peer], Awaitable[None]], remote: Peer) -> AsyncIterator[Awaitable[None]]:
    """Both ways at once: a server may answer, and hang up, before it has read what it is sent."""

    async def upload() -> None:
        try:
            await copy(remote)
        except (OSError, h11.ProtocolError):
            remote.end_writing()

    task = asyncio.create_task(upload())
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
