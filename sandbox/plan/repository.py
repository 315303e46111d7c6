"""What a run is shown of the workspace's repository.

Under `git: write` the real git directory is hidden, but for its objects, and a private one takes its place.
A run that only reads it gets a private index, which tells git to pass over the files that are hidden.
"""

import os
from collections.abc import Iterator

from sandbox.git.config import without_secrets
from sandbox.git.layout import locate_repository, object_stores
from sandbox.git.repository import Repository
from sandbox.host.disk import DIRECTORY, FILE, Disk
from sandbox.host.errors import SbxError
from sandbox.host.files import is_within
from sandbox.plan.model import (
    BWRAP,
    IN_PLACE,
    INDEX,
    LANDLOCK,
    MIRROR,
    OWN,
    POINTER,
    PRIVATE,
    PRIVATE_INSIDE,
    SEATBELT,
    GitView,
    Mount,
    PathRule,
    Plan,
    Request,
)
from sandbox.plan.rights import rights_of
from sandbox.policy.access import ADD_READ, BOUNDARY, HIDE, NONE, Rule, Rules
from sandbox.policy.model import Envelope, Policy
from sandbox.policy.programs import trusted_program

_PASSING = {"sequencer", "rebase-merge", "rebase-apply"}  # they come and go, and so are copied


def repository_rules(
    envelope: Envelope, request: Request, workspace: str, own: Rules, disk: Disk, backend: str
) -> list[Rule]:
    place = locate_repository(workspace, disk)
    if not place:
        return []
    marker = f"{place.top}/.git"
    if envelope.git == "write" and not request.is_helper:
        text = "git is given a private directory in its place"
        hidden = [path for path in (marker, place.common) if not is_within(workspace, path)]
        # In what a toolchain adds, such as vendor/, these would show, lead nowhere, and stop git.
        hidden += (f"{inner.top}/.git" for inner in _submodules(place, disk))
        return [Rule(HIDE, path, (), "git: write", text, is_gits=True) for path in hidden]
    if not envelope.git and own.decide(marker).access == NONE:
        return []
    paths = [marker, place.common, *object_stores(place.common, disk)[1:]] if envelope.git else []
    paths += (f"{inner.top}/.git" for inner in _submodules(place, disk) if own.cursor(inner.top).shows_host)
    source = f"git: {envelope.git}" if envelope.git else "the repository of .git"
    rules = [Rule(ADD_READ, os.path.dirname(path), (os.path.basename(path),), source, path) for path in paths]
    # With no mounts, git is led to a copy of its settings only if they lie in a copy of the workspace.
    is_copied = place.common == f"{workspace}/.git" and not (request.in_place or request.is_plugin)
    if envelope.git and (backend == BWRAP or (backend == LANDLOCK and is_copied)):
        for path in dict.fromkeys([f"{place.directory}/config.worktree", *_settings_in(place.common, disk)]):
            content = disk.content(path) or b""
            if without_secrets(content) != content and own.decide(path).access == NONE:
                rules.append(Rule(BOUNDARY, path, (), source, path))
                rules.append(Rule(ADD_READ, path, (), source, path, without_credentials=True, is_gits=True))
    return rules


def _settings_in(directory: str, disk: Disk) -> Iterator[str]:
    """Of a git directory and its submodules, whose names may hold slashes."""
    if disk.kind(f"{directory}/HEAD") not in (None, DIRECTORY):
        yield from (f"{directory}/config", f"{directory}/config.worktree")
        directory += "/modules"
    for name, kind in disk.entries_but_files(directory).items() if disk.kind(directory) == DIRECTORY else ():
        if kind == DIRECTORY:
            yield from _settings_in(f"{directory}/{name}", disk)


def _submodules(place: Repository, disk: Disk) -> Iterator[Repository]:
    """Those whose `.git` files lead into this repository, which the task can read already."""
    tops = [place.top]
    for top in tops:
        if not (listed := os.fsdecode(disk.content(f"{top}/.gitmodules") or b"")):
            continue
        import re

        for name in re.findall(r'(?m)^\s*path\s*=\s*"?(.*?)"?\s*$', listed):
            path = os.path.normpath(f"{top}/{name}")
            if path.startswith(f"{top}/") and path not in tops and disk.kind(f"{path}/.git") == FILE:
                inner = locate_repository(path, disk)
                if inner and inner.common.startswith(f"{place.common}/"):
                    tops.append(path)
                    yield inner


