"""Of all that a command failed to do, pick what the sandbox caused and a person would want to know."""

import contextlib
import functools
import ipaddress
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from sandbox.authoring.credentials import is_secret
from sandbox.authoring.explain.liveness import live_directories, mounts_in_the_way
from sandbox.authoring.explain.verdict import Explainer, Verdict, missing_program
from sandbox.authoring.flags import as_offered, in_flags_terms
from sandbox.authoring.spelling import entry_for, shown, yaml_line
from sandbox.authoring.trace import strace
from sandbox.authoring.trace.entries import entries_in, entry_for_new
from sandbox.authoring.trace.observe import Observation
from sandbox.authoring.trace.strace import Access
from sandbox.host.files import ancestors, is_within, names_of
from sandbox.host.text import some_of
from sandbox.network.rules import Destination, HostRules, Refused
from sandbox.plan.model import BWRAP, COPIED, COVER, DIRECT, guarded_nodes
from sandbox.policy.access import SCRATCH, WRITE, is_hidden_name
from sandbox.policy.hosts import parse_host_entry
from sandbox.policy.model import POLICY_NAMES
from sandbox.policy.programs import search_path

_REFUSALS = frozenset({"ENOENT", "EACCES", "EPERM", "EROFS", "EBUSY"})
# What runtimes look at on every start, and do without.
_ROUTINE = (
    *("/proc", "/sys", "/dev", "/run", "/var/run", "/var/db", "/selinux"),
    *(f"/etc/{name}" for name in ("ssl", "pki", "selinux", "terminfo", "gitconfig", "inputrc", "timezone")),
    *(f"/etc/{name}" for name in ("resolv.conf", "host.conf", "gai.conf", "locale.alias", "ld.so.preload")),
)
_ROUTINE_NAMES = (
    "__pycache__",
    "sitecustomize.py",
    ".package-cache",
    ".package-cache-mutate",
    ".global-cache",
)


class Denial(NamedTuple):
    operation: str  # read, write, execute, connect or list
    target: str  # as it is shown
    program: str | None
    reason: str
    grant: str | None = None
    warning: str | None = None


def denials_of(observation: Observation) -> list[Denial]:
    judge = _Judge(observation)
    found = [*judge.merged(list(judge.files())), *judge.mounts(), *judge.hosts()]
    if judge.failed and not any(denial.grant for denial in found):
        found += judge.listings()
    alike: dict[tuple[str, str], dict[str, Denial]] = defaultdict(dict)
    for denial in found:
        reason = in_flags_terms(denial.reason, observation.plan)
        denial = denial._replace(reason=reason, grant=as_offered(denial.grant, observation.plan))
        alike[denial.operation, denial.grant or denial.target].setdefault(denial.target, denial)
    return [_as_one(*group.values()) for group in alike.values()]


def _as_one(first: Denial, *rest: Denial) -> Denial:
    if not rest:
        return first
    others = rest[0].target if len(rest) == 1 else f"{len(rest)} more"
    return first._replace(target=f"{first.target} and {others}")


