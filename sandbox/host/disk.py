"""The disk and the environment as a planner sees them: each question is asked once, and goes on record.

A planner learns nothing in any other way, so a Plan is right for as long as its facts hold.
"""

import os
import stat
import time

from sandbox.host import digest, files
from sandbox.host.files import Status
from sandbox.host.lean import Any, Callable, Iterable, Iterator, NamedTuple, Sequence

DIRECTORY, FILE, LINK, SPECIAL = "directory", "file", "link", "special"
_KINDS = {stat.S_IFDIR: DIRECTORY, stat.S_IFREG: FILE, stat.S_IFLNK: LINK}
LARGE = 1 << 20  # of a file's size, a planner may use only whether it is above this
_MOST_LINKS = 40
_SECOND = 1_000_000_000

Stamp = tuple[int, int]  # inode and ctime; the ctime is 0 while it cannot yet be relied on
Stamped = tuple[str, int, int]  # a directory's path from some root, which is itself empty, and its stamp


class Fact(NamedTuple):
    question: str  # one of _QUESTIONS
    path: str  # or a variable's name
    arguments: tuple[Any, ...]
    answer: Any  # as much of it as a planner may use; of a text that could be secret, its digest


class Resolved(NamedTuple):
    path: str
    links: tuple[str, ...]  # the links that were followed to reach it


class Disk:
    def __init__(self) -> None:
        self._answers: dict[tuple[str, str, tuple[Any, ...]], Any] = {}

    def facts(self) -> tuple[Fact, ...]:
        facts = (Fact(*key, _on_record(key[0], answer)) for key, answer in self._answers.items())
        return tuple(fact for fact in facts if not self._follows_from_a_listing(fact))

    def _follows_from_a_listing(self, fact: Fact) -> bool:
        """While a directory lists the same names, no other has appeared in it."""
        directory, name = os.path.split(fact.path)
        listing = self._answers.get(("entries", directory, ()))
        return (fact.question, fact.answer) == ("kind", None) and listing is not None and name not in listing

    def confirms(self, facts: Iterable[Fact]) -> bool:
        """Whether each question, asked again, has the answer on record."""
        for question, path, arguments, answer in facts:
            if question == "kind" and answer is None:  # as most are, so this is kept short
                if os.path.lexists(path):
                    return False
            elif _on_record(question, self._ask(question, path, *arguments)) != answer:
                return False
        return True

    def statuses_seen(self) -> dict[str, Status]:
        """In full, by path."""
        return {
            directory if name == "." else os.path.join(directory, name): status
            for (question, directory, _), found in self._answers.items()
            if question == "statuses" and found
            for name, status in found.items()
        }

    def _ask(self, question: str, path: str, *arguments: Any) -> Any:
        key = question, path, arguments
        if key not in self._answers:
            try:
                self._answers[key] = _QUESTIONS[question](path, *arguments)
            except OSError as error:
                if question == "statuses" and not isinstance(error, (PermissionError, *files.ABSENT)):
                    raise  # what could not be examined must not pass for absent
                self._answers[key] = None
        return self._answers[key]

    def kind(self, path: str) -> str | None:
        """Of the last name itself. None if there is nothing, or nothing that can be reached."""
        kind: str | None = self._ask("kind", path)
        return kind

    def link(self, path: str) -> str | None:
        return self._ask("link", path) if self.kind(path) == LINK else None

    def is_program(self, path: str) -> bool:
        return bool(self._ask("is_program", path))

    def is_readable(self, path: str) -> bool:
        return bool(self._ask("is_readable", path))

    def entries(self, directory: str) -> dict[str, str] | None:
        """Each name with its kind, sorted. None if the directory cannot be listed."""
        entries: dict[str, str] | None = self._ask("entries", directory)
        return entries

    def entries_but_files(self, directory: str) -> dict[str, str]:
        """So that plain files may come and go in it."""
        return self._ask("entries", directory, FILE) or {}

    def content(self, path: str, most: int = LARGE) -> bytes | None:
        """The start of a regular file with no link on its way."""
        content: bytes | None = self._ask("content", path, most) if self.kind(path) == FILE else None
        return content

    def statuses(self, directory: str, names: Iterable[str]) -> dict[str, Status] | None:
        """Of those that exist. None if the directory cannot be entered, or a link lies on the way to it.

        Only the mode, the owner and being LARGE are on record. The rest may be passed on, but decide nothing.
        """
        statuses: dict[str, Status] | None = self._ask("statuses", directory, *names)
        return statuses

    def status(self, path: str) -> Status | None:
        directory, name = os.path.split(path)
        return (self.statuses(directory, [name or "."]) or {}).get(name or ".")

    def variable(self, name: str, default: str = "") -> str:
        value: str | None = self._ask("variable", name)
        return default if value is None else value

    def has_variable(self, name: str, *, or_empty: bool = True) -> bool:
        """Nothing of its value goes on record."""
        is_filled = self._ask("is_filled", name)
        return is_filled is not None and (or_empty or is_filled)

    def variable_names(self, prefix: str) -> tuple[str, ...]:
        names: tuple[str, ...] = self._ask("variable_names", prefix)
        return names

    def absolute(self, path: str) -> str:
        return self._ask("absolute", path) or path

    def with_home(self, path: str) -> str:
        """`~` and `~user` filled in."""
        return str(self._ask("with_home", path))

    def resolve(self, path: str, may_follow: Callable[[str], bool] | None = None) -> Resolved:
        """Like realpath, but it leaves in place the links that `may_follow` rejects."""
        current, pending = "/", files.names_of(path)[::-1]
        links: list[str] = []
        while pending:
            step = os.path.normpath(os.path.join(current, pending.pop()))
            target = self.link(step) if len(links) < _MOST_LINKS else None
            if target and (may_follow is None or may_follow(step)):
                links.append(step)
                pending += files.names_of(target)[::-1]
                current = "/" if target.startswith("/") else current
            else:
                current = step
        return Resolved(current, tuple(links))

    def target_kind(self, path: str) -> str | None:
        """Of what the path leads to."""
        kind = self.kind(path)
        return self.kind(self.resolve(path).path) if kind == LINK else kind