def with_repository(plan: Plan, policy: Policy, disk: Disk) -> Plan:
    place = None if plan.request.is_helper else locate_repository(plan.workspace, disk)
    if not place:
        return plan
    writes, index = plan.envelope.git == "write", f"{place.directory}/index"
    reads = all(plan.rules.decide(path).access != NONE for path in (f"{place.top}/.git", index))
    if not writes and not (reads and disk.kind(index) == FILE and plan.layout.placement != IN_PLACE):
        return plan
    if not (program := trusted_program("git", policy, disk)):
        return plan
    stores = tuple(object_stores(place.common, disk)) if writes else ()
    submodules = tuple(
        inner
        for inner in (() if writes else _submodules(place, disk))
        if disk.kind(inner_index := f"{inner.directory}/index") == FILE
        and all(plan.rules.decide(path).access != NONE for path in (f"{inner.top}/.git", inner_index))
    )
    view = GitView(place, program, writes, disk.kind(f"{place.top}/.git") == DIRECTORY, stores, submodules)
    mounts, rules = [], []
    if plan.host.backend == BWRAP and not writes:
        for number, each in enumerate((place, *submodules)):
            mounts += _for_a_reader(plan, each.directory, number, disk)
    elif plan.host.backend == BWRAP:
        mounts = [Mount(store, f"{OWN}/objects/{number}", False) for number, store in enumerate(stores)]
        mounts.append(Mount(PRIVATE, f"{place.top}/.git" if view.is_directory else PRIVATE_INSIDE, True))
        mounts += [] if view.is_directory else [Mount(POINTER, f"{place.top}/.git", False)]
    if plan.path_rules:
        rights = rights_of(plan.host.landlock_abi)
        write = rights.read | rights.write | (rights.execute if plan.executables is None else 0)
        rules = [PathRule(mount.target, write if mount.writable else rights.read) for mount in mounts]
        if plan.host.backend == LANDLOCK:
            rules = [PathRule(store, rights.read) for store in stores]
            rules.append(PathRule(PRIVATE, write if writes else rights.read))
    mirrored = {mount.target for mount in mounts if mount.source.startswith(MIRROR)}
    mounts = [m._replace(identity=None) if m.source in mirrored else m for m in (*plan.mounts, *mounts)]
    return plan._replace(git=view, mounts=tuple(mounts), path_rules=(*plan.path_rules, *rules))


def _for_a_reader(plan: Plan, directory: str, number: int, disk: Disk) -> list[Mount]:
    """The kernel drops a mount on the real index when the host replaces that, as `git status` does.

    So where all of the git directory is read, a copy of its files takes its place, around its directories.
    """
    holder = next((mount for mount in reversed(plan.mounts) if is_within(directory, mount.target)), None)
    is_whole = holder and holder.source == holder.target and not (holder.writable or holder.layered)
    if is_whole and not any(mount.target.startswith(f"{directory}/") for mount in plan.mounts):
        names = [name for name, kind in disk.entries_but_files(directory).items() if kind == DIRECTORY]
        if statuses := disk.statuses(directory, sorted(set(names) - _PASSING)):
            inner = {f"{directory}/{name}": (it.st_dev, it.st_ino) for name, it in statuses.items()}
            mirror = Mount(f"{MIRROR}{number}", directory, False)
            return [mirror, *(Mount(path, path, False, identity) for path, identity in inner.items())]
    return [Mount(f"{INDEX}{number}", f"{directory}/index", False)]


def repository_obstacles(plan: Plan) -> Iterator[SbxError]:
    """Of a task with `git: write`."""
    if plan.host.backend == SEATBELT:
        yield SbxError(
            "the seatbelt backend cannot give `git: write`", "Use `git: read`, and commit outside."
        )
    elif not plan.git and locate_repository(plan.workspace, Disk()):
        yield SbxError("`git: write` needs git on PATH, outside the workspace", "Install it.")
    elif not plan.git and os.path.lexists(marker := f"{plan.workspace}/.git"):
        yield SbxError(
            f"{marker} is neither a repository nor a worktree that its repository knows",
            "Run `git worktree repair`.",
        )
    elif plan.git and plan.layout.placement == IN_PLACE:
        yield SbxError(
            "the landlock backend cannot give `git: write` on the real tree, where it cannot cover .git",
            "Run it without --in-place, or use the bwrap backend.",
        )
