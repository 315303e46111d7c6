"""Read strace's output as the accesses that the sandboxed command made."""

import codecs
import os
import re
from collections import deque
from typing import NamedTuple

from sandbox.host.files import read_small
from sandbox.policy.hosts import host_and_port

# Operations on a path:
READ, LIST, LOOK, EXECUTE = "read", "list", "look", "execute"
WRITE, MAKE_DIRECTORY, REMOVE = "write", "mkdir", "remove"
SOCKET = "socket"
# On the network:
CONNECT, BIND, RESOLVE = "connect", "bind", "resolve"
CHANGES = (WRITE, MAKE_DIRECTORY, REMOVE)

MOST_ACCESSES = 1_000_000

# For each call, what it does to each of its paths.
_PATH_CALLS: dict[str, tuple[str | None, ...]] = {
    name: operations
    for names, operations in (
        ("open openat openat2", (READ,)),
        ("stat lstat stat64 lstat64 newfstatat fstatat64 statx access faccessat faccessat2", (LOOK,)),
        ("readlink readlinkat chdir", (LOOK,)),
        ("execve execveat", (EXECUTE,)),
        ("creat truncate chmod fchmodat utimensat mknod mknodat", (WRITE,)),
        ("mkdir mkdirat", (MAKE_DIRECTORY,)),
        ("unlink unlinkat rmdir", (REMOVE,)),
        ("rename renameat renameat2", (REMOVE, WRITE)),
        ("link linkat", (LOOK, WRITE)),
        ("symlink symlinkat", (None, WRITE)),
    )
    for name in names.split()
}
_CLONES = ("clone", "clone3", "fork", "vfork")
_SENDS = ("sendto", "sendmsg", "sendmmsg")
_CALLS = (*_PATH_CALLS, *_CLONES, *_SENDS, "fchdir", "connect", "bind", "prctl")
# -xx spells every string in hex, so no name that the command chooses can pass for strace's syntax.
# A `?` lets a call be one that this architecture lacks.
_TRACED = ",".join(f"?{name}" for name in _CALLS)
OPTIONS = ("-f", "-q", "-y", "-xx", "-s300", "-esignal=none", f"-etrace={_TRACED}")

_LINE = re.compile(r"(\d+) +(<\.\.\. \w+ resumed>)?(.*)")
_UNFINISHED = re.compile(r" <(?:unfinished|pid changed to (\d+)) \.\.\.>$")
_RESULT = re.compile(r" = (?:-1 (E\w+)|(\d+))")
_PATH = re.compile(r'(?:(AT_FDCWD|\d+)(?:<([^>]*)>)?, )?"([^"]*)"')
_STRING = re.compile(r'"([^"]*)"')
_WRITING = re.compile(r"O_WRONLY|O_RDWR|O_CREAT|O_TRUNC")
_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\).*?"([^"]*)"')
_DNS_QUERY = re.compile(rb"(?s)..\x01[\0\x20]\0\x01\0\0\0\0\0[\0\x01]([\x01-\x3f][^\0]+)\0..\0\x01")


class Access(NamedTuple):
    operation: str
    target: str  # an absolute path, a host's name, or address:port
    error: str | None  # such as ENOENT
    source: str | None = None  # what is renamed or linked to the target


class _Process:
    def __init__(self, parent: "_Process | None" = None, *, shares_directory: bool = False) -> None:
        self.confined: bool = parent.confined if parent else False
        self.program: str | None = parent.program if parent else None  # None until the command's exec
        cwd: list[str] = parent.cwd if parent else ["/"]
        self.cwd: list[str] = cwd if shares_directory else [*cwd]
        self.unfinished = ""


