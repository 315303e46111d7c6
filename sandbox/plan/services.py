"""The endpoints besides the proxy: hosts that any client reaches, the host's sockets, ports and devices."""

import ipaddress
import stat
from collections.abc import Iterator

from sandbox.host.disk import FILE, Disk
from sandbox.host.errors import SbxError
from sandbox.host.files import is_the_kernels, is_within
from sandbox.host.state import state_root
from sandbox.plan.model import (
    BWRAP,
    DEVICE,
    DIRECT,
    LANDLOCK,
    PORT,
    SEATBELT,
    SOCKET,
    Host,
    Service,
    Services,
    Variable,
)
from sandbox.policy.access import ADD_READ, NONE, Rule, Rules
from sandbox.policy.hosts import ANY, host_and_port, parse_host_entry
from sandbox.policy.model import Envelope
from sandbox.policy.scopes import Scopes
from sandbox.policy.services import GPU, GPU_DEVICES, GPU_READS, socket_path, socket_variable
from sandbox.toolchains.additions import system_files

HOSTS_FILE = "/etc/hosts"


def services_of(envelope: Envelope, scopes: Scopes, own: Rules, host: Host) -> Services:
    """One that cannot be given stays in the list with the cause, for reports and for the gate."""
    found = _Finder(envelope, scopes, own, host)
    return Services(found.services, tuple(found.rules), tuple(found.variables))


