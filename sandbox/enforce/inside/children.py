"""What every keeper does with its children: execute one, sleep until one ends, and reap them."""

import errno
import posix as os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from typing import Any
else:
    import _signal as signal
if sys.platform == "linux":
    from .kernel import wait_for_any
else:

    def wait_for_any(options: int) -> tuple[int, int, float, int]:
        pid, status, usage = os.wait4(-1, options)
        return pid, status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def execute(program: bytes, argv: list[bytes], environment: dict[bytes, bytes]) -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    _as_a_shell_would(lambda file, words: os.execve(file, words, environment), program, argv)


def spawn(
    program: bytes, argv: list[bytes], environment: dict[bytes, bytes], streams: list[int], **options: "Any"
) -> int:
    """Without a fork, which would cost more than a small command does."""
    actions = [(os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in enumerate(streams)]

    def start(file: bytes, words: list[bytes]) -> int:
        return os.posix_spawn(file, words, environment, file_actions=actions, setsigmask=[], **options)

    return _as_a_shell_would(start, program, argv)


def _as_a_shell_would(start: "Callable[[bytes, list[bytes]], int]", program: bytes, argv: list[bytes]) -> int:
    """A file that the kernel cannot execute is a script for sh."""
    try:
        return start(program, argv)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        return start(b"/bin/sh", [b"sh", program, *argv[1:]])


def wake_on_children() -> tuple[int, int]:
    """A pipe that becomes readable when a child ends."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *ignored: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    return woken, wake


def sleep_until(descriptors: list[int], woken: int, timeout: float | None) -> list[int]:
    ready: list[int] = select.select(descriptors, [], [], timeout)[0]
    if woken in ready:
        os.read(woken, 4096)
    return ready


class Reaper:
    def __init__(self, command: int, *, may_stop: bool = True) -> None:
        self.command = command
        self._options = os.WNOHANG | (0 if may_stop else os.WUNTRACED)
        self.status: int | None = None
        self.largest_rss = 0
        self.cpu_seconds = 0.0

    def reap(self) -> bool:
        """Collect every child that has ended. Returns whether any is left."""
        while True:
            try:
                pid, status, cpu_seconds, rss = wait_for_any(self._options)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if os.WIFSTOPPED(status):  # a session's spawner, without which sbx would wait for ever
                os.kill(pid, signal.SIGKILL)
                continue
            self.largest_rss = max(self.largest_rss, rss)
            self.cpu_seconds += cpu_seconds
            if pid == self.command and self.status is None:  # its number may come round again
                code = os.waitstatus_to_exitcode(status)
                self.status = code if code >= 0 else 128 - code