class _Judge:
    def __init__(self, observation: Observation) -> None:
        self._ending, self._plan = observation.outcome.ending, observation.plan
        self._accesses = observation.accesses
        self._varying = observation.varying
        self._files: dict[Denial, tuple[str, str]] = {}  # those whose grant is one file: its key and path
        self._explainer = Explainer(self._plan)
        self._covers = {node.path for node in self._plan.nodes if node.kind == COVER}
        self.failed = self._ending.status != 0
        self._on_path = {os.path.realpath(directory) for directory in search_path(self._plan.cwd)}
        done = [access for access in self._accesses if not access.error]
        self._made = {
            os.path.normpath(a.target) for a in done if a.operation in (strace.WRITE, strace.MAKE_DIRECTORY)
        }
        self._found = {
            os.path.basename(a.target) for a in done if a.operation in (strace.EXECUTE, strace.LOOK)
        }

    def files(self) -> Iterator[Denial]:
        refused = {a: who for a, who in self._accesses.items() if a.target[0] == "/" and self._was_refused(a)}
        # A recursive mkdir fails on the way up; the deepest directory is the one it wanted.
        above_writes = {p for a in refused if a.operation in strace.CHANGES for p in ancestors(a.target)}
        for access, program in refused.items():
            if access.operation == strace.MAKE_DIRECTORY and access.target in above_writes:
                continue
            if self._may_matter(access) and (denial := self._file(access, program)):
                yield denial
        writers = {
            os.path.normpath(a.target): who
            for a, who in self._accesses.items()
            if a.operation in strace.CHANGES
        }
        directories = {
            os.path.normpath(a.target) for a in self._accesses if a.operation == strace.MAKE_DIRECTORY
        }
        for path in self._ending.discarded:
            verdict = self._explainer.judge(path, write=True, is_directory=path in directories)
            if not verdict.allowed:
                yield self._denial("write", verdict, writers.get(path))

    def _was_refused(self, access: Access) -> bool:
        """A cover opens without an error, and is empty."""
        if self._covers and not access.error and access.operation in (strace.READ, strace.LIST):
            return os.path.realpath(access.target) in self._covers
        return access.error in _REFUSALS

    def merged(self, denials: list[Denial]) -> list[Denial]:
        """With one pattern in place of the grants for many files in a directory."""
        places = defaultdict(set)
        for key, path in self._files.values():
            places[key, os.path.dirname(path)].add(path)
        grants = {
            (key, path): yaml_line(key, entry)
            for (key, directory), paths in places.items()
            for path, entry in entries_in(directory, paths, self._plan, write=key == "write_scope").items()
        }
        return [d._replace(grant=grants[self._files[d]]) if d in self._files else d for d in denials]

    def mounts(self) -> Iterator[Denial]:
        """What the scopes allow, but a mount refuses: its own removal, or a rename to another."""
        plan, live = self._plan, live_directories(self._plan)
        split = {os.path.dirname(path) for path in mounts_in_the_way(plan)}
        for access, program in self._accesses.items():
            if access.operation not in strace.CHANGES or access.error not in (*_REFUSALS, "EXDEV"):
                continue
            path = os.path.normpath(access.target)
            source = os.path.normpath(access.source or path)
            if access.error == "EBUSY" and (held := self._held_within(source)):
                reason = f"it holds {some_of(held, 3)}, which a run may not move or remove"
                fix = "move or remove the other files one by one, or do this outside the sandbox"
                yield Denial("write", shown(source, plan), program, reason, warning=fix)
            elif access.error in ("EBUSY", "EXDEV") and not split.isdisjoint(ancestors(path)):
                reason = f"{access.error}, since each directory beside a guarded name is a mount of its own"
                if plan.rules.at(path).access == WRITE:
                    yield Denial("write", shown(path, plan), program, reason, "in_place: true")
            elif access.operation == strace.REMOVE and path in live and access.error != "ENOENT":
                reason = "a directory of the write scope is the host's own, and cannot be removed or renamed"
                yield Denial("write", shown(path, plan), program, reason, self._staging(path))
            elif access.error == "EXDEV" and access.source and self.failed and program != "mv":
                ends = (os.path.normpath(access.source), path)
                if all(plan.rules.at(end).access in (WRITE, SCRATCH) for end in ends):
                    reason = "EXDEV, since each directory of the write scope is a mount of its own"
                    yield Denial("write", shown(path, plan), program, reason, self._staging(*ends))

    def _held_within(self, directory: str) -> list[str]:
        """Under `in_place`, the hidden and read-only names that pin a writable directory."""
        plan = self._plan
        if not plan.layout.covers or plan.rules.at(directory).access != WRITE:
            return []
        paths = (node.path for node in guarded_nodes(plan.nodes))
        return [shown(path, plan) for path in paths if directory in ancestors(path)]

    def _staging(self, *paths: str) -> str | None:
        inside = all(self._plan.workspace in ancestors(path) for path in paths)
        return "writes: staged" if inside and not self._plan.layout.staged else None

    def _may_matter(self, access: Access) -> bool:
        """Whether the host would have answered differently, and the command had no other way."""
        path, changes = os.path.normpath(access.target), access.operation in strace.CHANGES
        if access.operation == strace.WRITE and access.error == "ENOENT":
            possible = os.path.isdir(os.path.dirname(access.target))
        else:
            possible = (changes and access.operation != strace.REMOVE) or os.path.exists(access.target)
        if not possible or not set(_ROUTINE_NAMES).isdisjoint(names_of(path)):
            return False
        directory, name = os.path.split(path)
        searched = access.operation in (strace.EXECUTE, strace.LOOK) and access.error == "ENOENT"
        if searched and name in self._found and os.path.realpath(directory) in self._on_path:
            return False  # PATH went on to another
        if is_within(path, self._plan.workspace):
            return True
        if access.operation == strace.SOCKET:
            return os.path.basename(directory) != "nscd"
        routine = any(is_within(each, place) for each in (path, os.path.realpath(path)) for place in _ROUTINE)
        if routine or not self._made.isdisjoint((path, *ancestors(path))):
            return False
        if access.operation == strace.LOOK:
            return self.failed and not os.path.isdir(path)
        return self.failed or changes or not is_within(path, "/etc") or is_secret(path, self._plan)

    def _file(self, access: Access, program: str) -> Denial | None:
        write = access.operation in strace.CHANGES
        verdict = self._explainer.judge(
            access.target, write=write, is_directory=access.operation == strace.MAKE_DIRECTORY
        )
        target = shown(verdict.path, self._plan)
        if access.operation == strace.SOCKET and not verdict.allowed:
            grant = self._with_side_effect(yaml_line("sockets", target))
            return Denial("connect", target, program, "no scope grants a Unix socket of the host", grant)
        if not verdict.allowed:
            starts_empty = self._plan.rules.decide(verdict.path).access == SCRATCH
            operation = "write" if write else "execute" if access.operation == strace.EXECUTE else "read"
            return None if starts_empty else self._denial(operation, verdict, program)
        if not write and self._would_be_stale(access, verdict.path):
            reason = "the run may change it in its copy, so the host's version at the real path is refused"
            fix = "use a relative path, remove what was generated with the real one, or use --in-place"
            return Denial("read", target, program, reason, warning=fix)
        if access.operation == strace.LIST and access.error == "EACCES" and os.access(verdict.path, os.R_OK):
            reason = "this backend cannot list a directory of which only a part is granted"
            return Denial("read", target, program, reason, warning="the bwrap backend lists that part")
        if access.operation == strace.REMOVE and verdict.path not in live_directories(self._plan):
            is_scratch = self._plan.rules.decide(verdict.path).access == SCRATCH
            if is_scratch and access.error != "ENOENT" and os.access(os.path.dirname(verdict.path), os.W_OK):
                reason = "this scratch can be emptied, but not removed, unless its parent is scratch too"
                parent = entry_for(os.path.dirname(verdict.path), self._plan, is_directory=True)
                return Denial("write", target, program, reason, yaml_line("scratch", parent))
        refused = access.operation == strace.EXECUTE and access.error != "ENOENT"
        if (
            refused
            and os.access(verdict.path, os.X_OK)
            and (entry := missing_program(access.target, self._plan))
        ):
            return Denial(
                "execute", target, program, "`programs` does not list it", yaml_line("programs", entry)
            )
        return None

    def _would_be_stale(self, access: Access, path: str) -> bool:
        plan, executes = self._plan, access.operation == strace.EXECUTE
        return (
            access.error == "EACCES"
            and plan.layout.placement == COPIED
            and plan.is_rebuilt(path)
            and plan.rules.decide(path).access in (WRITE, SCRATCH)
            and os.access(path, os.X_OK if executes else os.R_OK)
            and not (executes and missing_program(access.target, plan))
        )

    def _denial(self, operation: str, verdict: Verdict, program: str | None) -> Denial:
        guarded = (p for p in ancestors(verdict.path) if is_hidden_name(os.path.basename(p)))
        path = next((p for p in guarded if not is_within(self._plan.workspace, p)), verdict.path)
        plan, key = self._plan, "write_scope" if operation == "write" else "read_scope"
        denial = Denial(operation, shown(path, plan), program, verdict.reason, verdict.grant, verdict.warning)
        by_name = yaml_line(key, entry_for(path, plan, is_directory=False))
        is_new = path == verdict.path and is_within(path, plan.workspace) and not os.path.lexists(path)
        if operation == "write" and verdict.grant and is_new and not plan.is_builtin:
            denial = denial._replace(grant=yaml_line(key, entry_for_new(path, plan, self._varying)))
        if denial.grant == by_name and not denial.warning:
            self._files[denial] = key, path
        return denial

    def listings(self) -> Iterator[Denial]:
        """A program that lists a directory, as Python's import does, never asks for the name it misses."""
        plan = self._plan
        for access, program in self._accesses.items():
            directory = os.path.normpath(access.target)
            if access.operation == strace.LIST and not access.error and is_within(directory, plan.workspace):
                names = [
                    name
                    for name in map(os.path.basename, self._explainer.hidden_children(directory))
                    if name[0] != "." and name not in (*POLICY_NAMES, *_ROUTINE_NAMES)
                ]
                if names:
                    reason = f"read_scope leaves out {some_of(names)}"
                    yield Denial("list", shown(directory, plan), program, reason, self._rest_of(directory))

    def _rest_of(self, directory: str) -> str | None:
        """In the workspace's own listing, nothing tells which name was wanted."""
        paths = (os.path.join(parent, name) for parent, _, names in os.walk(directory) for name in names)
        if directory == self._plan.workspace or any(is_secret(path, self._plan) for path in paths):
            return None
        hidden = (
            self._explainer.judge(path, write=False) for path in self._explainer.hidden_children(directory)
        )
        entry = entry_for(directory, self._plan, is_directory=True)
        return yaml_line("read_scope", entry) if any(verdict.grant for verdict in hidden) else None

    def hosts(self) -> Iterator[Denial]:
        own = {
            access.target.rpartition(":")[2] for access in self._accesses if access.operation == strace.BIND
        }
        for connection in self._ending.connections:
            if not connection["allowed"] and "kind" not in connection:
                yield self._refused_by_proxy(Destination(connection["host"], connection["port"]), connection)
        names = {address: name for name, address in self._plan.stand_in_addresses.items()}
        served_outside = functools.cache(_ports_of_the_host)
        for access, program in self._accesses.items():
            if access.operation == strace.RESOLVE:
                yield self._host(access.target, program)
            elif access.operation == strace.CONNECT and access.error:
                address, _, port = access.target.rpartition(":")
                if address in names:
                    yield self._host(f"{names[address]}:{port}", program)
                elif not _is_local(address) or (port not in own and port in served_outside()):
                    yield self._host(access.target, program)

    def _refused_by_proxy(self, destination: Destination, record: dict[str, object]) -> Denial:
        target, rules = str(destination), HostRules(self._plan.envelope.hosts)
        try:
            rules.route(destination, lambda name: [])  # looks nothing up
        except Refused:
            return Denial("connect", target, None, "`network` does not list it", yaml_line("network", target))
        if rules.rules_for(destination) or self._plan.envelope.credentials:
            return Denial("connect", target, None, str(record.get("error")))
        return Denial("connect", target, None, "its address is not public, or this is a dry run")

    def _host(self, target: str, program: str | None) -> Denial:
        grant = None
        with contextlib.suppress(ValueError):
            parse_host_entry(target)
            grant = None if "*" in target else yaml_line("network", target)
        plan = self._plan
        for service in plan.services:
            if service.kind == DIRECT and service.why_not and target in (service.entry, service.target):
                return Denial("connect", target, program, f"it went past the proxy, and {service.why_not}")
        warning = None
        if plan.host.backend != BWRAP and ":" not in target:
            warning = "on this backend, a client that ignores HTTPS_PROXY must be given a listed address"
        is_denied = plan.envelope.external_side_effect == "denied"
        reason = "external_side_effect is denied" if is_denied else "`network` does not list it exactly"
        return Denial("connect", target, program, reason, grant and self._with_side_effect(grant), warning)

    def _with_side_effect(self, grant: str) -> str:
        is_denied = self._plan.envelope.external_side_effect == "denied"
        return f"external_side_effect: allowed, {grant}" if is_denied else grant


def _is_local(address: str) -> bool:
    try:
        parsed = ipaddress.ip_address(address.strip("[]"))
    except ValueError:
        return False
    return parsed.is_loopback or parsed.is_unspecified


def _ports_of_the_host() -> set[str]:
    try:
        connections = psutil.net_connections("tcp")
    except psutil.AccessDenied:
        return set()
    return {str(each.laddr[1]) for each in connections if each.laddr and each.status == psutil.CONN_LISTEN}
