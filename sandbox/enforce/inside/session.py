"""A session's commands. The keeper's child is the spawner, and each command has a keeper of its own.

    keeper -> spawner -> command's keeper -> command

    sbx                run, order, (gone, streams)      signal N | kill
    command's keeper                          started                     exited, status, usage, is_free

The spawner is inside the run's Landlock domain and seccomp filters, so nothing that it starts is outside
them. Neither it nor a command's keeper can be traced, which keeps their channels from the commands.
"""

from __future__ import annotations

import _socket
import fcntl
import os
import termios
import time

from . import kernel
from .channel import receive, send, take_over
from .children import Reaper, execute, sleep_until, spawn, wake_on_children
from .descendants import descendants, signal_each

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, NoReturn
else:
    import _signal as signal

_NAME = b"sbx-session"
_GRACE_SECONDS = 2
_REFER = 1 << 13
_TERMINAL = "the terminal"
_LIFELINE = 3  # a pipe that ends with the spawner


def serve(*, has_landlock: bool) -> NoReturn:
    """The spawner. Each socket that arrives on its stdin gets a keeper."""
    signal.set_wakeup_fd(-1)
    os.dup2(1, 2)  # /dev/null, in the place of the host's /dev/pts
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2:
            os.closerange(descriptor, descriptor + 1)
    kernel.forbid_tracing()
    kernel.adopt_orphans()
    kernel.rename_process(_NAME)  # so that `pkill -f python` passes it by
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGCHLD})
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)  # a command inherits none that the session's owner ignored
    _, alive = os.pipe()  # the first is _LIFELINE
    woken, wake = wake_on_children()
    requests = _socket.socket(fileno=0)
    keepers: set[int] = set()
    while True:
        if 0 in sleep_until([0, woken], woken, None):
            if not (channels := take_over(requests)):
                os._exit(0)
            try:
                if (keeper := os.fork()) == 0:
                    _become_keeper(channels[0], (alive, woken, wake), has_landlock)
                keepers.add(keeper)
            except OSError as error:
                send(channels[0], "failed", error.strerror)
            os.close(channels[0])
        if _reap(keepers):
            while signal_each(descendants(sparing=keepers), signal.SIGKILL):
                sleep_until([woken], woken, 0.01)
                _reap(keepers)


def _reap(keepers: set[int]) -> bool:
    """Returns whether a keeper was killed, and so may have left a tree that nobody keeps."""
    was_killed = False
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
        except ChildProcessError:
            return was_killed
        if not pid:
            return was_killed
        if os.WIFSTOPPED(status):  # it would keep no timeout
            os.kill(pid, signal.SIGKILL)
        elif pid in keepers:
            keepers.remove(pid)
            was_killed |= status != 0


def _become_keeper(channel: int, unwanted: tuple[int, ...], has_landlock: bool) -> NoReturn:
    """It keeps one tree at a time, and takes another command only once that tree is gone."""
    status = 1
    try:
        woken, _ = wake_on_children()
        os.dup2(1, 0)  # /dev/null takes the place of the spawner's channel
        for descriptor in unwanted:
            os.close(descriptor)
        kernel.adopt_orphans()
        if has_landlock:
            _enter_own_domain()
        socket = _socket.socket(fileno=channel)
        while _LIFELINE not in sleep_until([channel, _LIFELINE], woken, None):
            if (message := receive(channel))[0] == "closed":
                break
            # Anything else is a signal that came after its command's end.
            if message[0] == "run" and not _keep(channel, message[1], take_over(socket), woken):
                break
        status = 0
    except OSError as error:
        send(channel, "failed", error.strerror)
    finally:
        os._exit(status)


def _enter_own_domain() -> None:
    """It refuses no file. But no process can trace one of a sibling domain, or open its descriptors."""
    ruleset, root = kernel.create_ruleset(_REFER, 0, 0), os.open("/", os.O_PATH)
    kernel.allow_beneath(ruleset, root, _REFER)
    kernel.restrict_self(ruleset)
    os.close(root)
    os.close(ruleset)


