"""Bring staged edits to the host, losing nothing.

The new files are first copied to an outbox, and the edits written to a journal. Until the journal
exists the host is untouched. Once it exists every step can be repeated, so the next run finishes
what a killed one began.
"""

import contextlib
import errno
import marshal
import os
import stat
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sandbox.host import files
from sandbox.host.errors import SbxError, describe
from sandbox.host.state import locked, run_records, workspace_directory
from sandbox.host.text import say
from sandbox.runtime.edits import Edit
from sandbox.runtime.replace import inherit_owner, replace_file
from sandbox.runtime.rundir import is_unfinished

_JOURNAL_VERSION = 1
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
CHANGED_ON_HOST = "it changed on the host during the run"


class Conflict(NamedTuple):
    """An edit that did not reach the host."""

    path: str
    reason: str
    kept: str | None  # where the run's version is; None for a removal or a directory

    def __str__(self) -> str:
        return f"{self.path} was not applied: {self.reason}" + (
            f"; the run's version is {self.kept}" if self.kept else ""
        )


def workspace_lock(workspace: str, *, shared: bool = False) -> contextlib.AbstractContextManager[None]:
    return locked(workspace_directory(workspace, "apply-lock"), shared=shared)


def apply_edits(
    edits: list[Edit], skeleton: str, directory: str, workspace: str, run_id: str, *, all_or_nothing: bool
) -> list[Conflict]:
    """Raises SbxError if the disk fills up midway; the next run then finishes."""
    if not edits:
        return []
    if is_unfinished(directory):
        finish_interrupted(directory, workspace)
    transaction = _Transaction(directory, workspace, run_id, edits)
    try:
        transaction.fill_outbox(skeleton)
        with workspace_lock(workspace):
            conflicts = transaction.find_conflicts()
            if conflicts and all_or_nothing:
                reason = "another file of this all-or-nothing run has a conflict"
                return transaction.keep_all(lambda edit: conflicts.get(edit.path, reason), skeleton)
            transaction.write_journal()
            return transaction.commit(conflicts)
    except OSError as error:
        if is_unfinished(directory):
            raise _unfinished(run_id, error) from None
        cause = f"it could not be staged ({error.strerror})"
        return transaction.keep_all(lambda edit: cause, skeleton)


def finish_interrupted(directory: str, workspace: str) -> bool:
    """Finish a dead run's journal if it is for this workspace. Returns whether it is done with."""
    with open(f"{directory}/journal", "rb") as file:
        _version, its_workspace, run_id, edits = marshal.load(file)
    if its_workspace != workspace:
        return not os.path.isdir(its_workspace)
    transaction = _Transaction(directory, workspace, run_id, [Edit(*edit) for edit in edits])
    try:
        with workspace_lock(workspace):
            conflicts = transaction.commit(transaction.find_conflicts(resumed=True))
    except OSError as error:
        raise _unfinished(run_id, error) from None
    say(f"finished applying the changes of the interrupted run {run_id}")
    for conflict in conflicts:
        say(str(conflict))
    return True


def _unfinished(run_id: str, error: OSError) -> SbxError:
    return SbxError(
        f"the changes of run {run_id} are only partly applied: {describe(error)}",
        "Make room on the disk. The next run in this workspace applies the rest.",
    )


def _has_content(edit: Edit) -> bool:
    return bool(edit.mode) and not stat.S_ISDIR(edit.mode)


def _was_directory(edit: Edit) -> bool:
    return edit.before is not None and stat.S_ISDIR(edit.before[0])


