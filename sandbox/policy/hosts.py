"""The syntax of a `network` entry: host, host:port, *.domain, or an address."""

import ipaddress
import re
from typing import NamedTuple

_ENTRY = re.compile(r"(\[[^\]]+\]|[^:]+)(?::([0-9]{1,5}))?")
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")


class HostEntry(NamedTuple):
    host: str  # as `canonical_host` gives it
    port: int | None
    subdomains: bool  # spelled `*.host`


def parse_host_entry(text: str) -> HostEntry:
    """Raises ValueError with the cause."""
    if "/" in text:
        raise ValueError("it must be a host or host:port, not a URL or a range")
    match = _ENTRY.fullmatch(text.removeprefix("*."))
    if not match:
        raise ValueError("it must be host, host:port or *.domain, with an IPv6 address in brackets")
    port = int(match[2]) if match[2] else None
    if port is not None and not 0 < port < 65536:
        raise ValueError("its port must be between 1 and 65535")
    return HostEntry(canonical_host(match[1]), port, text.startswith("*."))


def canonical_host(text: str) -> str:
    """One spelling for each host: a compressed address, or a lower-case ASCII name."""
    try:
        return str(ipaddress.ip_address(text.removeprefix("[").removesuffix("]")))
    except ValueError:
        name = text.removesuffix(".").encode("idna").decode().lower()
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise ValueError("it is not a host name or an address; `*` may only lead, as in *.example.com")
    return name
