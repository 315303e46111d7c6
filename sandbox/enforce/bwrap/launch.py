"""bubblewrap gives a run its own mounts and namespaces; Landlock and seccomp then apply inside."""

import os
import stat

from sandbox.enforce.base import Launch, Places
from sandbox.enforce.bwrap.arguments import for_mounting, isolation, own_directories, program_inside
from sandbox.enforce.bwrap.probe import can_overlay, forget_bwrap, probe_bwrap
from sandbox.enforce.inside.channel import BASIC_DEVICES, HOST
from sandbox.enforce.linux import confinement, host_identity, landlock_abi, path_rule_lines, supervision
from sandbox.host.errors import SbxError
from sandbox.host.files import Status, write_atomically
from sandbox.host.text import printable
from sandbox.plan.model import (
    BWRAP,
    COPY,
    COVER,
    COVERS,
    DEVICE,
    MEMORY,
    OWN,
    OWN_DIRECTORIES,
    PARENT,
    PRIVATE_HOME,
    SKELETON,
    Host,
    Mount,
    Plan,
)
from sandbox.plan.rights import OLDEST_ABI
from sandbox.policy.model import Policy
from sandbox.policy.programs import trusted_program

_MOST_ARGUMENTS = 8900
# Root owns the host's device nodes and /proc entries, and needs no capability to chmod them.
_SEALED = ["/proc", *(f"/dev/{name}" for name in (*BASIC_DEVICES, "console"))]


def probe(policy: Policy | None) -> Host:
    program = trusted_program("bwrap", policy)
    if not program:
        raise SbxError("bubblewrap (bwrap) is not on PATH", "Install the `bubblewrap` package.")
    abi = landlock_abi(identity := host_identity())
    mounts, overlays, why = probe_bwrap(program, identity)
    if not mounts and os.geteuid() != 0 and _is_root():  # it would put the mounts beyond the keeper's reach
        raise SbxError(
            f"bubblewrap cannot make /proc read-only here for the host's root under uid {os.geteuid()}",
            "Run sbx as uid 0 or as another user of the host, or use --backend landlock.",
        )
    host = Host(
        BWRAP,
        program=program,
        landlock_abi=abi,
        keeper_mounts=mounts,
        overlays=overlays,
        why_no_redirects=why,
    )
    if overlays and policy and any(task.scratch for task in policy.tasks.values()):
        return host._replace(overlays_workspace=can_overlay(program, policy.workspace))
    return host


def forget(host: Host) -> None:
    forget_bwrap(host.program)


def prepare(plan: Plan, places: Places) -> Launch:
    mounts = _located(plan, places)
    for path in () if plan.in_memory else OWN_DIRECTORIES:
        os.makedirs(places.skeleton + path, exist_ok=True)
    setup = confinement(plan, places) | {
        "is_init": True,
        "seal": _to_seal(plan),
        # The keeper checks that it got what the planner saw.
        "identities": [(m.target, *m.identity) for m in mounts if m.identity and not m.layered]
        + _identities_in_real_trees(plan, places),
    }
    if plan.filters[1:]:
        setup["supervisor"] = supervision(plan)
    if names := plan.stand_in_addresses:
        mounts.append(_hosts_file(names, places))
    if plan.layout.covers:
        mounts.append(_spare_covers(places))
    if plan.is_overlaid:
        _make_whiteouts(plan, f"{places.directory}/whiteouts")
    if plan.host.keeper_mounts:
        argv = for_mounting(
            plan.host.program, "keeper", _devices(plan), closed=_is_closed_by_mounts(plan.host)
        )
        own = ("/dev", OWN), places.skeleton, places.directory  # the keeper mounts /proc itself
        setup["view"] = list(map(tuple, mounts)), _root_in_memory(plan), *own
    elif len(argv := _arguments(plan, mounts) + program_inside("keeper")[1]) > _MOST_ARGUMENTS:
        raise SbxError(
            f"the scopes need {len(mounts):,} mounts, more than bubblewrap takes",
            "Grant their parent directory, or use --backend landlock.",
        )
    tmp = "/tmp" if plan.has_private_tmp else f"{PRIVATE_HOME}/.tmp"
    return Launch(argv, setup, PRIVATE_HOME, tmp, mounts_at_start=not plan.host.keeper_mounts)


def profile(plan: Plan, places: Places) -> str:
    import shlex

    program, *arguments = map(shlex.quote, [*_arguments(plan, _located(plan, places)), "--chdir", "/"])
    lines = [program]
    for argument in arguments:
        if argument.startswith("--"):
            lines[-1] += " \\"
            lines.append(f"  {argument}")
        else:
            lines[-1] += f" {argument}"
    if plan.host.keeper_mounts:
        lines += [
            "# on this host the keeper makes the binds, /proc and /dev, inside bubblewrap's namespaces",
            f"# it starts with `--cap-add ALL --dev-bind / {HOST}`, and gives both up before the command",
            "# it keeps only CAP_LEASE, which grants nothing there, so that the command cannot trace it",
        ]
    if plan.in_memory:
        lines.append(f"# it makes these in the root, which is then read-only: {shlex.join(plan.in_memory)}")
    if plan.is_overlaid:
        lines.append(f"# an overlay shows the host's {plan.workspace} beneath the skeleton's")
        lines += [f"# whiteout {path!r}" for path in plan.whiteouts]
    lines += [f"# Landlock ABI {plan.host.landlock_abi}", *path_rule_lines(plan, places)]
    return "\n".join(map(printable, lines))


