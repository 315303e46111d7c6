"""The mounts that turn a skeleton into what the command sees, and the Landlock rules on top of them."""

import os
import stat

from sandbox.host.files import is_within
from sandbox.plan.model import (
    COPY,
    COVER,
    HOME,
    LAYERED,
    MEMORY,
    PARENT,
    PRIVATE_HOME,
    SKELETON,
    SPLIT,
    WHOLE,
    Mount,
    Node,
    PathRule,
    Plan,
)
from sandbox.plan.rights import OLDEST_ABI, rights_of
from sandbox.policy.access import NONE, READ, WRITE


def with_mounts(plan: Plan) -> Plan:
    plan = plan._replace(in_memory=_in_memory(plan))
    mounts = _mounts(plan)
    if plan.host.landlock_abi < OLDEST_ABI:
        return plan._replace(mounts=tuple(mounts))
    rights = rights_of(plan.host.landlock_abi)
    read = rights.read | (rights.execute if plan.executables is None else 0)
    # Only what is granted is mounted, apart from the keeper's own files.
    tops = [node.path for node in plan.nodes if node.path.count("/") == 1 and node.path != "/"]
    rules = [
        ("/", rights.list),
        ("/proc", rights.read),
        ("/dev", rights.device),
        ("/dev/shm", read | rights.write),
        *((path, read) for path in tops),
        *((mount.target, rights.write | read) for mount in mounts if mount.writable),
        *((path, rights.execute) for path in plan.executables or ()),
    ]
    return plan._replace(mounts=tuple(mounts), path_rules=tuple(map(PathRule._make, rules)))


def _in_memory(plan: Plan) -> tuple[str, ...]:
    """The system's links, mount points and /etc, if sbx has no reason to look at them once they are made."""

    def is_the_systems(node: Node) -> bool:
        is_plain = node.kind in (SPLIT, WHOLE, COPY) and not node.is_socket
        is_open = node.status and node.status.st_mode & stat.S_IROTH  # the keeper is never the host's root
        is_looked_at = node.in_scope or node.writable or node.path in (plan.workspace, plan.home)
        is_filtered = node.rule and node.rule.without_credentials
        return bool(
            is_plain and is_open and node.access in (NONE, READ) and not (is_looked_at or is_filtered)
        )

    root, *nodes = plan.nodes
    if not plan.host.keeper_mounts or root.kind != SPLIT or not is_the_systems(root):
        return ()
    parents = {os.path.dirname(node.path) for node in nodes}
    leaves = [node for node in nodes if node.path.count("/") == 1 and node.path not in parents]
    # Any other directory can be mounted from the skeleton, but a copy would not be kept in step.
    chosen = [node for node in leaves if is_the_systems(node) or not node.is_directory]
    etc = [node for node in nodes if "/etc" in parents and is_within(node.path, "/etc")]
    chosen += etc if all(map(is_the_systems, etc)) else []
    return tuple(node.path for node in chosen) if all(map(is_the_systems, chosen)) else ()


def _mounts(plan: Plan) -> list[Mount]:
    """The skeleton itself comes first, and each mount after the one that holds its target."""
    mounts = []
    writable: dict[str, bool | None] = {}
    pins = _pins(plan)
    real = {node.path for node in plan.nodes if node.kind in (WHOLE, PARENT)}
    for node in plan.nodes:
        path, status = node.path, node.status
        if node.kind in (WHOLE, LAYERED) and not node.is_socket:
            live = node.access == WRITE and node.is_directory
            identity = status and (status.st_dev, status.st_ino)
            if path in pins:
                mounts += [Mount(path, path, False), *reversed(pins[path])]
            mounts.append(Mount(path, path, live, identity, node.kind == LAYERED))
            writable[path] = None
        elif path == "/dev" or node.kind == PARENT or (node.kind == SPLIT and path in plan.in_memory):
            writable[path] = None
        elif node.kind == COVER or (node.kind == COPY and os.path.dirname(path) in real):
            mounts.append(Mount(SKELETON + path, path, False))
        elif node.kind == SPLIT:
            if path == plan.workspace and node.whiteouts is not None and status:
                mounts.append(Mount(SKELETON + path, path, True, (status.st_dev, status.st_ino), True))
            elif path == "/" and plan.in_memory:
                mounts.append(Mount(MEMORY, path, False))
            elif path == "/" or node.writable != writable[os.path.dirname(path)]:
                mounts.append(Mount(SKELETON + path, path, node.writable))
            writable[path] = None if path == "/" and plan.in_memory else node.writable
    return [*mounts, Mount(HOME, PRIVATE_HOME, True)]


def _pins(plan: Plan) -> dict[str, list[Mount]]:
    """For each writable tree, the mounts that keep a parent from being renamed with its cover inside.

    The kernel refuses to rename a mount point, even one that nobody can see. So they go on a first mount of
    the tree, which a second then hides. The command sees one mount, and files move freely within it.
    """
    pins: dict[str, list[Mount]] = {}
    tops: dict[str, str] = {}
    for node in plan.nodes:
        if node.kind == PARENT and node.access == WRITE:
            above = os.path.dirname(node.path)
            top = tops[node.path] = tops.get(above, above)
            pins.setdefault(top, []).append(Mount(SKELETON + node.path, node.path, False))
    return pins
