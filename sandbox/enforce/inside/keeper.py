"""The command's parent. It confines the command, relays signals, and ends the whole tree.

    sbx     setup  command, streams              go, environment           signal N | signal-all N | (closes)
    keeper                           ready, port                  started                exited, status, usage

Nothing runs before `go`, and a closed channel ends everything. So whenever sbx dies, nothing is left.
"""

import _socket
import posix as os
import sys
import time

from .channel import CONTROL, hand_over, receive, send, take_over
from .children import Reaper, execute, sleep_until, spawn, wake_on_children
from .descendants import is_any_busy, signal_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, NoReturn

    from .redirects import Redirects
    from .supervisor import Supervisor
else:
    import _signal as signal
if sys.platform == "linux" or TYPE_CHECKING:
    from .confine import Confinement

_QUIET_SECONDS, _LONGEST_GRACE_SECONDS = 0.1, 2
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def main() -> None:
    os.set_inheritable(CONTROL, False)
    control = _socket.socket(fileno=CONTROL)
    try:
        _keep(control)
    except OSError as error:
        send(CONTROL, "failed", f"{error.filename}: {error.strerror}" if error.filename else error.strerror)
    finally:
        os._exit(0)


def _keep(control: _socket.socket) -> None:
    kind, *body = receive(CONTROL)
    if kind != "setup":
        return
    setup = body[0]
    if sys.platform == "linux" and setup["processors"]:
        os.sched_setaffinity(0, setup["processors"])
    if setup["new_session"]:
        _leave_terminal()
    confinement = None if "seatbelt" in setup else Confinement(setup)  # sandbox-exec does it there
    kind, *body = receive(CONTROL)
    if kind != "command":
        return
    setup |= body[0]
    _close_inherited(sparing=setup["pipes"])
    if len(streams := take_over(control)) != 3:
        raise OSError(0, "the command's streams did not arrive")
    if confinement:
        confinement.allow_streams(streams)
    supervisor = confinement.supervisor if confinement else None
    redirects = _hand_over_channels(control, setup["services"], supervisor) if "services" in setup else None
    port = _hand_over_listener(control, supervisor) if setup["proxy"] else None
    # A keeper that will only wait needs nothing that the command lacks. Confined itself, it need not fork.
    is_confined = False
    if confinement and confinement.has_token and not (supervisor or redirects or "session" in setup):
        confinement.enter()
        is_confined = True
    send(CONTROL, "ready", port)
    kind, *body = receive(CONTROL)
    if kind != "go":
        return
    if "seatbelt" in setup:
        from . import seatbelt

        words = [setup["program"], *setup["argv"][1:]]
        argv = seatbelt.wrap(setup["seatbelt"]["prefix"], words, body[0][b"SBX_RUN_ID"], port)
        setup |= {"program": argv[0], "argv": argv}

    woken, _ = wake_on_children()
    outcome, report = os.pipe()
    if is_confined:
        command = _spawn_command(setup, streams, body[0], report)
    elif (command := os.fork() if setup["is_init"] else _fork_apart()) == 0:
        _become_command(setup, streams, body[0], confinement, report)
    reaper = Reaper(command, may_stop="session" not in setup)
    try:
        for descriptor in (report, 1, *streams):  # so that the command's closing a stream is seen
            os.close(descriptor)
        failure = receive(outcome)
        if supervisor:
            supervisor.start()
        if redirects:
            redirects.start()
        send(CONTROL, *(("started",) if failure == ("closed",) else failure))
        _relay(reaper, woken, setup)
    finally:
        while reaper.reap():
            _signal_run(signal.SIGKILL, setup)
            sleep_until([woken], woken, 0.05)
        limits_met = supervisor.finish() if supervisor else []
        if "seatbelt" in setup:
            seatbelt.end_orphans(setup["seatbelt"]["marker"])
    send(CONTROL, "exited", reaper.status, reaper.largest_rss, reaper.cpu_seconds, limits_met)
    os.sched_yield()  # sbx can go on while the namespaces come down


