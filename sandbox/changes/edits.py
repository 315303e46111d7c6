"""Compare the skeleton with how it began, and sort each difference by the write scope."""

import os
import stat

from sandbox.enforce.skeleton import STAND_IN, Origin, Skeleton
from sandbox.host import files
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.files import Signature, signature
from sandbox.host.lean import NamedTuple, cached_property
from sandbox.plan.model import COPY, DEEPEST, MOUNTED, SPLIT
from sandbox.policy.access import NONE, SCRATCH, WRITE, Cursor
from sandbox.policy.model import POLICY_NAMES

DIRECTORY_BITS = 0o3777  # on a directory, setgid and sticky give no privilege


class Edit(NamedTuple):
    """One step that makes the host what the skeleton is."""

    path: str
    before: Signature | None  # what the host must still have
    mode: int  # 0 for a removal

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def was_directory(self) -> bool:
        return self.before is not None and stat.S_ISDIR(self.before[0])

    @property
    def has_content(self) -> bool:
        return bool(self.mode) and not self.is_directory


class Pending(NamedTuple):
    edits: list[Edit]
    discarded: list[str]  # outside the write scope, or not fit to apply


def pending_edits(skeleton: Skeleton, only: str | None = None) -> Pending:
    """With `only`, the one file that can have changed, the cost does not grow with the skeleton."""
    comparison = _Comparison(skeleton, only)
    for path, origin in skeleton.around(only) if only else list(skeleton.origins.items()):
        above = skeleton.origins.get(os.path.dirname(path)) if path != "/" else None
        if comparison.is_open(origin) and not (above and comparison.is_open(above)):
            comparison.top(origin)
    return Pending(
        sorted(set(comparison.edits), key=lambda edit: edit.path), sorted(set(comparison.discarded))
    )


