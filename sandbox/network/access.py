"""A run's way out: its rules, a proxy for each command, and the record of every connection."""

import os
import socket

from sandbox.enforce.kept_home import seed_of
from sandbox.host.text import say
from sandbox.network.certificates import Trust, withdraw
from sandbox.network.credentials import load_keys
from sandbox.network.gate import ProxyConfig, Record
from sandbox.network.loopback import EarlierListeners
from sandbox.network.proxy import Proxy
from sandbox.network.rules import LOOPBACK_NAMES, Destination, HostRules
from sandbox.network.upstream import Upstreams, basic
from sandbox.plan.model import BWRAP, LANDLOCK, Plan
from sandbox.policy.model import Policy

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_MOST_TOLD = 20


def resolve_host(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class CommandProxy:
    """One command's proxy, which lives no longer than the command."""

    def __init__(
        self, config: ProxyConfig, password: str | None, certificates: dict[str, str], place: str
    ) -> None:
        self._config = config
        self._password = password
        self._variables = certificates | {key.name: key.stand_in.decode() for key in config.keys}
        self._place = place
        self._proxy: Proxy | None = None

    def open(self, listener: int, port: int) -> dict[str, str]:
        """Takes over the listening socket. Returns the command's variables."""
        self._proxy = Proxy(self._config, listener)
        login = f"sbx:{self._password}@" if self._password else ""
        url = f"http://{login}127.0.0.1:{port}"
        lower = dict.fromkeys(_PROXY_VARIABLES, url) | {
            "no_proxy": ",".join(self._config.rules.own_loopback())
        }
        # Node's own clients read those only when told to, and Yarn 2 has names of its own.
        others = {"NODE_USE_ENV_PROXY": "1", "YARN_HTTP_PROXY": url, "YARN_HTTPS_PROXY": url}
        others["GRADLE_OPTS"] = self._java_properties(port)
        return lower | {name.upper(): value for name, value in lower.items()} | others | self._variables

    def _java_properties(self, port: int) -> str:
        values = {"Host": "127.0.0.1", "Port": str(port)}
        values |= {"User": "sbx", "Password": self._password} if self._password else {}
        words = [
            f"{scheme}.proxy{key}={value}" for scheme in ("http", "https") for key, value in values.items()
        ]
        words.append("jdk.http.auth.tunneling.disabledSchemes=")  # the wrapper's client refuses Basic
        if self._config.rules.own_loopback() != list(LOOPBACK_NAMES):  # Java's default passes all of it by
            words.append("http.nonProxyHosts=")
        return " ".join(f"-D{word}" for word in words)

    def serve(self, connection: socket.socket, destination: Destination) -> None:
        assert self._proxy  # it is opened before the command starts
        self._proxy.serve(connection, destination)

    def close(self) -> None:
        if self._proxy:
            self._proxy.close()
        withdraw(self._place)


class Egress:
    def __init__(self, plan: Plan, policy: Policy, *, dry_run: bool) -> None:
        self.connections: list[Record] = []
        # Where any process of the host can connect, the proxy asks for a password.
        self._password = None if plan.host.backend == BWRAP else os.urandom(16).hex()
        self._told: set[str] = set()
        endpoint = plan.endpoints[0]
        seed = seed_of(plan) if plan.keeps_home and endpoint.credentials else None
        rules, keys = HostRules(endpoint.hosts), load_keys(endpoint.credentials, plan.environment, seed)
        authority = None
        if keys or rules.has_rules:
            from sandbox.network.authority import Authority

            authority = Authority()
        # A plain connection to loopback is private, unless the run can listen there itself.
        ports = {key.host.port for key in keys if key.host.port}
        is_shared = plan.host.backend == LANDLOCK or plan.host.shares_loopback
        self._trust = Trust(policy, plan, authority.certificate if authority else b"")
        self._config = ProxyConfig(
            rules=rules,
            upstreams=Upstreams(),
            resolve=resolve_host,
            credential=basic("sbx", self._password) if self._password else None,
            dry_run=dry_run,
            connections=self.connections,
            on_refusal=self._tell_refusal,
            on_failure=self._tell_failure,
            keys=keys,
            listeners=EarlierListeners(ports) if keys and is_shared else None,
            own_ports=plan.envelope.ports,
            certify=authority.context_for if authority else None,
        )

    def proxy_for(self, home: str, seen_home: str) -> CommandProxy:
        # A new name each time: earlier commands, of this run or another, may have written in this HOME.
        place = f".tmp/.certificates-{os.urandom(8).hex()}"
        variables = self._trust.supply(f"{home}/{place}", f"{seen_home}/{place}")
        return CommandProxy(self._config, self._password, variables, f"{home}/{place}")

    def _tell_refusal(self, destination: Destination, cause: str) -> None:
        self._tell(f"refused a connection to {destination}: {cause}")

    def _tell_failure(self, destination: Destination, cause: str) -> None:
        self._tell(f"{destination} is granted, but cannot be reached: {cause}")

    def _tell(self, message: str) -> None:
        """Many tools hide the proxy's answer."""
        if message not in self._told and len(self._told) < _MOST_TOLD:
            self._told.add(message)
            say(message)