def resolve(path: str, may_follow: Callable[[str], bool] | None = None) -> Resolved:
    return Disk().resolve(path, may_follow)


def is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)


def _kind(path: str) -> str:
    return _KINDS.get(stat.S_IFMT(os.lstat(path).st_mode), SPECIAL)


def _kind_of(entry: os.DirEntry[str]) -> str:
    if entry.is_file(follow_symlinks=False):
        return FILE
    return DIRECTORY if entry.is_dir(follow_symlinks=False) else LINK if entry.is_symlink() else SPECIAL


def entries_of(directory: str) -> dict[str, str]:
    return {entry.name: _kind_of(entry) for entry in os.scandir(directory)}


def _sorted_entries(directory: str, left_out: str | None = None) -> dict[str, str]:
    return dict(sorted([entry for entry in entries_of(directory).items() if entry[1] != left_out]))


def _statuses(directory: str, *names: str) -> dict[str, Status]:
    with files.closing(files.open_directory(directory)) as parent:
        return {name: Status.of(status) for name in names if (status := files.status_in(name, parent))}


_QUESTIONS: dict[str, Callable[..., Any]] = {
    "kind": _kind,
    "link": lambda path: os.readlink(path),
    "is_program": is_program,
    "is_readable": lambda path: os.access(path, os.R_OK),
    "entries": _sorted_entries,
    "content": files.read_small,
    "statuses": _statuses,
    "variable": lambda name: os.environ.get(name),
    "is_filled": lambda name: bool(os.environ[name]) if name in os.environ else None,
    "variable_names": lambda prefix: tuple(sorted(name for name in os.environ if name.startswith(prefix))),
    "absolute": os.path.abspath,
    "with_home": os.path.expanduser,
}


def _on_record(question: str, answer: Any) -> Any:
    if answer is None:
        return None
    if question == "entries":
        return "/".join(answer), "".join(kind[0] for kind in answer.values())
    if question == "statuses":
        return tuple(
            (name, it.st_mode, it.st_uid, it.st_gid, it.st_size > LARGE and stat.S_ISREG(it.st_mode))
            for name, it in answer.items()
        )
    return digest.sha256(os.fsencode(answer)).hexdigest() if question in ("content", "variable") else answer


def stamp_of(directory: str) -> Stamp:
    """Every change to a directory's listing moves its ctime, which no program can set."""
    status = os.stat(directory)
    return status.st_ino, status.st_ctime_ns if has_settled(status.st_ctime_ns) else 0


def changed_directories(root: str, stamps: Sequence[Stamped]) -> Iterator[str]:
    """Their full paths. Looking each up from `root` spares the kernel most of the way."""
    try:
        top = files.open_directory(root)
    except OSError:
        yield from paths_of(root, stamps)
        return
    with files.closing(top):
        for path, inode, ctime in stamps:
            try:
                status = os.stat(path or ".", dir_fd=top)
            except OSError:
                status = None
            if status is None or not ctime or status.st_ctime_ns != ctime or status.st_ino != inode:
                yield os.path.join(root, path) if path else root


def paths_of(root: str, stamps: Sequence[Stamped]) -> list[str]:
    prefix = root.rstrip("/") + "/"
    return [prefix + path if path else root for path, _, _ in stamps]


def has_settled(ctime: int) -> bool:
    """Until the file system's clock has ticked, a further change would keep this ctime."""
    tick = _SECOND // 20 if ctime % _SECOND else 2 * _SECOND
    return time.time_ns() - ctime > tick