def _keep(channel: int, order: dict[str, Any], descriptors: list[int], woken: int) -> bool:
    """Run one command. Returns whether it left no process behind.

    The first descriptor is a pipe, which gets a byte once the last process of the tree has ended.
    """
    gone, *streams = descriptors
    stage = "cannot-enter"
    try:
        os.chdir(order["cwd"])
        stage = "cannot-execute"
        command = _start_on_terminal(order, streams) if streams[3:] else _start(order, streams)
    except OSError as error:
        send(channel, "no-terminal" if error.filename == _TERMINAL else stage, error.errno)
        _leave_terminal(streams[3:])
        os.close(gone)
        return True
    finally:
        for descriptor in streams[:3]:
            os.close(descriptor)
    send(channel, "started")
    tree, began = _Tree(command, woken), time.monotonic()
    timeout, lifetime = (order[key] and began + order[key] for key in ("timeout", "lifetime"))
    if streams[3:]:
        tree.pass_on_hangups()
    is_late = tree.follow(channel, timeout, to_the_last=False)
    _leave_terminal(streams[3:])
    if is_free := not tree.reap():
        os.write(gone, b".")
    send(channel, "exited", tree.status, tree.largest_rss, tree.cpu_seconds, is_late, is_free)
    if not is_free:
        tree.follow(channel, lifetime, to_the_last=True)
        os.write(gone, b".")
    os.close(gone)
    return is_free


def _start(order: dict[str, Any], streams: list[int]) -> int:
    return spawn(order["program"], order["argv"], order["environment"], streams, setpgroup=0)


def _start_on_terminal(order: dict[str, Any], streams: list[int]) -> int:
    """The keeper leads the terminal's session, since a leader's end hangs up on what it left running."""
    signal.sigtimedwait([signal.SIGHUP], 0)  # one that came before is not for this command
    try:
        if os.getsid(0) != os.getpid():
            os.setsid()
        fcntl.ioctl(streams[3], termios.TIOCSCTTY, 0)
    except OSError as error:
        raise OSError(error.errno, error.strerror, _TERMINAL) from None
    outcome, report = os.pipe()
    if (command := os.fork()) == 0:
        culprit: str | None = _TERMINAL
        try:
            os.setpgid(0, 0)
            for number, descriptor in enumerate(streams[:3]):
                os.dup2(descriptor, number)
            os.tcsetpgrp(streams[3], os.getpid())
            culprit = None
            execute(order["program"], order["argv"], order["environment"])
        except OSError as error:
            send(report, error.errno, "", culprit)
        finally:
            os._exit(127)
    os.close(report)
    failure = receive(outcome)
    os.close(outcome)
    if failure != ("closed",):
        os.waitpid(command, 0)
        raise OSError(*failure)
    return command


def _leave_terminal(terminals: list[int]) -> None:
    """Leaving hangs up on the foreground group, so the keeper's own becomes that first."""
    for terminal in terminals:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        try:
            os.tcsetpgrp(terminal, os.getpid())
            fcntl.ioctl(terminal, termios.TIOCNOTTY)
        except OSError:
            pass  # it has hung up, or was never taken
        os.close(terminal)


class _Tree(Reaper):
    def __init__(self, command: int, woken: int) -> None:
        super().__init__(command)
        self._woken = woken
        self._has_terminal = False

    def pass_on_hangups(self) -> None:
        """The kernel tells only the leader when a terminal's other side is closed."""
        signal.signal(signal.SIGHUP, lambda number, _: self._signal(number, to_its_group=True))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
        self._has_terminal = True

    def follow(self, channel: int, deadline: float | None, *, to_the_last: bool) -> bool:
        """Obey sbx until the command ends, or the last process does. Returns whether time ran out."""
        watched, is_late = [self._woken, _LIFELINE, channel], False
        while self.reap() and (self.status is None or to_the_last or is_late):
            if self._has_terminal and self.status is None and self._is_suspended():
                self._signal(signal.SIGCONT, to_its_group=True)  # no shell is there to do it
            left = deadline and deadline - time.monotonic()
            if left is not None and left <= 0:
                if is_late:
                    self._kill()
                signal_each(descendants(), signal.SIGTERM)
                deadline, is_late = time.monotonic() + _GRACE_SECONDS, True
            elif _LIFELINE in (ready := sleep_until(watched, self._woken, left and min(left, 3600))):
                self._kill()  # without namespaces, nobody else may be left to
                os._exit(0)
            elif channel in ready:
                kind, *body = receive(channel)
                if kind == "signal":
                    self._signal(body[0], to_its_group=body[1])
                elif kind == "closed" and to_the_last:  # what it left lives as long as the session
                    watched.remove(channel)
                else:
                    self._kill()
        return is_late

    def _is_suspended(self) -> bool:
        change = os.waitid(os.P_PID, self.command, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return change is not None and (change.si_code, change.si_status) == (os.CLD_STOPPED, signal.SIGTSTP)

    def _signal(self, number: int, *, to_its_group: bool) -> None:
        try:
            if self.status is None:
                is_leader = os.getpgid(self.command) == self.command
                os.kill(-self.command if to_its_group and is_leader else self.command, number)
        except ProcessLookupError:
            pass  # a hangup came while it was being reaped

    def _kill(self) -> None:
        while self.reap():
            signal_each(descendants(), signal.SIGKILL)
            sleep_until([self._woken], self._woken, 0.05)
