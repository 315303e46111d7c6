"""The one place that chooses where a command finds its files: mounted, in a private copy, or in place."""

import os
from collections.abc import Callable, Iterator, Sequence

from sandbox.host.disk import DIRECTORY, FILE, Disk
from sandbox.host.files import ancestors, is_within, relative_to
from sandbox.host.text import some_of
from sandbox.plan.model import (
    BWRAP,
    COPIED,
    HELD,
    IN_PLACE,
    MOUNTED,
    SEATBELT,
    SPLIT,
    Host,
    Layout,
    Node,
    Plan,
    Request,
)
from sandbox.plan.rights import UNIX_PATHS_ABI
from sandbox.policy import access
from sandbox.policy.access import GRANT_WRITE, WRITE, Rule, Rules
from sandbox.policy.model import Envelope
from sandbox.policy.patterns import ANY_DEPTH, through_last_wildcard
from sandbox.toolchains.globbing import existing


def asks_for_real_tree(request: Request, envelope: Envelope) -> bool:
    """Whether the key `in_place` bears on this run. Staging, dry runs and approvals need copies."""
    return envelope.in_place and not (request.stage or request.snapshot or envelope.writes == "staged")


def why_not_real(plan: Plan, disk: Disk) -> str | None:
    """What keeps the host from carrying out a plan for the real tree."""
    if plan.narrowed and not plan.request.in_place:
        parts = some_of(_restricted_parts(plan, disk), 3)
        return (
            f"the landlock backend cannot hide or protect a part of it ({parts}), "
            "so changes arrive when the run ends"
        )
    if plan.envelope.git == "write" and plan.git and plan.layout.placement == IN_PLACE:
        return "only a mount can put the private git directory of `git: write` in the place of .git"
    link = next((node.path for node in plan.nodes if node.kind == HELD), None)
    if link and not plan.host.keeper_mounts:
        return f"only bubblewrap can mount on this host, and it cannot keep the link {link} from changing"
    return None


def _restricted_parts(plan: Plan, disk: Disk) -> list[str]:
    """What splits a writable directory. Failing that, the places where path rules give too little."""
    split = (node.path for node in plan.nodes if node.kind == SPLIT and node.access == WRITE)
    parts = [
        relative_to(f"{directory}/{name}", plan.workspace)
        for directory in split
        for cursor in [plan.rules.cursor(directory)]
        for name in sorted(cursor.singles_out(disk.entries(directory) or ()))
        if cursor.step(name).access != WRITE
    ]
    return parts or [path for _, path in plan.narrowed]


def choose_layout(
    request: Request,
    envelope: Envelope,
    host: Host,
    fits_in_place: Callable[[], bool],
    *,
    real_tree: bool = False,
) -> Layout:
    """`fits_in_place` says whether path rules can give all that the task asks, if it comes to that."""
    layout = Layout(COPIED, request.stage or envelope.writes == "staged", request.snapshot)
    if host.backend == BWRAP:
        sockets = real_tree and host.landlock_abi < UNIX_PATHS_ABI
        return layout._replace(
            placement=MOUNTED, layers=host.overlays, covers=real_tree, covers_sockets=sockets
        )
    if layout.staged or layout.snapshot:
        return layout
    in_place = request.in_place or real_tree
    if not in_place and (request.is_plugin or host.backend == SEATBELT):
        required = set(envelope.require)
        in_place = bool(required & {"same-path", "live-writes"}) or (
            "staged-writes" not in required and fits_in_place()
        )
    return layout._replace(placement=IN_PLACE) if in_place else layout


def with_throwaway(layout: Layout, request: Request, envelope: Envelope, host: Host, rules: Rules) -> Layout:
    """For a workspace that is all scratch. A server's copies must follow the host, so it has no overlay."""
    if layout.placement != MOUNTED or layout.covers or layout.snapshot:
        return layout
    if request.is_plugin or request.is_helper:
        return layout
    # No search looks for what is only read-only.
    is_searched = not any(rule.is_pattern for rule in rules.having(access.KEEP_READ_ONLY, access.NO_SCRATCH))
    return layout._replace(
        throwaway="live-writes" not in envelope.require,
        overlay=host.overlays_workspace and is_searched and "scratch-copies" not in envelope.require,
    )


def copied_grants(rules: Rules, nodes: Sequence[Node]) -> Iterator[str]:
    """The write grants that are not simply a directory of the host's."""
    live = [node.path for node in nodes if node.is_live]
    paths = (rule.path for rule in rules.having(GRANT_WRITE))
    return (path for path in paths if not any(is_within(path, directory) for directory in live))


def seatbelt_fits_in_place(rules: Rules, workspace: str, disk: Disk) -> bool:
    """Not if something in the workspace must be applied later, discarded, or read without its credentials."""
    inside = [rule for rule in rules if is_within(rule.fixed_part, workspace)]
    return not _has_caches(inside, rules.dependency_names, disk) and not any(
        rule.effect == access.GRANT_SCRATCH
        or (rule.effect == GRANT_WRITE and not _is_one_directory(rule, rules, disk))
        or (rule.without_credentials and disk.target_kind(rule.fixed_part) == FILE)
        for rule in inside
    )


def _is_one_directory(rule: Rule, rules: Rules, disk: Disk) -> bool:
    """Whether it grants all of a directory, which exists or will be made."""
    path = rule.fixed_part
    cursor = rules.cursor(path)
    is_directory = disk.target_kind(path) == DIRECTORY or (rule.is_directory and not disk.kind(path))
    return is_directory and cursor.access == WRITE and not cursor.may_lose


def _has_caches(rules: list[Rule], dependencies: frozenset[str], disk: Disk) -> bool:
    """Whether a toolchain with scratch has a project here. One whose packages are not installed is none."""
    for source in {rule.source for rule in rules if rule.effect == access.ADD_SCRATCH}:
        reads = [rule.path for rule in rules if rule.effect == access.ADD_READ and rule.source == source]
        packages = [path for path in reads if os.path.basename(path) in dependencies]
        if any(map(disk.kind, packages or reads)):
            return True
    return False


def missing_write_directories(rules: Rules, disk: Disk) -> Iterator[str]:
    """Those that the write scope spells as `dir/` or `dir/**`."""
    for rule in rules.having(GRANT_WRITE):
        if not rule.is_directory or ANY_DEPTH in rule.segments:
            continue
        fixed = through_last_wildcard(rule.segments)
        for parent in existing(rule.base, rule.segments[:fixed], disk) if fixed else [rule.base]:
            path = os.path.join(parent, *rule.segments[fixed:])
            # A link or a file that is in the way grants nothing.
            is_free = not disk.kind(path) and all(
                disk.kind(up) in (None, DIRECTORY) for up in ancestors(path)
            )
            if is_free and rules.decide(path).access == WRITE:
                yield path