class Reader:
    """Leaves out the launcher and the keeper: the command begins with a confined process's exec."""

    def __init__(self, entry: str) -> None:
        self.accesses: dict[Access, str] = {}  # in order, each with the first program that made it
        self.began = False
        self.pids: set[str] = set()  # as the sandbox numbers them
        self.made: dict[str, bool] = {}  # each name that it tried to make, and whether as mkstemp does
        self._entry = os.path.basename(entry)
        self._processes: dict[str, _Process] = {}
        self._unborn: deque[_Process] = deque(maxlen=100)
        self._last_to_clone = _Process()

    def feed(self, line: str) -> None:
        if not (match := _LINE.match(line)):
            return
        pid, resumed, text = match.groups()
        if text.startswith("+++"):
            self._processes.pop(pid, None)
            return
        if pid not in self._processes:
            self._processes[pid] = self._newcomer(pid)
        process = self._processes[pid]
        if process.confined and text.partition("(")[0] in _CLONES:
            self._last_to_clone = process  # it may be the keeper
            self._unborn.extend([_Process(process)] if process.program and "CLONE_THREAD" not in text else ())
        text, process.unfinished = process.unfinished + text if resumed else text, ""
        if pause := _UNFINISHED.search(text):  # a thread that execs takes its leader's pid
            self._processes.get(pause[1], process).unfinished = text[: pause.start()]
        elif result := _RESULT.search(text):
            name, _, arguments = text[: result.start()].partition("(")
            self._call(process, name, arguments, result[1])
            if name in _CLONES and result[2] and "CLONE_THREAD" not in arguments:
                self.pids.add(result[2])

    def _newcomer(self, pid: str) -> _Process:
        """A clone returns a pid of the sandbox's namespace, and strace's translation is very slow.

        So a process is taken for the child of the latest fork. If two forks cross, its exec and its
        first call with AT_FDCWD put that right. A thread may be silent for long, but then it is alive.
        """
        leader = re.search(rb"^Tgid:\s+(\d+)", read_small(f"/proc/{pid}/status") or b"", re.MULTILINE)
        if leader and (process := self._processes.get(leader[1].decode())):
            return _Process(process, shares_directory=True)
        return self._unborn.pop() if self._unborn else _Process(self._last_to_clone)

    def _call(self, process: _Process, name: str, arguments: str, error: str | None) -> None:
        if name in _PATH_CALLS:
            self._path_call(process, name, arguments, error)
        elif name == "prctl" and arguments.startswith("PR_SET_SECCOMP"):  # with or without Landlock
            process.confined = True
        elif name == "fchdir" and not error and "<" in arguments:
            process.cwd[0] = _text(arguments.partition("<")[2].partition(">")[0])
        elif name in _SENDS:
            for host in filter(None, map(_queried_name, _STRING.findall(arguments))):
                self._note(process, RESOLVE, host, None)
        if name in (CONNECT, BIND, *_SENDS) and (address := _ADDRESS.search(arguments)):
            target = host_and_port(_text(address[2]).removeprefix("::ffff:"), address[1])
            self._note(process, BIND if name == BIND else CONNECT, target, error)
        elif name == CONNECT and (path := re.search(r'sun_path="([^"]*)"', arguments)):
            self._note(process, SOCKET, os.path.join(process.cwd[0], _text(path[1])), error)

    def _path_call(self, process: _Process, name: str, arguments: str, error: str | None) -> None:
        path = source = ""
        for operation, (kind, base, given) in zip(_PATH_CALLS[name], _PATH.findall(arguments), strict=False):
            if kind == "AT_FDCWD" and base:
                process.cwd[0] = _text(base)
            if operation is None or not given:
                continue
            source, path = path, os.path.join(_text(base) if base else process.cwd[0], _text(given))
            if operation == READ and _WRITING.search(arguments):
                operation = LOOK if "O_TMPFILE" in arguments else WRITE
            elif operation == READ:
                operation = LOOK if "O_PATH" in arguments else LIST if "O_DIRECTORY" in arguments else READ
            self._note(process, operation, path, error, source or None)
            if operation in (WRITE, MAKE_DIRECTORY) and len(self.made) < MOST_ACCESSES:
                is_exclusive = "O_EXCL" in arguments or arguments.endswith(", 0700)")
                self.made.setdefault(os.path.basename(path), is_exclusive)
        if name == "chdir" and path and not error:
            process.cwd[0] = path
        elif name.startswith("execve") and process.confined and not error:
            if process.program is None and path:
                self.accesses[Access(EXECUTE, path, None)] = "sbx"
            # The keeper forbids reading its memory, so strace may not have the first path.
            process.program = os.path.basename(path) or process.program or self._entry
            process.cwd = [*process.cwd]
            self.began = True

    def _note(
        self, process: _Process, operation: str, target: str, error: str | None, source: str | None = None
    ) -> None:
        if process.program is not None and len(self.accesses) < MOST_ACCESSES:
            self.accesses.setdefault(Access(operation, target, error, source), process.program)


def _bytes(quoted: str) -> bytes:
    return codecs.decode(quoted, "unicode_escape").encode("latin-1")


def _text(quoted: str) -> str:
    return os.fsdecode(_bytes(quoted))


def _queried_name(quoted: str) -> str | None:
    """Without a network a program fails before it connects, so only its DNS query names the host."""
    query = _DNS_QUERY.match(_bytes(quoted))
    rest, labels = query[1] if query else b"", []
    while rest:
        labels.append(rest[1 : rest[0] + 1])
        rest = rest[rest[0] + 1 :]
    return os.fsdecode(b".".join(labels)) or None
