"""One connection to a host, on a run's behalf, and its record."""

import asyncio
import ipaddress
import os
import ssl

import h11

from sandbox.network.certificates import verifying_context
from sandbox.network.gate import Failure, ProxyConfig, Record, admit
from sandbox.network.rules import Address, Destination
from sandbox.network.upstream import Upstream
from sandbox.network.wire import Peer

_CONNECT_SECONDS = 15


class Link:
    def __init__(self, config: ProxyConfig, destination: Destination) -> None:
        self._config = config
        self._addresses: list[str] = []
        self.destination = destination
        self.record: Record = {}
        self.remote: Peer | None = None
        self.scheme = ""
        self.forwarder: Upstream | None = None  # a proxy that takes the requests in the host's place
        self.why_no_key: str | None = "it is sent only over TLS, or to loopback; use https://"

    async def admit(self) -> None:
        self._addresses = await admit(self._config, self.record, self.destination)

    async def open(self, scheme: str = "") -> Peer:
        """For http or https requests, or else for any bytes. Raises Failure."""
        self.scheme = scheme
        upstream = self._config.upstreams.towards(self.destination, scheme or "https")
        self.remote = remote = await self._connect(upstream)
        if upstream and scheme == "http":
            self.forwarder = upstream
        elif upstream:
            await self._ask_for_tunnel(remote, upstream)
        if scheme == "https":
            await self._start_tls(remote)
        return remote

    def close(self) -> None:
        if self.remote:
            self.remote.close()
            self.record |= {"bytes_sent": self.remote.sent, "bytes_received": self.remote.received}

    async def _connect(self, upstream: Upstream | None) -> Peer:
        addresses, port, cause = self._addresses, self.destination.port, "its name does not resolve"
        if upstream:  # often it alone can resolve the name
            port = upstream.place.port
            addresses = list(await asyncio.to_thread(upstream.place.look_up, self._config.resolve))
        for address in addresses:
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    remote = await Peer.connect(address, port)
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno else "it timed out"
                continue
            self.record["address"] = "upstream proxy" if upstream else address
            if not upstream:
                self._consider_loopback(ipaddress.ip_address(address))
            return remote
        if upstream:
            raise Failure(502, f"cannot reach the upstream proxy: {cause}")
        raise Failure(502, cause, unreached=self.destination)

    def _consider_loopback(self, address: Address) -> None:
        listeners, port = self._config.listeners, self.destination.port
        if self.scheme != "http" or not address.is_loopback:
            return
        if port in self._config.own_ports:
            self.why_no_key = "this server could be the run's own, since its port is in `ports`"
        elif listeners and not listeners.answered(address, port):
            self.why_no_key = (
                "this server could be the run's own; start it before the run, without SO_REUSEPORT, "
                "and give its port in the credential's host"
            )
        else:
            self.why_no_key = None

    async def _ask_for_tunnel(self, remote: Peer, upstream: Upstream) -> None:
        target = str(self.destination)
        headers = [(b"host", target.encode()), *upstream.headers]
        try:
            await remote.send(h11.Request(method="CONNECT", target=target, headers=headers))
            await remote.send(h11.EndOfMessage())
            while not isinstance(response := await remote.receive(), h11.Response):
                pass
        except (OSError, h11.ProtocolError):
            raise Failure(502, f"{target} gave no valid answer") from None
        remote.sent, remote.received = 0, len(remote.http.trailing_data[0])
        if response.status_code // 100 != 2:
            raise Failure(502, f"the upstream proxy answered {response.status_code}")

    async def _start_tls(self, remote: Peer) -> None:
        context = await asyncio.to_thread(verifying_context)
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                await remote.start_tls(context, self.destination.host)
        except ssl.SSLCertVerificationError as error:
            cause = f"its certificate is not trusted ({error.verify_message}); sbx follows SSL_CERT_FILE"
            self._config.on_refusal(self.destination, cause)
            raise Failure(502, cause, unreached=self.destination) from None
        except OSError as error:
            cause = getattr(error, "reason", None) or error.strerror or "it timed out"
            raise Failure(502, f"cannot reach {self.destination} by TLS: {cause}") from None
        self.why_no_key = None