def _close_inherited(sparing: list[int]) -> None:
    for descriptor in map(int, os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd")):
        try:
            is_callers = descriptor > CONTROL and os.get_inheritable(descriptor)  # none of our own is
        except OSError:
            continue  # the listing's own
        if is_callers and descriptor not in sparing:
            os.close(descriptor)


def _leave_terminal() -> None:
    """Done here because posix_spawn has no setsid in a Python that was built for an old glibc."""
    if os.getpgrp() == os.getpid():  # the leader of a group cannot start a session
        if group := os.getpgid(os.getppid()):
            os.setpgid(0, group)
        else:
            _join_new_group()
    os.setsid()


def _join_new_group() -> None:
    """For when sbx's own has no number in this PID namespace. A group lasts while it has a member."""
    if (leader := os.fork()) == 0:
        os.setpgid(0, 0)
        os._exit(0)
    os.waitid(os.P_PID, leader, os.WEXITED | os.WNOWAIT)
    os.setpgid(0, leader)
    os.waitpid(leader, 0)


def _hand_over_channels(
    control: _socket.socket, setup: "dict[str, Any]", supervisor: "Supervisor | None"
) -> "Redirects":
    from .redirects import Redirects

    redirects = Redirects(setup)
    if supervisor:
        supervisor.redirects = redirects
    send(CONTROL, "channels")
    hand_over(control, b".", *redirects.for_sbx)
    for descriptor in redirects.for_sbx:
        os.close(descriptor)
    return redirects


def _hand_over_listener(control: _socket.socket, supervisor: "Supervisor | None") -> int:
    """The proxy's socket must be made here, in the sandbox's network. sbx then serves it."""
    listener = _socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen(1024)
    if supervisor:
        supervisor.trust(listener)
    send(CONTROL, "listener")
    hand_over(control, b".", listener.fileno())
    port: int = listener.getsockname()[1]
    listener.close()
    return port


def _fork_apart() -> int:
    """Fork, and part from the child's process group: a signal to that group must leave the keeper alive."""
    if os.getsid(0) == os.getpid():
        if (command := os.fork()) == 0:
            os.setpgid(0, 0)
        return command
    # The command stays in sbx's group, which has the terminal. It waits until the keeper has left.
    gate, open_gate = os.pipe()
    command = os.fork()
    if command:
        os.setpgid(0, 0)
        os.write(open_gate, b".")
    os.close(open_gate)
    if command == 0 and not os.read(gate, 1):
        os._exit(127)
    os.close(gate)
    return command


def _spawn_command(
    setup: "dict[str, Any]", streams: list[int], environment: dict[bytes, bytes], report: int
) -> int:
    os.chdir(setup["cwd"])
    try:
        return spawn(setup["program"], setup["argv"], environment, streams, setsigdef=_IGNORED_BY_PYTHON)
    except OSError as error:
        send(report, "cannot-execute", error.errno)
        return 0  # there is no child to wait for


def _become_command(
    setup: "dict[str, Any]",
    streams: list[int],
    environment: dict[bytes, bytes],
    confinement: "Confinement | None",
    report: int,
) -> "NoReturn":
    stage = "failed"
    try:
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        os.chdir(setup["cwd"])
        if "session" in setup:
            from . import session  # while its file can be read
        if confinement:
            confinement.enter()
            if "session" in setup:
                session.serve(has_landlock=setup["landlock"] is not None)
        for number in _IGNORED_BY_PYTHON:
            signal.signal(number, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        stage = "cannot-execute"
        execute(setup["program"], setup["argv"], environment)
    except BaseException as error:
        send(report, stage, getattr(error, "errno", 0) if stage == "cannot-execute" else str(error))
    finally:
        os._exit(127)


def _relay(reaper: Reaper, woken: int, setup: "dict[str, Any]") -> None:
    """Pass on sbx's signals until the command ends or sbx is gone."""
    ending = False  # everyone was told to end, and has until sbx closes the channel to do so
    while reaper.reap() and (reaper.status is None or ending):
        if CONTROL in sleep_until([CONTROL, woken], woken, None):
            kind, *body = receive(CONTROL)
            if kind == "signal":
                if reaper.status is None:
                    os.kill(reaper.command, body[0])
            elif kind == "signal-all":
                ending = True
                _signal_run(body[0], setup)
            else:
                return
    if "session" not in setup:
        _let_finish(reaper, woken)


def _let_finish(reaper: Reaper, woken: int) -> None:
    """What the command left may still be writing its last words, as in `exec > >(tee log)`."""
    ended = busy = time.monotonic()
    while reaper.reap() and CONTROL not in sleep_until([CONTROL, woken], woken, 0.01):
        now = time.monotonic()
        if sys.platform == "linux" and is_any_busy():
            busy = now
        if now > min(busy + _QUIET_SECONDS, ended + _LONGEST_GRACE_SECONDS):
            return


def _signal_run(number: int, setup: "dict[str, Any]") -> None:
    if "seatbelt" in setup:
        from .seatbelt import signal_run

        signal_run(number, setup["seatbelt"]["marker"])
    else:
        signal_all(number, is_init=setup["is_init"])
