"""A thread of the keeper that answers the calls for which Landlock has no right.

It has the command's user and, like the command, no capability. A call that it checks it also makes,
on its own copy of the arguments. Once it is gone, the kernel fails those calls with ENOSYS.
Under bubblewrap it sees `connect` alone, and only in a run that has something to redirect.
"""

from __future__ import annotations

import _socket
import _thread
import errno
import fcntl
import os
import select

from . import kernel, metadata, truncation
from .calls import AT_FDCWD, Call, Held, details_of
from .channel import hand_over, take_over
from .devices import SharedMemory, open_terminal
from .ipc import Objects
from .listeners import cookie_of
from .redirects import Redirects
from .sockets import Sockets

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any
else:
    import _signal as signal

_SET_FLAGS, _WAKE_ON_THIS_CPU = 0x40082104, 1
_OUTPUTS = {b"/dev/stdout": 1, b"/dev/stderr": 2} | {
    b"%s/%d" % (place, number): number for place in (b"/dev/fd", b"/proc/self/fd") for number in (1, 2)
}


class Supervisor:
    def __init__(self, setup: dict[str, Any], *, is_session: bool = False) -> None:
        self._plan = setup
        self._is_session = is_session
        self._writable = set(map(os.fsencode, setup["writable"]))
        self._ours, self._theirs = _socket.socketpair()
        self._trusted: list[bytes] = []
        self.redirects: Redirects | None = None
        self._objects = Objects()
        self._refused: set[str] = set()

    def trust(self, listener: _socket.socket) -> None:
        """Let the run connect to a listener that it did not make."""
        self._trusted.append(cookie_of(listener))

    def enter(self) -> None:
        """In the command's process: load the filter, and send the keeper its end of it."""
        listener = kernel.load_supervised_filter(self._plan["filter"], self._plan["seccomp_call"])
        hand_over(self._theirs, b".", listener)

    def start(self) -> None:
        """In the keeper, once the command has started."""
        self._theirs.close()
        for listener in take_over(self._ours):
            if not self._plan["has_namespaces"]:
                self._sockets = Sockets(self._trusted, self._writable, self.redirects)
                self._memory = SharedMemory(*self._plan["shared_memory"])
            _thread.start_new_thread(self._serve, (listener,))

    def finish(self) -> list[str]:
        """Once the run is over. Returns the limits of this backend that it has met."""
        self._objects.remove_all()
        uses_udp = hasattr(self, "_sockets") and self._sockets.uses_udp
        return sorted(self._refused | ({"udp"} if uses_udp else set()))

    def _serve(self, listener: int) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        try:  # noqa: SIM105
            fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CPU)
        except OSError:
            pass  # before Linux 6.6 each call is only slower
        poll = select.poll()
        poll.register(listener, select.POLLIN)
        while True:
            try:
                call = Call(listener)
            except OSError:  # its caller was interrupted, or no process is left
                if any(events & select.POLLHUP for _, events in poll.poll(0)):
                    return
                continue
            try:
                self._answer(self._plan["calls"][call.number], call)
            except Exception as error:  # whatever went wrong, the call fails and the next is served
                call.answer(getattr(error, "errno", None) or errno.EPERM)

    def _answer(self, name: str, call: Call) -> None:
        arguments = call.arguments
        match name:
            case "socket":
                self._sockets.socket(call)
            case "bind":
                self._sockets.bind(call)
            case "listen":
                self._sockets.listen(call)
            case "connect" if self.redirects and self._plan["has_namespaces"]:
                self.redirects.connect_in_namespace(call)
            case "connect":
                self._sockets.connect(call)
            case "sendto":
                self._sockets.sendto(call)
            case _ if name.startswith(("shm", "sem", "msg")):
                self._objects.answer(name, call)
            case "mkdir" | "mkdirat":
                self._note_refusal(call, arguments[name == "mkdirat"])
                call.leave_to_kernel()
            case "truncate":
                truncation.truncate(call, self._writable)
            case "open" if self._plan["truncation"] and truncation.truncates_unwritten(arguments[1]):
                truncation.open_truncated(call, self._writable, AT_FDCWD, *arguments[:3])
            case "openat" if self._plan["truncation"] and truncation.truncates_unwritten(arguments[2]):
                truncation.open_truncated(call, self._writable, *arguments[:4])
            case "open":
                self._open(call, *arguments[:3])
            case "openat":
                self._open(call, *arguments[1:4])
            case "link":
                self._memory.link(call, arguments[0], arguments[1])
            case "linkat":
                self._memory.link(call, arguments[1], arguments[3])
            case "unlink":
                self._memory.unlink(call, arguments[0])
            case "unlinkat":
                self._memory.unlink(call, arguments[1])
            case "ioctl":
                open_terminal(call)
            case _:
                metadata.change(name, call, self._writable)

    def _open(self, call: Call, path: int, flags: int, mode: int) -> None:
        if flags & os.O_TMPFILE == os.O_TMPFILE and _path_at(call, path) == b"/tmp":  # as in tmpfile(3)
            # A run that may write all of /tmp could have put a link in the place of its TMPDIR.
            file = Held(os.open(self._plan["tmp"], flags & 0x7FFFFFFF | os.O_NOFOLLOW, mode & 0o700))
            return call.answer_with(file.descriptor, flags)
        if self._is_session and (terminal := _own_terminal(call, _path_at(call, path))):
            return call.answer_with(terminal.descriptor, flags)
        if flags & os.O_CREAT:
            self._note_refusal(call, path)
        if not flags & (os.O_NOFOLLOW | os.O_EXCL):  # a plain open would not find the file again
            return call.leave_to_kernel()
        return self._memory.open(call, path, flags, mode)

    def _note_refusal(self, call: Call, address: int) -> None:
        """For the message alone: Landlock decides."""
        path = _path_at(call, address) + b"/"
        if not path.startswith(b"/") or any(path.startswith(place + b"/") for place in self._writable):
            return
        if os.path.isdir(path):  # `mkdir -p` tries each directory on its way
            return
        if self._plan["workspace"] and path.startswith(os.fsencode(self._plan["workspace"] + "/")):
            self._refused.add("real path")
        elif path.startswith((b"/tmp/", b"/var/tmp/")) and b"/hsperfdata_" not in path:  # Java does without
            self._refused.add("tmp")


def _own_terminal(call: Call, path: bytes) -> Held | None:
    """No rule names a terminal that came after the session began. Its holder gets a copy of what it has."""
    if (number := _OUTPUTS.get(path)) is None:
        return None
    process = int(details_of(call.open_own(b"status", os.O_RDONLY))[b"Tgid"])
    copy = Held(kernel.copy_descriptor(process, number))
    return copy if os.isatty(copy.descriptor) else None


def _path_at(call: Call, address: int) -> bytes:
    try:
        return call.string(address).rstrip(b"/")
    except OSError:  # the kernel says what is wrong with it, if anything is
        return b""
