"""The proxy that this host itself must use, as its environment names it."""

import base64
import urllib.request
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from sandbox.host.errors import SbxError
from sandbox.runtime.egress.rules import Destination


class Upstream(NamedTuple):
    host: str
    port: int
    tls: bool
    headers: list[tuple[bytes, bytes]]  # its credential, which never enters the sandbox


def basic(user: str, password: str) -> bytes:
    return b"Basic " + base64.b64encode(f"{user}:{password}".encode())


class Upstreams:
    def __init__(self) -> None:
        """Raises SbxError for a proxy that sbx cannot use, since going around it would be a surprise."""
        self._settings = urllib.request.getproxies_environment()
        self._by_scheme = {}
        for scheme in ("http", "https"):
            name = scheme if scheme in self._settings else "all"
            if name in self._settings:
                self._by_scheme[scheme] = _parse(name, self._settings[name])

    def towards(self, destination: Destination, scheme: str) -> Upstream | None:
        address = destination.address
        if destination.host == "localhost" or (address and address.is_loopback):
            return None
        bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
        if bypass(str(destination), self._settings) or bypass(destination.host, self._settings):
            return None
        return self._by_scheme.get(scheme)


def _parse(name: str, text: str) -> Upstream:
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError
        credential = basic(unquote(url.username or ""), unquote(url.password or ""))
        headers = [(b"proxy-authorization", credential)] if url.username else []
        tls = url.scheme == "https"
        return Upstream(url.hostname, url.port or (443 if tls else 80), tls, headers)
    except ValueError:
        raise SbxError(  # without the value, which may hold a password
            f"{name}_proxy does not name an http:// or https:// proxy",
            "sbx can pass connections on only to those. Set http_proxy and https_proxy to one, or unset it.",
        ) from None