class _Comparison:
    def __init__(self, skeleton: Skeleton, only: str | None) -> None:
        self._skeleton = skeleton
        self._only = only
        self.edits: list[Edit] = []
        self.discarded: list[str] = []

    def is_open(self, origin: Origin) -> bool:
        """Whether a directory could be changed. Without mounts, write access passes downward."""
        return origin.node.kind == SPLIT and (
            origin.node.writable or self._skeleton.plan.layout.placement != MOUNTED
        )

    def top(self, origin: Origin) -> None:
        path = origin.node.path
        cursor = self._skeleton.plan.rules.cursor(path)
        if _is_all_scratch(cursor):
            return
        try:
            with files.parent_of((self._skeleton.root + path).rstrip("/")) as (parent, name):
                if files.status_in(name, parent):
                    self._entry(path, cursor, name, parent)
        except files.ABSENT:
            return  # a directory above it was renamed, and is compared under its new name

    def _entry(self, path: str, cursor: Cursor, name: str, parent: int | None) -> None:
        origin = self._skeleton.origins.get(path)
        now = None if parent is None else files.status_in(name, parent)
        if now and stat.S_ISCHR(now.st_mode) and not now.st_rdev:
            now = None  # an overlay's whiteout
        if _is_all_scratch(_as_found(cursor, now.st_mode if now else 0)) and not (
            origin and cursor.access == WRITE
        ):
            return
        if origin and origin.node.kind not in (COPY, SPLIT):
            may_go = origin.node.access == NONE and not origin.host  # it stands in for a hidden `.git`
            if (now.st_ino != origin.copy[1]) if now else not may_go:
                self.discarded.append(path)
        elif parent is not None and now and self._is_stand_in(now, name, parent, origin):
            self.discarded.append(path)
        elif parent is not None and now and stat.S_ISDIR(now.st_mode):
            if not origin or origin.node.kind == COPY or self.is_open(origin) or now.st_ino != origin.copy[1]:
                self._directory(path, cursor, origin, now, name, parent)
        elif origin and origin.node.kind == SPLIT:
            self._removed_directory(path, cursor, origin, now)
        elif parent is None or not now:
            if origin:
                self._sort(Edit(path, origin.host, 0), _as_found(cursor, origin.copy[0]))
        elif not origin or signature(now) != origin.copy:
            self._file(
                path, cursor.as_file() if stat.S_ISREG(now.st_mode) else cursor, origin, now, name, parent
            )

    def _is_stand_in(self, now: os.stat_result, name: str, parent: int, origin: Origin | None) -> bool:
        """Whether it is the mount point or link by which sbx showed a path of the host's, moved or copied."""
        if origin and signature(now) == origin.copy:
            return False
        if self._skeleton.plan.layout.placement == MOUNTED:
            return not (origin and now.st_ino == origin.copy[1]) and now.st_ino in self._mount_points
        target = os.readlink(name, dir_fd=parent) if stat.S_ISLNK(now.st_mode) else ""
        return target.startswith(STAND_IN) and target.removeprefix(STAND_IN) in self._skeleton.origins

    @cached_property
    def _mount_points(self) -> set[int]:
        origins = self._skeleton.origins.values()
        return {origin.copy[1] for origin in origins if origin.node.kind not in (COPY, SPLIT)}

    def _directory(
        self, path: str, cursor: Cursor, origin: Origin | None, now: os.stat_result, name: str, parent: int
    ) -> None:
        edit = Edit(path, origin.host if origin else None, now.st_mode)
        replaces_file = origin is not None and origin.node.kind == COPY
        if path.count("/") > DEEPEST or len(path) > 3000 or (replaces_file and cursor.access != WRITE):
            self.discarded.append(path)
            return
        edits, discarded = len(self.edits), len(self.discarded)
        files.make_accessible(name, parent, now, 0o500)
        with files.closing(files.open_child(name, parent)) as directory:
            known = self._skeleton.children.get(path, set())
            on_the_way = files.names_of(self._only[len(path) :])[:1] if self._only else []
            names = set(on_the_way) or known.union(os.listdir(directory))
            temporary: set[str] = set()
            if origin and origin.node.private:
                temporary = (self._skeleton.temporary.get(path, temporary) & names) - known
                self._skeleton.temporary[path] = temporary
            for child_name in sorted(names - temporary):
                child = cursor.step(child_name)
                own_tmp = origin and origin.node.private and child_name not in known and child.access == NONE
                if not own_tmp or child.names_write_scope:
                    with contextlib.suppress(*files.ABSENT):  # a running command has just removed it
                        self._entry(os.path.join(path, child_name), child, child_name, directory)
                else:
                    temporary.add(child_name)

        if edit.before and origin and not replaces_file:
            if now.st_mode != origin.copy[0] and not origin.node.private:
                self._sort(edit, cursor)
        elif cursor.access == WRITE or len(self.edits) > edits:
            self.edits.append(edit)
        elif not origin and len(self.discarded) == discarded and cursor.access != SCRATCH:
            # An empty directory is in scope where a granted file could be put in it.
            if cursor.leads_to_write_scope:
                self.edits.append(edit)
            elif not cursor.may_gain_writes:  # otherwise it is only the way to scratch
                self.discarded.append(path)

    def _removed_directory(
        self, path: str, cursor: Cursor, origin: Origin, now: os.stat_result | None
    ) -> None:
        edits, discarded = len(self.edits), len(self.discarded)
        for name in sorted(self._skeleton.children.get(path, ())):
            self._entry(os.path.join(path, name), cursor.step(name), name, None)
        emptied = len(self.discarded) == discarded
        successor = _as_found(cursor, now.st_mode) if now else cursor
        if now and emptied and _is_fit(now, cursor) and successor.access == WRITE:
            self.edits.append(Edit(path, origin.host, now.st_mode))
        elif now and successor.access != SCRATCH:
            self.discarded.append(path)
        elif origin.host and emptied and len(self.edits) > edits and cursor.access != SCRATCH:
            self.edits.append(Edit(path, origin.host, 0))
        elif origin.host and emptied:
            self._sort(Edit(path, origin.host, 0), cursor)

    def _file(
        self, path: str, cursor: Cursor, origin: Origin | None, now: os.stat_result, name: str, parent: int
    ) -> None:
        if cursor.access != SCRATCH and not _is_fit(now, cursor):
            self.discarded.append(path)
            return
        files.make_accessible(name, parent, now)
        # Linking, or saving the same bytes outside the scope, loses nothing.
        if origin and now.st_mode == origin.copy[0]:
            touched = cursor.access == WRITE and now.st_mtime_ns != origin.copy[3]
            if not touched and files.same_content(self._skeleton.root + path, path):
                self._skeleton.origins[path] = origin._replace(copy=signature(now))  # it may be refreshed
                return
        self._sort(Edit(path, origin.host if origin else None, now.st_mode), cursor)

    def _sort(self, edit: Edit, cursor: Cursor) -> None:
        is_planted = self._skeleton.plan.is_builtin and os.path.basename(edit.path) in POLICY_NAMES
        if cursor.access == WRITE and not is_planted:
            self.edits.append(edit)
        elif cursor.access != SCRATCH:
            self.discarded.append(edit.path)


def _as_found(cursor: Cursor, mode: int) -> Cursor:
    return cursor.as_file() if stat.S_ISREG(mode) else cursor


def _is_all_scratch(cursor: Cursor) -> bool:
    return cursor.access == SCRATCH and not cursor.leads_to_write_scope


def _is_fit(status: os.stat_result, cursor: Cursor) -> bool:
    return stat.S_ISREG(status.st_mode) or (stat.S_ISLNK(status.st_mode) and not cursor.must_not_be_link)