def _make_whiteouts(plan: Plan, layer: str) -> None:
    """They have a layer of their own, where nothing that the command does can remove one."""
    os.mkdir(layer)
    for path in plan.whiteouts:
        place = layer + path.removeprefix(plan.workspace)
        os.makedirs(os.path.dirname(place), exist_ok=True)
        os.mknod(place, stat.S_IFCHR | 0o600, 0)


def _spare_covers(places: Places) -> Mount:
    os.makedirs(f"{places.directory}/covers/directory")
    os.makedirs(f"{places.directory}/covers/closed/pins")
    os.chmod(f"{places.directory}/covers/closed", 0)  # the mount is read-only, so it stays closed
    write_atomically(f"{places.directory}/covers/file", b"")
    return Mount(f"{places.directory}/covers", COVERS, False)


def _identities_in_real_trees(plan: Plan, places: Places) -> list[tuple[str, int, int]]:
    """A mount whose target was swapped for a link lands elsewhere, and would leave the target bare."""
    seen = {mount.target: mount.source for mount in plan.mounts}
    identities = []
    for node in plan.nodes if plan.layout.covers else ():
        status: os.stat_result | Status | None = None
        if node.kind == PARENT:
            status = node.status
        elif node.kind == COVER and seen.get(node.path) == SKELETON + node.path:
            status = os.lstat(places.locate(seen[node.path]))
        identities += [(node.path, status.st_dev, status.st_ino)] if status else []
    return identities


def _located(plan: Plan, places: Places) -> list[Mount]:
    return [it if it.source == MEMORY else it._replace(source=places.locate(it.source)) for it in plan.mounts]


def _root_in_memory(plan: Plan) -> list[tuple[str, bool, bool]]:
    """Each path in it, and whether that is a copy or a directory. Any other is a file to mount on."""
    if not (paths := set(plan.in_memory)):
        return []
    nodes = [node for node in plan.nodes[1:] if node.path in paths or node.path.count("/") == 1]
    names = [(node.path, node.kind == COPY, node.is_directory) for node in nodes]
    return list(dict.fromkeys([*names, *((path, False, True) for path in OWN_DIRECTORIES)]))


def _hosts_file(names: dict[str, str], places: Places) -> Mount:
    from sandbox.enforce.services import hosts_file

    mount = Mount(f"{places.directory}/hosts", os.path.realpath("/etc/hosts"), False)
    write_atomically(mount.source, hosts_file(names, mount.target))
    return mount


def _devices(plan: Plan) -> list[tuple[str, str]]:
    """Each device, and where the run finds it. Every run's /dev has the basic ones."""
    pairs = ((each.target, path) for each in plan.given(DEVICE) for path in (each.target, *each.addresses))
    return [pair for pair in dict.fromkeys(pairs) if not {*_SEALED, "/dev/ptmx"} & set(pair[1:])]


def _is_closed_by_mounts(host: Host) -> bool:
    """Without Landlock, only a read-only mount keeps a write to bwrap's own directories from vanishing."""
    return host.landlock_abi < OLDEST_ABI


def _is_root() -> bool:
    """In a user namespace, the host's root can have any number."""
    try:
        os.close(os.open("/proc", os.O_RDONLY | os.O_NOATIME))  # which only its owner may ask for
    except PermissionError:
        return os.geteuid() == 0
    return True


def _to_seal(plan: Plan) -> list[str]:
    """The mounts of the sandbox's own that the keeper makes read-only."""
    owned = [*_SEALED, *(path for _, path in _devices(plan))] if _is_root() else []
    return owned + (["/dev", OWN] if plan.host.keeper_mounts and _is_closed_by_mounts(plan.host) else [])


def _arguments(plan: Plan, mounts: list[Mount]) -> list[str]:
    """Those by which bwrap makes the mounts itself."""
    arguments, closed = [plan.host.program, *isolation()], _is_closed_by_mounts(plan.host)
    for mount in mounts:
        bind = ["--bind" if mount.writable else "--ro-bind", mount.source]
        arguments += [*(["--tmpfs"] if mount.source == MEMORY else bind), mount.target]
        if mount.target == "/":
            arguments += own_directories(_devices(plan), closed=closed) + program_inside("keeper")[0]
    return arguments + (["--remount-ro", "/dev", "--remount-ro", OWN] if closed else [])
