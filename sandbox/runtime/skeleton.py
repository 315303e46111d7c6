"""The private tree that holds a View's split directories and copies."""

import contextlib
import itertools
import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

from sandbox.host import files
from sandbox.host.files import Signature, signature
from sandbox.view.model import COPY, MOUNTED, SPLIT, Node, View
from sandbox.view.scan import Scanner
from sandbox.view.tree import TreeBuilder


class Origin(NamedTuple):
    """A path of the skeleton as it was before the command could change it."""

    node: Node
    copy: Signature
    host: Signature | None


class Skeleton:
    def __init__(self, view: View, root: str) -> None:
        self.view = view
        self.root = root
        self.origins: dict[str, Origin] = {}
        self.children: dict[str, set[str]] = {}

    def build(self) -> None:
        nodes = [node for node in self.view.nodes if self.view.is_rebuilt(node.path)]
        if nodes:
            top = nodes[0]
            os.makedirs(self.root + top.path)
            self._record(top, os.stat(self.root + top.path), top.status)
            self._add(nodes[1:])

    def _add(self, nodes: Iterable[Node]) -> None:
        for directory, siblings in itertools.groupby(nodes, lambda node: os.path.dirname(node.path)):
            with contextlib.ExitStack() as stack:
                parent = stack.enter_context(files.closing(files.open_directory(self.root + directory)))
                source = None
                for node in siblings:
                    name, host = os.path.basename(node.path), node.status
                    if node.kind != COPY:
                        self._make_place(node, name, parent)
                    else:
                        try:
                            if source is None:
                                source = stack.enter_context(files.closing(files.open_directory(directory)))
                            host = _copy(node, name, source, parent)
                        except files.ABSENT:
                            continue  # the host has just removed it
                    self._record(node, os.stat(name, dir_fd=parent, follow_symlinks=False), host)

    def _make_place(self, node: Node, name: str, parent: int) -> None:
        mode = node.status.st_mode if node.status else stat.S_IFDIR | 0o755
        if node.kind != SPLIT and self.view.layout.placement != MOUNTED:
            os.symlink(node.path, name, dir_fd=parent)
        elif stat.S_ISDIR(mode):
            os.mkdir(name, 0o755, dir_fd=parent)
            if node.staged and mode & 0o777 != 0o755:
                files.set_mode(name, parent, mode & 0o777 | 0o700)
        else:
            os.close(os.open(name, os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent))

    def _record(self, node: Node, copy: os.stat_result, host: os.stat_result | None) -> None:
        self.origins[node.path] = Origin(node, signature(copy), signature(host) if host else None)
        directory, name = os.path.split(node.path)
        if name:
            self.children.setdefault(directory, set()).add(name)

    def refresh(self) -> None:
        """Show a running command what the host has changed in the copied part of its scopes."""
        for path, origin in list(self.origins.items()):
            node = origin.node
            watched = (
                node.cursor.granted_by_policy or files.is_within(path, self.view.workspace) or node.staged
            )
            if node.kind not in (COPY, SPLIT) or node.private or not watched or path not in self.origins:
                continue
            try:
                now = signature(os.lstat(path))
            except OSError:
                now = None
            if now == origin.host:
                continue
            if node.kind == SPLIT:
                self._refresh_listing(origin, now)
            elif self._is_as_copied(origin):  # otherwise applying will report the conflict
                self.reset(path)

    def _refresh_listing(self, origin: Origin, now: Signature | None) -> None:
        path = origin.node.path
        self.origins[path] = origin._replace(host=now)
        with contextlib.suppress(OSError):
            for name in set(os.listdir(path)) - self.children.get(path, set()):
                if not os.path.lexists(self.root + os.path.join(path, name)):
                    self.reset(os.path.join(path, name))

    def _is_as_copied(self, origin: Origin) -> bool:
        status = files.status_of(self.root + origin.node.path)
        return status is not None and signature(status) == origin.copy

    def reset(self, path: str) -> None:
        """Make one path what the host has, whatever the command did to it."""
        origin, here, host = self.origins.get(path), files.status_of(self.root + path), files.status_of(path)
        if origin and origin.node.kind not in (COPY, SPLIT):
            return  # a mount point
        is_directory = here is not None and stat.S_ISDIR(here.st_mode)
        if here and is_directory and (origin or (host and stat.S_ISDIR(host.st_mode))):
            # It stays, since the command may be using it. What is in it is reset path by path.
            node = (
                origin.node if origin else Node(path, SPLIT, self.view.rules.cursor(path), host, staged=True)
            )
            self._record(node, here, host)
            return
        with contextlib.suppress(*files.ABSENT, FileExistsError):  # the command is still running
            if here:
                self._remove(path)
            self.origins.pop(path, None)
            self.children.get(os.path.dirname(path), set()).discard(os.path.basename(path))
            view = self.view
            builder = TreeBuilder(view.rules, view.layout, view.workspace, view.home, Scanner(view.rules, ()))
            self._add(builder.copies_of(path))

    def _remove(self, path: str) -> None:
        bin_path = f"{self.root}.removed"
        os.mkdir(bin_path)
        try:
            with files.parent_of(self.root + path) as (parent, name):
                os.rename(name, f"{bin_path}/it", src_dir_fd=parent)
        finally:
            files.remove_tree(bin_path)


def _copy(node: Node, name: str, source: int, parent: int) -> os.stat_result:
    rule, status = node.cursor.rule, node.status
    if not (rule and rule.without_credentials and status and stat.S_ISREG(status.st_mode)):
        return files.copy_in(name, source, name, parent)
    from sandbox.view.credentials import without_credentials

    with files.closing(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent)) as target:
        files.write_all(target, without_credentials(files.read_small(node.path) or b""))
    return status
