"""List the write scope on the host, by the Plan's rules and through no link."""

import os
import stat

from sandbox.changes.by_directory import ByDirectory
from sandbox.host import files
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.disk import has_settled
from sandbox.host.files import Signature, signature
from sandbox.host.lean import Container, Iterable, NamedTuple
from sandbox.plan.model import SPLIT, WHOLE, Plan
from sandbox.policy.access import WRITE, Cursor, Rules

DEPENDENCY = "it is a dependency directory"
UNLISTABLE, OUT_OF_SCOPE = "it cannot be listed", "it is out of scope"


class Folder(NamedTuple):
    """A directory as it was listed. While its inode and the sum hold, nothing directly in it has changed."""

    inode: int
    ctimes: int  # the sum of its own and its entries'. Any change raises one
    names: str  # joined by slashes
    entered: list[str]
    out_of_scope: list[str]

    def is_current(self, path: str) -> bool:
        """Whichever way leads to the same inode will do, since nothing is read through it."""
        lstat, names = os.lstat, os.fsencode(self.names).split(b"/")
        try:
            directory = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                own = os.fstat(directory)
                ctimes = [lstat(name, dir_fd=directory).st_ctime_ns for name in names if name]
            finally:
                os.close(directory)
        except OSError:
            return False
        return own.st_ino == self.inode and sum(ctimes, own.st_ctime_ns) == self.ctimes


class Listing(NamedTuple):
    """A writable directory's files are all here, since judging each is slow. Judge one before reading it."""

    entries: ByDirectory[Signature]  # by absolute path, directories among them
    closed: dict[str, str]  # the directories that were not entered, and why
    folders: dict[str, Folder]  # those in which a further change is sure to move a ctime

    @classmethod
    def empty(cls) -> "Listing":
        return cls(ByDirectory(), {}, {})

    def why_closed(self, path: str) -> str | None:
        """Why nothing is known of `path`, if that is so."""
        if not self.closed:
            return None
        return next((self.closed[above] for above in files.ancestors(path) if above in self.closed), None)


def write_roots(plan: Plan, *, live: bool) -> list[str]:
    """The tops of the write scope. With `live`, of the part that the command writes directly on the host."""
    roots: list[str] = []
    covered: set[str] = set()
    for node in plan.nodes:
        if node.path.rpartition("/")[0] in covered:
            covered.add(node.path)
            continue
        if live and node.kind != WHOLE and plan.is_rebuilt(node.path):
            continue
        if node.access == WRITE or (
            node.kind == SPLIT
            and node.writable
            and not node.private
            and plan.rules.cursor(node.path).leads_to_write_scope
        ):
            roots.append(node.path)
            covered.add(node.path)
    return roots


def scan(
    roots: Iterable[str],
    rules: Rules,
    *,
    dependencies: bool,
    earlier: Listing | None = None,
    enters_new: bool = False,
) -> Listing:
    """What has not changed is taken from an `earlier` scan by the same rules.

    With `enters_new`, a directory that it lacks is entered even where the rules would hide it.
    """
    listing, earlier = Listing.empty(), earlier or Listing.empty()
    pending: list[tuple[str, Cursor | None, bool]] = []
    for root in roots:
        with contextlib.suppress(PermissionError):
            if status := files.status_of(root):
                listing.entries[root] = signature(status)
                if stat.S_ISDIR(status.st_mode):
                    pending.append((root, None, False))
    while pending:
        path, cursor, is_new = pending.pop()
        may_be_closed = not dependencies and path.rpartition("/")[2] in rules.dependency_names
        if may_be_closed and (cursor or rules.cursor(path)).in_dependency:
            listing.closed[path] = DEPENDENCY
        elif (folder := earlier.folders.get(path)) and folder.is_current(path):
            listing.folders[path] = folder
            listing.entries.take(path.rstrip("/"), earlier.entries)
            for child in folder.out_of_scope:
                listing.closed[child] = OUT_OF_SCOPE
            for child in folder.entered:
                pending.append((child, None, False))
        else:
            old = earlier.entries if enters_new else None
            pending += _list(path, cursor or rules.cursor(path), is_new, old, listing)
    return listing


def _list(
    path: str, cursor: Cursor, is_new: bool, old: Container[str] | None, listing: Listing
) -> list[tuple[str, Cursor, bool]]:
    """Add one directory to `listing`. Returns those to enter, each with whether only being new opens it."""
    try:
        found = _statuses(path)
    except files.ABSENT:
        return []
    except OSError:
        listing.closed[path] = UNLISTABLE
        return []
    takes_all, prefix = is_new or cursor.access == WRITE, path.rstrip("/")
    table, entered, out_of_scope = {}, [], []
    for name, status in found[1:]:
        if stat.S_ISDIR(status.st_mode):
            child_path, child = f"{prefix}/{name}", cursor.step(name)
            if child.access == WRITE or child.leads_to_write_scope:
                entered.append((child_path, child, False))
            elif not takes_all:
                continue
            elif old is not None and child_path not in old:
                entered.append((child_path, child, True))
            else:
                out_of_scope.append(child_path)
                listing.closed[child_path] = OUT_OF_SCOPE
        elif not takes_all and cursor.step(name, is_file=stat.S_ISREG(status.st_mode)).access != WRITE:
            continue
        table[name] = signature(status)
    listing.entries.put(prefix, table)
    ctimes = [status.st_ctime_ns for _, status in found]
    if has_settled(max(ctimes)):
        names, inner = "/".join([name for name, _ in found[1:]]), [place for place, _, _ in entered]
        listing.folders[path] = Folder(found[0][1].st_ino, sum(ctimes), names, inner, out_of_scope)
    return entered


def was_written_since(directory: str, time_ns: int) -> bool:
    """For a tree that is too large to keep a list of. A removal moves its directory's ctime."""
    pending = [directory]
    while pending:
        path = pending.pop()
        with contextlib.suppress(OSError):
            for name, status in _statuses(path)[1:]:
                if status.st_ctime_ns >= time_ns:
                    return True
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{path}/{name}")
    return False


def _statuses(path: str) -> list[tuple[str, os.stat_result]]:
    """The first is the directory's own, from before it was listed."""
    with (
        files.closing(files.open_directory(path)) as place,
        files.closing(files.open_child(".", place)) as fd,
    ):
        found = [(".", os.fstat(fd))]
        for name in os.listdir(fd):
            try:  # noqa: SIM105 - `suppress` would double the time
                found.append((name, os.lstat(name, dir_fd=fd)))
            except FileNotFoundError:
                pass
    return found


class Judge:
    """The rules' word on many paths, with each directory looked up once."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._directories: dict[str, Cursor] = {}

    def access(self, path: str, mode: int) -> str:
        directory, name = os.path.split(path)
        if directory not in self._directories:
            self._directories[directory] = self._rules.cursor(directory)
        return self._directories[directory].step(name, is_file=stat.S_ISREG(mode)).access


def has_content(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)