class _Finder:
    def __init__(self, envelope: Envelope, scopes: Scopes, own: Rules, host: Host) -> None:
        self._scopes, self._own, self._host = scopes, own, host
        self._unsupervised = host.why_unsupervised or host.why_no_redirects
        self.rules: list[Rule] = []
        self.variables: list[Variable] = []
        self.services = (
            *self._direct(envelope),
            *map(self._socket, dict.fromkeys(envelope.sockets)),
            *map(self._port, dict.fromkeys(envelope.ports)),
            *(device for entry in dict.fromkeys(envelope.devices) for device in self._devices(entry)),
        )

    def _direct(self, envelope: Envelope) -> Iterator[Service]:
        entries = map(parse_host_entry, envelope.hosts)
        # A name with no port counts too: it is all that a trace can advise once a lookup has failed.
        exact = dict.fromkeys(
            (entry.host, entry.port or 0)
            for entry in entries
            if entry.is_exact or (not entry.subdomains and _is_name(entry.host))
        )
        listed = {host for host, _ in exact}
        # A range that is set aside for benchmarks, so no name would really lead there.
        spare = (str(a) for a in ipaddress.ip_network("198.18.0.0/16").hosts() if str(a) not in listed)
        stand_ins: dict[str, str] = {}
        for host, port in exact:
            cause = self._why_not_redirected()
            addresses: tuple[str, ...] = (host,)
            if host == "localhost":
                addresses = tuple(a for a in ("127.0.0.1", "::1") if (a, port) not in exact)
            elif _is_name(host):
                cause = cause or self._why_no_names()
                addresses = (stand_ins.get(host) or stand_ins.setdefault(host, next(spare)),)
            entry = host_and_port(host, port).removesuffix(":0")
            yield Service(DIRECT, entry, host, port, addresses, cause)

    def _why_not_redirected(self) -> str | None:
        if self._host.backend == SEATBELT:
            return "the seatbelt backend cannot redirect a connection"
        return self._unsupervised and f"the supervisor cannot start: {self._unsupervised}"

    def _why_no_names(self) -> str | None:
        if self._host.backend != BWRAP:
            return f"the {self._host.backend} backend cannot add a name to {HOSTS_FILE}"
        path = self._scopes.locate(HOSTS_FILE)
        decision = self._own.decide(path)
        is_hidden = decision.access == NONE and decision.rule
        return (
            f"the run has no {HOSTS_FILE}"
            if is_hidden or self._scopes.disk.target_kind(path) != FILE
            else None
        )

    def _socket(self, entry: str) -> Service:
        scopes = self._scopes
        try:
            spelled = socket_path(entry, scopes.policy.workspace, scopes.home, scopes.disk)
        except ValueError as error:
            return Service(SOCKET, entry, "", why_not=str(error))
        path = scopes.locate(spelled)
        if is_within(path, state_root()) or is_the_kernels(path):
            cause: str | None = f"{path} is out of every task's reach"
        else:
            cause = self._why_not_redirected() or _why_not_a("socket", path, scopes.disk, stat.S_IFSOCK)
        if not cause:
            self.rules.append(Rule(ADD_READ, path, (), "sockets", entry))
            if name := socket_variable(entry):
                self.variables.append(Variable(name, None, "sockets"))
        return Service(SOCKET, entry, path, addresses=tuple(dict.fromkeys((path, spelled))), why_not=cause)

    def _port(self, port: int) -> Service:
        host, cause = self._host, None
        if host.backend == SEATBELT and not host.shares_loopback:
            cause = "the seatbelt backend lets a run listen only with SBX_HOST_LOOPBACK=1"
        elif host.backend == LANDLOCK:
            cause = self._why_not_redirected()
        return Service(PORT, str(port), "", port, why_not=cause)

    def _devices(self, entry: str) -> Iterator[Service]:
        disk = self._scopes.disk
        if self._host.backend == SEATBELT:
            yield Service(DEVICE, entry, "", why_not="the seatbelt backend cannot grant a device")
        elif entry != GPU:
            yield self._device(entry, entry)
        elif found := [path for pattern in GPU_DEVICES for path in system_files(pattern, disk)]:
            yield from (self._device(entry, path) for path in sorted(found))
            for path in (path for pattern in GPU_READS for path in system_files(pattern, disk)):
                self.rules.append(Rule(ADD_READ, self._scopes.locate(path), (), "devices", GPU))
        else:
            yield Service(DEVICE, entry, "", why_not=f"this host has none of {', '.join(GPU_DEVICES)}")

    def _device(self, entry: str, name: str) -> Service:
        path, links = self._scopes.disk.resolve(name)
        cause = _why_not_a("device", path, self._scopes.disk, stat.S_IFCHR, stat.S_IFBLK)
        if any(is_within(link, "/proc") for link in links):
            cause = "it stands for a descriptor, and a run has its own"
        elif not cause and not (path.startswith("/dev/") and is_the_kernels(path)):
            cause = f"it leads to {path}, which is not among the system's devices"
        elif not cause and is_within(path, "/dev/pts"):
            cause = "a run has terminals of its own in /dev/pts"
        return Service(DEVICE, entry, path, addresses=(name,), why_not=cause)


def _is_name(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host not in (ANY, "localhost")
    return False


def _why_not_a(noun: str, path: str, disk: Disk, *kinds: int) -> str | None:
    if not (status := disk.status(path)):
        return f"{path} does not exist, or cannot be reached"
    if stat.S_ISLNK(status.st_mode):
        return f"{path} is a link that a task could have made"
    return None if stat.S_IFMT(status.st_mode) in kinds else f"{path} is not a {noun}"


def refusals(services: tuple[Service, ...]) -> Iterator[SbxError]:
    """A host that cannot be reached directly still works through the proxy, so it stops no run."""
    fixes = {
        SOCKET: ("sockets", "Start its server"),
        PORT: ("ports", "Use another backend"),
        DEVICE: ("devices", "Attach it or load its driver"),
    }
    for service in services:
        if service.why_not and service.kind != DIRECT:
            key, fix = fixes[service.kind]
            fix = (
                "Run `sbx doctor`" if "backend" in service.why_not or "supervisor" in service.why_not else fix
            )
            yield SbxError(
                f"'{service.entry}' in {key} cannot be given: {service.why_not}",
                f"{fix}, or take it out of `{key}`.",
            )
