"""What keeps a Plan from running. Most would otherwise show as a puzzling errno inside the sandbox."""

import os
import stat

from sandbox.host.errors import SbxError
from sandbox.host.files import Status, ancestors
from sandbox.host.lean import Iterator
from sandbox.host.text import did_you_mean, printable, shell_line
from sandbox.plan.model import BWRAP, COVER, IN_PLACE, LANDLOCK, PARENT, SEATBELT, SPLIT, WHOLE, Plan
from sandbox.plan.rights import OLDEST_ABI
from sandbox.policy.access import GRANT_SCRATCH, GRANT_WRITE, WRITE

_USE_BWRAP = "use the bwrap backend (`sbx doctor` says how)"


def obstacles_to(plan: Plan) -> Iterator[SbxError]:
    if plan.envelope.require:
        yield from _requirements(plan)
    yield from _directories(plan)
    if plan.services:
        from sandbox.plan.services import refusals

        yield from refusals(plan.services)
    if plan.envelope.git == "write" and not plan.request.is_helper:
        from sandbox.plan.repository import repository_obstacles

        yield from repository_obstacles(plan)
    if os.geteuid() == 0:
        yield from _owners(plan)
    if plan.host.backend == BWRAP and plan.host.landlock_abi < OLDEST_ABI:
        yield from _without_landlock(plan)
    if plan.host.backend == LANDLOCK:
        yield from _without_namespaces(plan)
    if plan.host.backend == SEATBELT:
        yield from seatbelt_obstacles(plan)


def unknown_guarantees(plan: Plan) -> Iterator[SbxError]:
    from sandbox.plan.guarantees import GUARANTEES

    for name in plan.envelope.require:
        if name not in GUARANTEES:
            fix = f"{did_you_mean(name, GUARANTEES)}`sbx doctor` lists them."
            yield SbxError(f"{plan.at(plan.envelope.line)}: there is no guarantee '{name}'", fix)


def _requirements(plan: Plan) -> Iterator[SbxError]:
    from sandbox.plan.guarantees import GUARANTEES, lost_by, offered

    yield from unknown_guarantees(plan)
    host, layout = plan.host, plan.layout
    for name in plan.envelope.require:
        if name in plan.guarantees or name not in GUARANTEES:
            continue
        if reason := lost_by(plan).get(name):
            yield SbxError(
                f"the task requires '{name}', which this run cannot have: {reason}",
                f"`sbx explain --task {plan.request.task}` shows the causes. Remove them, or `require`.",
            )
        elif name == "loopback" and host.why_unsupervised:
            yield _needs_supervisor("requires 'loopback'", host.why_unsupervised)
        elif (layout.staged or layout.snapshot) and name in offered(host, in_place=True):
            yield SbxError(
                f"the task requires '{name}', which a private copy of the workspace cannot give",
                "Run it without staging" + (f", or {_USE_BWRAP}." if host.backend == LANDLOCK else "."),
            )
        else:
            yield SbxError(
                f"the task requires '{name}', which the {host.backend} backend cannot give on this host",
                "Run `sbx doctor` to see which backend can, and what this host lacks.",
            )


def _directories(plan: Plan) -> Iterator[SbxError]:
    kinds = {node.path: node.kind for node in plan.nodes}
    nearest = next(path for path in (*ancestors(plan.cwd), "/") if path in kinds)
    above = next(node for node in plan.nodes if node.path == nearest)
    exists = os.path.isdir(plan.cwd) or plan.cwd in plan.new_directories
    if (
        not exists
        or kinds.get(plan.cwd) == COVER
        or (plan.cwd not in kinds and above.kind != PARENT and not above.shows(plan.cwd))
    ):
        grant = "`--read .`" if plan.is_builtin else "this directory to read_scope"
        yield SbxError(
            f"the current directory {plan.cwd} is not among those that the task may read",
            f"Change to {printable(plan.workspace)}, or add {grant}.",
        )
    for path in plan.new_directories:
        if not os.access(parent := next(filter(os.path.isdir, ancestors(path))), os.W_OK | os.X_OK):
            yield SbxError(
                f"cannot create the write directory {path}: {parent} is not writable",
                "Create it, or run sbx as a user who can write there.",
            )


def _root_may(status: Status | os.stat_result | None, right: int) -> bool:
    """In the sandbox root has no capabilities, so another user's modes hold for it too."""
    if not status or status.st_uid == 0:
        return True
    in_group = status.st_gid in (os.getegid(), *os.getgroups())
    return bool((status.st_mode >> 3 if in_group else status.st_mode) & right)


def _owners(plan: Plan) -> Iterator[SbxError]:
    on_the_way = {path for node in plan.nodes if node.kind == WHOLE for path in ancestors(node.path)}
    for node in plan.nodes:
        if node.is_live and not _root_may(node.status, stat.S_IWOTH):
            verb, fix = "write", "change the directory's owner, or use --stage"
        elif node.kind == SPLIT and node.path in on_the_way and not _root_may(node.status, stat.S_IXOTH):
            verb, fix = "enter", "or let others enter it (chmod o+x)"
        else:
            continue
        owner = node.status and node.status.st_uid
        yield SbxError(
            f"{node.path} belongs to uid {owner}, and sandboxed root cannot {verb} it",
            f"Run sbx as uid {owner}, {fix}.",
        )


def _without_landlock(plan: Plan) -> Iterator[SbxError]:
    if plan.executables is not None:
        has = "only ABI 1" if plan.host.landlock_abi else "none, or a container hides it"
        yield SbxError(
            f"the task's `programs` needs Landlock ABI {OLDEST_ABI}, and this kernel has {has}",
            "Use Linux 5.19 or later with `landlock` in the lsm= boot parameter, or take `programs` out.",
        )


def _needs_supervisor(need: str, why: str) -> SbxError:
    fix = "Set kernel.yama.ptrace_scope to 1" if "Yama" in why else "Run it outside the other sandbox"
    return SbxError(f"the task {need}, and the supervisor cannot start: {why}", f"{fix}, or {_USE_BWRAP}.")


def _without_namespaces(plan: Plan) -> Iterator[SbxError]:
    if plan.host.why_unsupervised and plan.envelope.has_proxy:
        yield _needs_supervisor("needs the network", plan.host.why_unsupervised)
    outside = (node for node in plan.nodes if node.access == WRITE and not plan.is_rebuilt(node.path))
    if plan.layout.staged and (node := next(outside, None)):
        yield SbxError(
            f"the landlock backend cannot stage writes to {node.path}, outside the workspace",
            f"Take it out of write_scope, run without staging, or {_USE_BWRAP}.",
        )
    is_in_place = plan.layout.placement == IN_PLACE
    for path in (plan.workspace, *ancestors(plan.workspace)) if is_in_place and os.geteuid() == 0 else ():
        if not _root_may(status := os.stat(path), stat.S_IXOTH):
            yield SbxError(
                f"{path} belongs to uid {status.st_uid}, and sandboxed root cannot enter it",
                f"Run sbx as uid {status.st_uid}, or make the checkout readable: chmod -R a+rX "
                + shell_line([path]),
            )


def seatbelt_obstacles(plan: Plan) -> Iterator[SbxError]:
    for rule in plan.rules.having(GRANT_SCRATCH, *([GRANT_WRITE] if plan.layout.staged else [])):
        if not plan.is_rebuilt(rule.fixed_part):
            yield SbxError(
                f"{plan.at(rule.line)}: Seatbelt cannot keep writes to '{rule.text}' private",
                "Scratch and staged writes must lie in the workspace, and be run without --in-place.",
            )