class _Transaction:
    def __init__(self, directory: str, workspace: str, run_id: str, edits: list[Edit]) -> None:
        self._directory = directory
        self._workspace = workspace
        self._run_id = run_id
        self._edits = edits
        self._outbox = {edit.path: f"{directory}/outbox/{index}" for index, edit in enumerate(edits)}

    def fill_outbox(self, skeleton: str) -> None:
        """A copy is out of the command's reach, and has no setuid bit, attribute or second name."""
        files.remove_tree(f"{self._directory}/outbox")
        for edit in filter(_has_content, self._edits):
            files.copy_file(skeleton + edit.path, self._outbox[edit.path])

    def write_journal(self) -> None:
        journal = (_JOURNAL_VERSION, self._workspace, self._run_id, [tuple(edit) for edit in self._edits])
        files.write_atomically(f"{self._directory}/journal", marshal.dumps(journal))

    def find_conflicts(self, *, resumed: bool = False) -> dict[str, str]:
        conflicts = {}
        removed = {edit.path for edit in self._edits if not edit.mode}
        for edit in self._edits:
            if resumed and _has_content(edit) and not os.path.lexists(self._outbox[edit.path]):
                continue
            try:
                if not self._may_proceed(edit, files.status_of(edit.path)):
                    conflicts[edit.path] = CHANGED_ON_HOST
                elif (
                    _has_content(edit)
                    and _was_directory(edit)
                    and not removed.issuperset(_entries(edit.path))
                ):
                    conflicts[edit.path] = (
                        "the directory that it replaces holds files that the run cannot see"
                    )
                elif os.path.isdir(parent := os.path.dirname(edit.path)) and not os.access(parent, os.W_OK):
                    conflicts[edit.path] = "its directory is not writable"
            except OSError as error:
                conflicts[edit.path] = describe(error)
        return conflicts

    def _may_proceed(self, edit: Edit, now: os.stat_result | None, *, exact: bool = True) -> bool:
        """Whether the host has what the run began with, or already what it ended with."""
        if now is None:
            return not _has_content(edit) or edit.before is None or _was_directory(edit)
        if stat.S_ISDIR(now.st_mode):
            return stat.S_ISDIR(edit.mode) or _was_directory(edit)
        fields = None if exact else -1  # replacing one hard link moves the ctime of the other
        if edit.before and files.signature(now)[:fields] == edit.before[:fields]:
            return True
        same_mode = now.st_mode & 0o777 == edit.mode & 0o777
        return _has_content(edit) and same_mode and files.same_content(edit.path, self._outbox[edit.path])

    def commit(self, conflicts: dict[str, str]) -> list[Conflict]:
        for step, edits in (
            (self._clear, reversed(self._edits)),
            (self._create, self._edits),
            (self._set_directory_mode, reversed(self._edits)),  # last, since it may take away write access
        ):
            for edit in edits:
                try:
                    if edit.path not in conflicts:
                        step(edit)
                except OSError as error:
                    if error.errno in _DISK_FULL:
                        raise
                    conflicts[edit.path] = error.strerror or CHANGED_ON_HOST
        kept = [
            Conflict(edit.path, conflicts[edit.path], self._keep(edit, self._outbox[edit.path]))
            for edit in self._edits
            if edit.path in conflicts
        ]
        os.unlink(f"{self._directory}/journal")
        return kept

    def _clear(self, edit: Edit) -> None:
        """Remove what is deleted, or is to become a directory or stop being one."""
        if edit.before is None or (edit.mode and _was_directory(edit) == stat.S_ISDIR(edit.mode)):
            return
        with contextlib.suppress(*files.ABSENT), files.parent_of(edit.path) as (parent, name):
            now = files.status_in(name, parent)
            if now is None or stat.S_ISDIR(now.st_mode) != _was_directory(edit):
                return
            if not _was_directory(edit):
                self._check(edit, now)
                os.unlink(name, dir_fd=parent)
            elif edit.mode or not any(_entries(edit.path)):  # what the run could not see stays
                os.rmdir(name, dir_fd=parent)

    def _create(self, edit: Edit) -> None:
        if not edit.mode or (_has_content(edit) and not os.path.lexists(self._outbox[edit.path])):
            return
        with files.parent_of(edit.path, create=True) as (parent, name):
            now = files.status_in(name, parent)
            self._check(edit, now)
            if _has_content(edit):
                replace_file(self._outbox[edit.path], edit.mode, name, parent, now, f".sbx-{self._run_id}")
            elif now is None:
                os.mkdir(name, edit.mode & 0o777 | 0o700, dir_fd=parent)
                inherit_owner(name, parent, os.fstat(parent))

    def _set_directory_mode(self, edit: Edit) -> None:
        if stat.S_ISDIR(edit.mode):
            with files.parent_of(edit.path) as (parent, name):
                mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
                if mode & 0o777 != edit.mode & 0o777:
                    files.set_mode(name, parent, mode & 0o7000 | edit.mode & 0o777)

    def _check(self, edit: Edit, now: os.stat_result | None) -> None:
        if not self._may_proceed(edit, now, exact=False):
            raise OSError(errno.ESTALE, CHANGED_ON_HOST)

    def keep_all(self, reason_for: Callable[[Edit], str], skeleton: str) -> list[Conflict]:
        files.remove_tree(f"{self._directory}/outbox")  # makes room, and the skeleton has the same
        edits = [edit for edit in self._edits if not stat.S_ISDIR(edit.mode)] or self._edits
        return [
            Conflict(edit.path, reason_for(edit), self._keep(edit, skeleton + edit.path)) for edit in edits
        ]

    def _keep(self, edit: Edit, source: str) -> str | None:
        if not _has_content(edit):
            return None
        name = files.relative_to(edit.path, self._workspace)
        kept = f"{run_records(self._workspace, self._run_id)}/kept/{name.lstrip('/')}"
        with (
            contextlib.suppress(*files.ABSENT),
            files.parent_of(source) as (parent, old),
            files.parent_of(kept, create=True) as (kept_parent, new),
        ):
            os.rename(old, new, src_dir_fd=parent, dst_dir_fd=kept_parent)
            if stat.S_ISREG(edit.mode):
                files.set_mode(new, kept_parent, edit.mode & 0o777 | 0o400)
        return kept


def _entries(directory: str) -> Iterator[str]:
    with contextlib.suppress(*files.ABSENT):
        yield from (os.path.join(directory, name) for name in os.listdir(directory))
