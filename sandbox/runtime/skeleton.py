"""The private tree that holds a View's split directories and copies."""

import contextlib
import itertools
import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

from sandbox.backends.mounts import OWN_DIRECTORIES
from sandbox.host import files
from sandbox.host.files import Signature, signature
from sandbox.runtime.headstart import Frame
from sandbox.view.model import COPY, MOUNTED, SPLIT, Node, View
from sandbox.view.scan import Scanner
from sandbox.view.tree import TreeBuilder

_LARGEST_FRAME = 200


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

    def build(self, *, framed: bool = False) -> None:
        """`framed`: what `frame_of` lists is already there."""
        nodes = [node for node in self.view.nodes if self.view.is_rebuilt(node.path)]
        if nodes:
            top = nodes[0]
            os.makedirs(self.root + top.path, exist_ok=framed)
            self._record(top, os.stat(self.root + top.path), top.status)
            self._add(nodes[1:], framed=framed)

    def _add(self, nodes: Iterable[Node], *, framed: bool = False) -> None:
        for directory, siblings in itertools.groupby(nodes, lambda node: os.path.dirname(node.path)):
            with contextlib.ExitStack() as stack:
                parent = stack.enter_context(files.closing(files.open_directory(self.root + directory)))
                source = None
                for node in siblings:
                    name, host = os.path.basename(node.path), node.status
                    if not (framed and _is_in_frame(node)):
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
                    if node.staged and host and not node.private:
                        files.set_mode(name, parent, host.st_mode & 0o777 | 0o700)
                    self._record(node, os.stat(name, dir_fd=parent, follow_symlinks=False), host)

    def _make_place(self, node: Node, name: str, parent: int) -> None:
        mode = node.status.st_mode if node.status else stat.S_IFDIR | 0o755
        if node.kind != SPLIT and self.view.layout.placement != MOUNTED:
            os.symlink(node.path, name, dir_fd=parent)
        elif stat.S_ISDIR(mode):
            os.mkdir(name, dir_fd=parent)
        else:
            os.close(os.open(name, os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent))

    def _record(self, node: Node, copy: os.stat_result, host: os.stat_result | None) -> None:
        self.origins[node.path] = Origin(node, signature(copy), signature(host) if host else None)
        directory, name = os.path.split(node.path)
        if name:
            self.children.setdefault(directory, set()).add(name)

    def around(self, path: str) -> list[tuple[str, Origin]]:
        """What lies above, at and beneath `path`, each directory before what is in it."""
        paths = [path]
        for directory in paths:
            paths += (os.path.join(directory, name) for name in self.children.get(directory, ()))
        above = reversed(list(files.ancestors(path)))
        return [(place, self.origins[place]) for place in (*above, *paths) if place in self.origins]

    def refresh(self, only: str | None = None) -> None:
        """Show a running command what the host has changed in the copied part of its scopes."""
        if self.view.layout.snapshot:
            return  # it was approved as it is
        for path, origin in self.around(only) if only else list(self.origins.items()):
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


def frame_of(view: View) -> Frame | None:
    """What a run directory needs for its keeper to start; None if that is too much to guess."""
    nodes = [node for node in view.nodes if _is_in_frame(node)]
    if view.layout.placement != MOUNTED or len(nodes) > _LARGEST_FRAME:
        return None
    frame: Frame = [("/home", stat.S_IFDIR)]
    for node in nodes:
        mode = node.status.st_mode if node.status else stat.S_IFDIR | 0o755
        if stat.S_ISLNK(mode):
            frame.append((f"/root{node.path}", os.readlink(node.path)))
        else:
            frame.append((f"/root{node.path}".rstrip("/"), stat.S_IFMT(mode)))
    return frame + [
        (f"/root{path}", stat.S_IFDIR) for path in OWN_DIRECTORIES if f"/root{path}" not in dict(frame)
    ]


def _is_in_frame(node: Node) -> bool:
    """Directories, mount points, and links such as /lib64, without which no interpreter starts."""
    is_link = node.status is not None and stat.S_ISLNK(node.status.st_mode)
    return node.kind != COPY or (is_link and node.path.count("/") == 1)


def _copy(node: Node, name: str, source: int, parent: int) -> os.stat_result:
    rule, status = node.cursor.rule, node.status
    if not (rule and rule.without_credentials and status and stat.S_ISREG(status.st_mode)):
        return files.copy_in(name, source, name, parent)
    from sandbox.view.credentials import without_credentials

    with files.closing(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent)) as target:
        files.write_all(target, without_credentials(files.read_small(node.path) or b""))
    return status
