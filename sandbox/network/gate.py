"""The one gate that every connection out of a run passes, and its one record."""

import asyncio
import ssl
from collections.abc import Callable

from sandbox.host.lean import Any, NamedTuple
from sandbox.network.credentials import Key, keys_for
from sandbox.network.loopback import EarlierListeners
from sandbox.network.rules import Destination, HostRules, Refused, Resolver
from sandbox.network.upstream import Upstreams

MOST_CONNECTIONS = 100_000  # in one run's records

Record = dict[str, Any]


class ProxyConfig(NamedTuple):
    """What all of a run's connections share."""

    rules: HostRules
    upstreams: Upstreams
    resolve: Resolver
    credential: bytes | None  # the proxy's own password
    dry_run: bool
    connections: list[Record]
    on_refusal: Callable[[Destination, str], None]
    on_failure: Callable[[Destination, str], None]  # of a connection that was allowed
    keys: tuple[Key, ...] = ()
    certify: Callable[[Destination], ssl.SSLContext] | None = None  # wherever `opens` can be true
    listeners: EarlierListeners | None = None  # where the run can listen on the host's loopback
    own_ports: tuple[int, ...] = ()  # those of the host's loopback that lead into the run

    def opens(self, destination: Destination) -> bool:
        """Whether sbx reads the requests to a host. Nothing else may then reach it."""
        return bool(self.rules.rules_for(destination) or keys_for(self.keys, destination))


class Failure(Exception):
    """sbx answers in the host's place, with this status."""

    def __init__(self, status: int, cause: str, *, unreached: Destination | None = None) -> None:
        super().__init__(f"cannot reach {unreached}: {cause}" if unreached else cause)
        self.status, self.cause = status, cause


def put_on_record(config: ProxyConfig, record: Record, destination: Destination) -> None:
    """Fills `record` in, as not allowed. Raises Failure if the records are full."""
    if len(config.connections) >= MOST_CONNECTIONS:
        raise Failure(503, f"a run may make {MOST_CONNECTIONS} connections")
    record |= destination._asdict() | {"allowed": False, "bytes_sent": 0, "bytes_received": 0}
    config.connections.append(record)


async def admit(config: ProxyConfig, record: Record, destination: Destination) -> list[str]:
    """Puts a connection on record, and returns the addresses that it may use. Raises Failure."""
    put_on_record(config, record, destination)
    try:
        if config.dry_run:
            raise Refused("a dry run reaches no host")
        addresses = await asyncio.to_thread(config.rules.route, destination, config.resolve)
    except Refused as refusal:
        config.on_refusal(destination, str(refusal))
        raise Failure(403, str(refusal)) from None
    record["allowed"] = True
    return addresses
