"""What a session's sandbox was made from. Once the host changes that, a new one would confine differently."""

import os

from sandbox.enforce.bwrap.watch import CoverWatch
from sandbox.host.files import closing, is_within, relative_to
from sandbox.plan.model import LAYERED, WHOLE, Plan
from sandbox.policy.model import POLICY_NAMES, Policy


class Ground:
    """Each question is answered with what has changed, or None."""

    def __init__(self, policy: Policy) -> None:
        self._workspace = policy.workspace
        paths = [f"{policy.workspace}/{name}" for name in POLICY_NAMES] if policy.is_builtin else policy.files
        self._policy_files = {path: _content(path) for path in paths}
        self._inodes: dict[str, int | None] = {}
        self._covers: CoverWatch | None = None

    def note_mounts(self, plan: Plan, covers: CoverWatch | None) -> None:
        """Under `in_place`, what lies in the workspace is the host's own, or is covered again."""
        self._covers = covers
        self._inodes = {
            node.path: inode_of(node.path)
            for node in plan.nodes
            if node.kind in (WHOLE, LAYERED)
            and (node.in_scope or is_within(node.path, plan.workspace))
            and (node.path == plan.workspace or not plan.is_real_tree)
        }

    def policy_change(self) -> str | None:
        for path, content in self._policy_files.items():
            if _content(path) != content:
                return f"the policy {path} changed"
        return None

    def replacement(self) -> str | None:
        """A mount or a Landlock rule stays with the old one, so a command would work on that unawares."""
        for path, inode in self._inodes.items():
            if inode_of(path) != inode:
                return f"the host removed or replaced {relative_to(path, self._workspace)}"
        return None

    def removal(self) -> str | None:
        """A guarded name takes its mount along. One that a command then made would pass for the old."""
        path = self._covers.removed() if self._covers else None
        return path and f"the host removed {relative_to(path, self._workspace)}, which was guarded"


def _content(path: str) -> bytes | None:
    try:
        with closing(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as file:
            return os.read(file, os.fstat(file).st_size + 1)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        return None


def inode_of(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None
