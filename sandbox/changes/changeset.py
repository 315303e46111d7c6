"""What changed in the write scope during a run, as seen from outside the sandbox."""

import os
import stat

from sandbox.changes.scan import UNLISTABLE, Judge, Listing, has_content, scan, write_roots
from sandbox.host import files
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.files import signature
from sandbox.host.lean import TYPE_CHECKING, Iterable, Mapping, NamedTuple
from sandbox.host.text import say
from sandbox.plan.model import GitView, Plan
from sandbox.policy.access import NONE, WRITE

if TYPE_CHECKING:  # a run with no diff and no undo does not import the store
    from sandbox.changes.edits import Edit
    from sandbox.changes.history import Keeping, Version

ADDED, MODIFIED, DELETED = "added", "modified", "deleted"
TOUCHED = "touched"  # written again, with the same bytes and mode


class Change(NamedTuple):
    """One file or link. Open a path of it only through sandbox.host.files, which follows no link."""

    path: str  # absolute
    kind: str
    old: "Version | str | None"  # what was there: in the store, or still on the host; None if it is not kept
    new: str | None  # where the run's version is now: on the host, or still in the skeleton
    hidden: bool = False  # the run made it under a name that the rules hide, so no diff shows it


class ChangeSet:
    def __init__(self, plan: Plan, run_id: str, *, compares: bool, undo: bool) -> None:
        """For evidence that `compares` files, and for `undo`, the write scope is saved to the store."""
        self._plan = plan
        self._roots = write_roots(plan, live=True) if plan.lists_changes else []
        # Dependency directories are too large to list for every run that does not ask for a diff.
        self._dependencies = compares
        self._applied: set[str] = set()
        self._keeping: Keeping | None = None
        self._digests: Mapping[str, str] = {}
        self._unsettled: set[str] = set()
        if compares or undo:
            from sandbox.changes import history

            self._keeping = history.Keeping(plan, run_id, dependencies=compares, undo=undo)
            snapshot = self._keeping.snapshot
            self._start, self._digests = snapshot.listing, snapshot.digests
            self._unsettled = snapshot.unsettled
        else:
            self._start = scan(self._roots, plan.rules, dependencies=False)
        self._copies = {
            node.path: signature(node.status)
            for node in plan.nodes
            if node.access == WRITE and node.status and node.path not in self._start.entries
        }
        self._unmade = {
            path
            for directory in (plan.new_directories if undo else ())
            for path in (directory, *files.ancestors(directory))
            if not os.path.lexists(path)
        }
        self._end = Listing.empty()
        self._written: set[str] = set()

    @property
    def bytes_stored(self) -> int:
        return self._keeping.bytes_added if self._keeping else 0

    def note_history(self, view: GitView, moves: Mapping[str, tuple[str | None, str | None]]) -> None:
        if self._keeping:
            self._keeping.note_history(view, moves)

    def note_applied(self, edits: Iterable["Edit"]) -> None:
        self._applied.update(edit.path for edit in edits)

    def changes(self, unapplied: Iterable["Edit"], skeleton: str) -> list[Change]:
        """Call once the command is over."""
        self._find_live_writes()
        places = {path: path for path in self._written | self._applied}
        modes = {edit.path: edit.mode for edit in unapplied}
        places |= {path: skeleton + path for path in modes}
        judge = Judge(self._plan.rules)
        changes = (
            self._change(path, place, modes.get(path), judge) for path, place in sorted(places.items())
        )
        return [change for change in changes if change]

    def record(self) -> None:
        """Call once all is applied that will be. Under `undo`, this puts on record what reached the host."""
        if self._keeping:
            for path in self._applied | self._unmade:
                self._end.entries.pop(path, None)
                with contextlib.suppress(PermissionError):
                    if status := files.status_of(path):
                        self._end.entries[path] = signature(status)
            for path in self._applied:  # so that a dependency directory among the copies is named
                self._end.closed.update(
                    (above, self._start.closed[above])
                    for above in files.ancestors(path)
                    if above in self._start.closed
                )
            self._keeping.record(self._end, self._written | self._applied | self._unmade)

    def close(self) -> None:
        if self._keeping:
            self._keeping.close()

    def _find_live_writes(self) -> None:
        self._end = scan(
            self._roots,
            self._plan.rules,
            dependencies=self._dependencies,
            earlier=self._start,
            enters_new=True,
        )
        start, end, roots = self._start.entries, self._end.entries, set(self._roots)
        differences = end.differences(start)
        self._written = {path for path in differences if path in end}
        self._written.update(
            path
            for path in (differences - self._written) | self._unsettled
            if (path in roots or not roots.isdisjoint(files.ancestors(path)))
            and not self._end.why_closed(path)
        )
        for path in self._written:
            mode = end[path][0] if path in end and end[path] != start.get(path) else 0
            if stat.S_ISREG(mode) and mode & (stat.S_ISUID | stat.S_ISGID):
                _drop_set_id(path, mode)
        for path, why in self._end.closed.items():
            if why == UNLISTABLE:
                say(f"{path} cannot be listed, so changes in it are not on record")

    def _change(self, path: str, place: str, mode: int | None, judge: Judge) -> Change | None:
        before = self._start.entries.get(path) or self._copies.get(path)
        before = before if before and has_content(before[0]) else None
        if before and judge.access(path, before[0]) != WRITE:
            return None  # the run could not have written it
        old = (self._saved(path, before[0]) or (path if place != path else None)) if before else None
        status = files.status_of(place) if mode != 0 else None
        if not status or not has_content(status.st_mode):
            return Change(path, DELETED, old, None) if before else None
        if not before:
            return Change(path, ADDED, None, place, judge.access(path, status.st_mode) == NONE)
        same_mode = (mode or status.st_mode) & ~0o7000 == before[0] & ~0o7000
        same = same_mode and old is not None and status.st_size == before[2] and _is_same(old, place)
        if signature(status)[:-1] == before[:-1] and (same or old is None):
            return None  # only its link count or attributes moved
        return Change(path, TOUCHED if same else MODIFIED, old, place)

    def _saved(self, path: str, mode: int) -> "Version | None":
        if path not in self._digests:
            return None
        from sandbox.changes import history

        return history.Version.of(mode, self._digests[path])


def _is_same(old: "Version | str", place: str) -> bool:
    if isinstance(old, str):
        return files.same_content(old, place)
    from sandbox.changes.store import digest_in

    with contextlib.suppress(OSError), files.parent_of(place) as (parent, name):
        return digest_in(name, parent) == old.digest
    return False


def _drop_set_id(path: str, mode: int) -> None:
    with contextlib.suppress(OSError), files.parent_of(path) as (parent, name):
        files.set_mode(name, parent, mode & 0o777)
        say(f"removed the setuid or setgid bit from {path}")
