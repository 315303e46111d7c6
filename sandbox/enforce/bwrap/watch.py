"""Cover again what the host replaces. The kernel drops a mount when a file is renamed over its place."""

import _thread
import contextlib
import os
import select
import struct
import time
from collections.abc import Iterable

from sandbox.enforce.base import inside_program
from sandbox.enforce.inside.kernel import call
from sandbox.enforce.process import Process
from sandbox.host.errors import SbxError
from sandbox.host.files import ABSENT, ancestors, is_within
from sandbox.plan.model import COVERS, HELD, PARENT, WHOLE, Plan, guarded_nodes
from sandbox.policy.access import WRITE

_IN_MOVED_TO, _IN_CREATE, _IN_Q_OVERFLOW, _IN_ONLYDIR, _IN_DONT_FOLLOW = 0x80, 0x100, 0x4000, 1 << 24, 1 << 25
_IN_GONE = 0x40 | 0x200  # moved away, or deleted
_SECONDS_TO_REWRITE = 1  # git and some editors remove a file, and then write it anew
_EVENT = struct.Struct("iIII")
_MOST_AT_ONCE = 200
_MOST_READ = 1 << 20  # bytes of events, so that a flood of them cannot put the covers off


class CoverWatch:
    """For one command. It is made before the mounts are, so that no replacement falls between."""

    def __init__(self, plan: Plan) -> None:
        self.replaced: set[str] = set()
        self.remade: set[str] = set()  # those that were long gone, so that the command may have made them
        self._gone_since: dict[str, float] = {}
        self.failure: str | None = None
        nodes = list(guarded_nodes(plan.nodes))
        self._orders = {node.path: "r" if node.kind in (WHOLE, HELD) else "h" for node in nodes}
        for path in (node.path for node in nodes if node.status and not os.path.lexists(node.path)):
            # bubblewrap would make the missing mount point, in the real tree.
            raise SbxError(f"{path} was removed after this run was planned", "Run it again.")
        self._links = [node.path for node in nodes if node.kind == HELD]
        tops = [node.path for node in plan.nodes if node.kind == WHOLE and node.is_directory]
        above = {up for path in self._orders for up in ancestors(path)}
        self._directories = {up for up in above if not {up, *ancestors(up)}.isdisjoint(tops)}
        self._pins = [node.path for node in plan.nodes if node.kind == PARENT and node.access == WRITE]
        self._watched: dict[int, str] = {}
        self._busy, self._open = _thread.allocate_lock(), _thread.allocate_lock()
        self._reading = _thread.allocate_lock()  # for the events, and what is noted of them
        self._wake: int | None = None
        self._rules = plan.rules
        try:
            self._events = call("inotify_init1", os.O_CLOEXEC | os.O_NONBLOCK)
            self._watch()
        except OSError as error:
            raise SbxError(
                f"in_place cannot watch for files that the host replaces ({error.strerror})",
                "Raise fs.inotify.max_user_instances and max_user_watches, or close some file watchers.",
            ) from None

    def start(self, process: Process) -> None:
        """Call when the sandbox is made, before its command starts."""
        self._process = process
        try:
            self._cover([f"r{path}" for path in self._links])  # bubblewrap would follow them
        except OSError as error:
            raise SbxError(
                f"in_place cannot keep the link {self._links[0]} from changing: {error}",
                "Put a plain file or directory in its place, or remove in_place.",
            ) from None
        stop, self._wake = os.pipe()
        self._busy.acquire()
        _thread.start_new_thread(self._follow, (stop,))

    def removed(self) -> str | None:
        """A guarded name that is gone with its mount, where a command could make it. Waits for a rewrite."""
        while self._catch_up():
            gone = [
                path
                for path in self._gone_since.copy()
                if not os.path.lexists(path) and self._rules.decide(os.path.dirname(path)).access == WRITE
            ]
            if not gone:
                break
            if path := next(filter(self._has_been_gone, gone), None):
                return path
            time.sleep(_SECONDS_TO_REWRITE / 50)
        return None

    def close(self) -> None:
        if not self._open.acquire(blocking=False):
            return
        if self._wake is None:
            os.close(self._events)
        else:
            os.close(self._wake)
            self._busy.acquire()

    def _watch(self) -> None:
        for directory in self._directories:
            with contextlib.suppress(*ABSENT, PermissionError):
                mask = _IN_CREATE | _IN_MOVED_TO | _IN_GONE | _IN_ONLYDIR | _IN_DONT_FOLLOW
                self._watched[call("inotify_add_watch", self._events, os.fsencode(directory), mask)] = (
                    directory
                )

    def _follow(self, stop: int) -> None:
        waiting = select.poll()
        for descriptor in (stop, self._events):
            waiting.register(descriptor, select.POLLIN)
        is_last = False
        while not is_last:
            is_last = stop in dict(waiting.poll())
            is_last |= not self._catch_up()
        with self._reading:
            events, self._events = self._events, -1
            self.remade.update(filter(self._has_been_gone, self._gone_since))  # the last return may be unseen
        self._busy.release()
        os.close(stop)
        os.close(events)  # slow, so nobody waits for it

    def _catch_up(self) -> bool:
        """See to all that has happened so far. Returns whether the watch goes on."""
        with self._reading:
            if self.failure or self._events < 0:
                return False
            try:
                events = b""
                with contextlib.suppress(BlockingIOError):
                    while len(events) < _MOST_READ:
                        events += os.read(self._events, 1 << 16)
                for path in self._cover(self._affected(events)):
                    self._note_return(path)
            except Exception as error:  # whatever it is, the command must not go on without its covers
                self.failure = f"the run was ended, since what the host replaced cannot be covered: {error}"
                self._process.kill()
            return not self.failure

    def _note_gone(self, paths: Iterable[str]) -> None:
        self._gone_since = dict.fromkeys(paths, time.monotonic()) | self._gone_since

    def _note_return(self, path: str) -> None:
        self.replaced.add(path)
        if self._has_been_gone(path):
            self.remade.add(path)
        self._gone_since.pop(path, None)

    def _has_been_gone(self, path: str) -> bool:
        return time.monotonic() - self._gone_since.get(path, float("inf")) > _SECONDS_TO_REWRITE

    def _affected(self, events: bytes) -> list[str]:
        places, at = set(), 0
        while at < len(events):
            watch, mask, _, length = _EVENT.unpack_from(events, at)
            at += _EVENT.size + length
            name = os.fsdecode(events[at - length : at].rstrip(b"\0"))
            path = f"{self._watched.get(watch)}/{name}"
            if mask & _IN_GONE:
                if path in self._orders or path in self._directories:
                    self._note_gone(each for each in self._orders if is_within(each, path))
                continue
            if path in self._orders:
                self._note_return(path)
            if mask & _IN_Q_OVERFLOW:
                places.add("/")
                self._note_gone(each for each in self._orders if not os.path.lexists(each))
            elif path in self._orders or path in self._directories:
                places.add(path)
        if not places:
            return []
        self._watch()
        orders = [*(letter + path for path, letter in self._orders.items()), *(f"p{it}" for it in self._pins)]
        return [order for order in orders if any(is_within(order[1:], place) for place in places)]

    def _cover(self, orders: list[str]) -> Iterable[str]:
        """Returns the paths that had no mount."""
        if not orders:
            return []
        import subprocess

        covered = []
        for start in range(0, len(orders), _MOST_AT_ONCE):
            if not (keeper := self._keeper()):
                break
            argv = [*inside_program("cover"), str(keeper), COVERS, *orders[start : start + _MOST_AT_ONCE]]
            result = subprocess.run(
                argv, stdin=subprocess.DEVNULL, capture_output=True, env={}, cwd="/", start_new_session=True
            )
            if result.returncode and self._keeper():
                raise OSError(os.fsdecode(result.stderr).strip().rpartition("\n")[2])
            covered += os.fsdecode(result.stdout).split("\0")[:-1]
        return covered

    def _keeper(self) -> int | None:
        """The first of bubblewrap's descendants in the run's PID namespace. None once the run is over."""
        import psutil

        own = os.readlink("/proc/self/ns/pid")
        with contextlib.suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self._process.pid).children(recursive=True):
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    os.readlink(f"/proc/{child.pid}/ns/mnt")  # a process that is ending has none
                    if os.readlink(f"/proc/{child.pid}/ns/pid") != own:
                        return int(child.pid)
        return None
