"""The private tree that holds a Plan's split directories and copies."""

import itertools
import os
import stat

from sandbox.host import files
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.files import Signature, Status, signature
from sandbox.host.lean import Iterable, NamedTuple
from sandbox.plan.model import COPY, MOUNTED, SPLIT, Node, Plan
from sandbox.policy.access import ADD_SCRATCH, GRANT_SCRATCH, SCRATCH, WRITE

# Begins each link by which a private copy shows a path of the host's. It tells them from the command's own.
STAND_IN = "/."


class Origin(NamedTuple):
    """A path of the skeleton as it was before the command could change it."""

    node: Node
    copy: Signature
    host: Signature | None


class Skeleton:
    def __init__(self, plan: Plan, root: str) -> None:
        self.plan = plan
        self.root = root
        self.origins: dict[str, Origin] = {}
        self.children: dict[str, set[str]] = {}
        self.temporary: dict[str, set[str]] = {}  # in each private directory, the names that are no write

    def build(self) -> None:
        plan, elsewhere = self.plan, set(self.plan.in_memory)
        nodes = [node for node in plan.nodes if plan.is_rebuilt(node.path) and node.path not in elsewhere]
        if nodes:
            top = nodes[0]
            os.makedirs(self.root + top.path)
            self.record(top, os.stat(self.root + top.path), top.status)
            self.add(nodes[1:])
        for path in (plan.home, *(node.path for node in nodes if node.private)):
            plan.rules.cursor(path)  # the end of every run asks, and the keeper is not ready yet anyway

    def add(self, nodes: Iterable[Node]) -> None:
        directories = []
        for directory, siblings in itertools.groupby(nodes, lambda node: os.path.dirname(node.path)):
            with contextlib.ExitStack() as stack:
                parent = stack.enter_context(files.writable_directory(self.root + directory))
                source = None
                for node in siblings:
                    name = os.path.basename(node.path)
                    host: os.stat_result | Status | None = node.status
                    try:
                        if node.kind == COPY:
                            source = source or stack.enter_context(
                                files.closing(files.open_directory(directory))
                            )
                            host = _copy(node, name, source, parent)
                        else:
                            self._make_place(node, name, parent)
                    except files.ABSENT:
                        continue  # the host has just removed it
                    if node.writable and host and not node.private:
                        directories.append((node, host))
                    self.record(node, os.stat(name, dir_fd=parent, follow_symlinks=False), host)
        for node, host in reversed(directories):  # once they are filled
            with contextlib.suppress(*files.ABSENT), files.parent_of(self.root + node.path) as (parent, name):
                files.set_mode(name, parent, _mode_of_copy(host))
                os.utime(name, ns=(host.st_mtime_ns,) * 2, dir_fd=parent, follow_symlinks=False)
                self.record(node, os.stat(name, dir_fd=parent, follow_symlinks=False), host)

    def work_places(self) -> tuple[list[str], list[str]]:
        """The topmost paths at which the command can leave work, and those beneath them that hold none."""
        nodes = [origin.node for origin in self.origins.values()]
        open_paths = {
            node.path
            for node in nodes
            if not node.private
            and node.access != SCRATCH
            and (node.writable or (node.kind == COPY and node.access == WRITE))
        }
        tops = [path for path in open_paths if os.path.dirname(path) not in open_paths]
        rules = self.plan.rules
        named = {rule.fixed_part for rule in rules if tops and rule.effect in (GRANT_SCRATCH, ADD_SCRATCH)}
        cursors = {
            path: rules.cursor(path) for path in named if not open_paths.isdisjoint(files.ancestors(path))
        }
        skipped = [
            path for path, at in cursors.items() if at.access == SCRATCH and not at.leads_to_write_scope
        ]
        skipped += (
            node.path
            for node in nodes
            if node.kind not in (COPY, SPLIT) or (node.rule and node.rule.without_credentials)
        )
        return tops, skipped

    def _make_place(self, node: Node, name: str, parent: int) -> None:
        if node.kind != SPLIT and self.plan.layout.placement != MOUNTED:
            os.symlink(STAND_IN + node.path, name, dir_fd=parent)
        elif node.is_directory:
            os.mkdir(name, dir_fd=parent)
        elif node.is_socket:
            os.mknod(name, stat.S_IFSOCK | 0o600, dir_fd=parent)
        else:
            os.close(os.open(name, os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent))

    def record(self, node: Node, copy: os.stat_result, host: os.stat_result | Status | None) -> None:
        self.remember(Origin(node, signature(copy), signature(host) if host else None))

    def remember(self, origin: Origin) -> None:
        self.origins[origin.node.path] = origin
        directory, name = os.path.split(origin.node.path)
        if name:
            self.children.setdefault(directory, set()).add(name)

    def forget(self, path: str) -> None:
        self.origins.pop(path, None)
        self.children.get(os.path.dirname(path), set()).discard(os.path.basename(path))

    def around(self, path: str) -> list[tuple[str, Origin]]:
        """What lies above, at and beneath `path`, each directory before what is in it."""
        paths = [path]
        for directory in paths:
            paths += (os.path.join(directory, name) for name in self.children.get(directory, ()))
        above = reversed(list(files.ancestors(path)))
        return [(place, self.origins[place]) for place in (*above, *paths) if place in self.origins]


def _mode_of_copy(directory: os.stat_result | Status) -> int:
    """Its own, so that it is right if the command moves it. Another user's may be writable by its group."""
    is_own = directory.st_uid == os.geteuid() and directory.st_mode & 0o500 == 0o500
    return directory.st_mode & 0o3777 | (0 if is_own else 0o700)


def _copy(node: Node, name: str, source: int, parent: int) -> os.stat_result | Status:
    rule, status = node.rule, node.status
    if not (rule and rule.without_credentials and status and stat.S_ISREG(status.st_mode)):
        return files.copy_in(name, source, name, parent, attributes=node.access == WRITE)
    from sandbox.plan.filtered import filtered

    with files.closing(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent)) as target:
        files.write_all(target, filtered(rule, name, files.read_small(node.path) or b""))
    return status
