"""One command in a sandbox: sbx's side of the conversation with its keeper (inside/keeper.py)."""

import _socket  # `socket` costs 3 ms to import
import _thread
import errno
import fcntl
import os
import stat
import sys

from sandbox.enforce.inside.channel import CONTROL, HOST, hand_over, receive, send, take_over
from sandbox.enforce.inside.descendants import stat_fields
from sandbox.enforce.keeper_code import keeper_code
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.errors import CANNOT_START, NOT_FOUND, REFUSED, SbxError, describe
from sandbox.host.files import closing
from sandbox.host.lean import Any, Callable, Iterator, NamedTuple, Sequence, TypeVar, signal
from sandbox.host.text import say

STOPPING = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
FORWARDED = frozenset(
    {
        signal.SIGHUP,
        signal.SIGINT,
        signal.SIGQUIT,
        signal.SIGTERM,
        signal.SIGUSR1,
        signal.SIGUSR2,
        signal.SIGWINCH,
    }
)

# What its supervisor saw a command run into. It is said if the command fails.
_LIMITS = {
    "tmp": "has no private /tmp, and refused a write there. Point the program at $TMPDIR, or add "
    '"/tmp/**" to write_scope to share the host\'s. That works only while /tmp holds no project, '
    ".git, .env or socket; otherwise grant a directory in /tmp, or use the bwrap backend.",
    "real path": "runs in a copy of the workspace, and refused a write at the real path. Use a relative "
    "path or $PWD, remove what was generated with that path, or use --in-place.",
    "udp": "carries UDP only by sendto(), between the run's own sockets. If the command needs more, use the "
    "bwrap backend: `sbx doctor` says what that needs here.",
}

_PROCESSORS = os.cpu_count()
MOST_STARTS = 8  # see `is_worth_another_start`

Streams = tuple[int, int, int]
INHERITED: Streams = (0, 1, 2)
# Takes over the proxy's listening socket, given its descriptor and port. Returns variables to set.
ServeProxy = Callable[[int, int], dict[str, str]]
# Takes over the two channels of inside/redirects.py.
ServeServices = Callable[[int, int], None]
_Socket = TypeVar("_Socket", bound=_socket.socket)


class SetupFailed(SbxError):
    """The sandbox could not be made, so nothing ran."""


class Exit(NamedTuple):
    status: int
    peak_memory: int = 0  # bytes
    cpu_seconds: float = 0.0
    limit: str | None = None  # the name of the limit that ended it


def blocking(channel: _Socket) -> _Socket:
    """Whatever the program that calls sbx has told `socket.setdefaulttimeout`."""
    channel.setblocking(True)
    return channel


def has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def is_worth_another_start(complaint: str) -> bool:
    """bubblewrap fails if the host removes any mount while its tree is being bound, as containers do."""
    return "bwrap: Can't bind mount " in complaint and f"{HOST}: " in complaint


class Process:
    def __init__(self, argv: list[str], streams: Streams, *, share_terminal: bool) -> None:
        """Starts the keeper, which has nothing to do until `set_up`. Of the `streams` it gets a terminal."""
        self._made_for = argv, _console(streams), share_terminal
        self._sending = _thread.allocate_lock()
        self._exit: Exit | None = None
        self._new_session = not share_terminal
        self._modes: dict[int, int] = {}
        self._setup: dict[str, Any] = {}
        self._port: int | None = None
        self._told: dict[str, tuple[Any, ...]] = {}  # the last message of each kind
        self._starts_left = MOST_STARTS
        self._processors: set[int] = set()
        self._start()

    def _start(self) -> None:
        argv, console, share_terminal = self._made_for
        self._starts_left -= 1
        self._is_reaped = False
        self._control, theirs = map(blocking, _socket.socketpair())
        self._complaints, complain = os.pipe()
        feed, stdin = map(blocking, _socket.socketpair())
        try:
            code = keeper_code()
            self.pid = _spawn(argv, (stdin.fileno(), console, complain, theirs.fileno()), share_terminal)
        except OSError as error:
            feed.close()
            self._control.close()
            os.close(self._complaints)
            self._exit, self._is_reaped = Exit(CANNOT_START), True
            raise SetupFailed(
                f"the sandbox cannot be started: {describe(error)}", "Run `sbx doctor`."
            ) from None
        finally:
            theirs.close()
            stdin.close()
            os.close(complain)
        self._processors |= _send_to_other_processors(self.pid)
        with contextlib.suppress(OSError):  # so that sbx need not wait for the keeper to read
            feed.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, 2 * len(code))
        with contextlib.closing(feed), contextlib.suppress(OSError):  # a dead keeper shows in the next reply
            feed.sendall(code)

    def _start_again(self) -> bool:
        """For when there never was a keeper. The new one is told all that was meant for that."""
        with self._sending:
            if not self._starts_left:
                return False
            self._reap()
            self._control.close()
            os.close(self._complaints)
            self._start()
            with contextlib.suppress(OSError):  # a dead keeper shows in the next reply
                for kind, message in self._told.items():
                    send(self._control.fileno(), *message)
                    if kind == "command":
                        hand_over(self._control, b".", *self._streams)
        return True

    def is_made_for(self, argv: list[str], streams: Streams, *, share_terminal: bool) -> bool:
        return self._made_for == (argv, _console(streams), share_terminal)

    def set_up(self, setup: dict[str, Any]) -> None:
        """Have it make the sandbox, unless it has been told to."""
        if not self._setup:
            own = {"new_session": self._new_session, "processors": self._processors}
            self._setup = setup | own | {"console": _name_of(self._made_for[1])}
            self._send("setup", self._setup)

    def prepare(
        self,
        program: str,
        argv: Sequence[str],
        cwd: str,
        streams: Streams,
        proxy: ServeProxy | None,
        services: ServeServices | None = None,
    ) -> dict[str, str]:
        """Name the command. Keep the `streams` open until `go` returns. Returns the proxy's variables."""
        self._name, self._streams = argv[0], streams
        command = {"program": os.fsencode(program), "argv": [os.fsencode(word) for word in argv]}
        pipes = list(_named_pipes(argv)) if streams == INHERITED else []
        self._send("command", command | {"cwd": cwd, "proxy": proxy is not None, "pipes": pipes})
        self._give(streams)
        if services and "services" in self._setup:
            services(*self._expect_descriptors("channels"))
        return proxy(self._expect_descriptors("listener")[0], self.wait_until_ready()) if proxy else {}

    def wait_until_ready(self) -> int:
        """Until the sandbox is made. Returns the proxy's port, or 0."""
        if self._port is None:
            self._port = int(self._expect("ready")[0] or 0)
        return self._port

    def _give(self, streams: Streams) -> None:
        try:
            # The owner of an open file can change its mode, even to setuid, so it is put back afterwards.
            self._modes = {os.dup(fd): mode for fd in streams if stat.S_ISREG(mode := os.fstat(fd).st_mode)}
            hand_over(self._control, b".", *streams)
        except ConnectionError:
            pass  # a dead keeper shows in the next reply
        except OSError as error:
            raise SetupFailed(
                f"the command cannot be given its streams: {describe(error)}",
                "Check that all three are open.",
            ) from None

    def _expect_descriptors(self, kind: str) -> list[int]:
        self._expect(kind)
        return take_over(self._control)

    def go(self, environment: dict[str, str], meanwhile: Callable[[], object]) -> None:
        self._send("go", {os.fsencode(name): os.fsencode(value) for name, value in environment.items()})
        meanwhile()
        self.wait_until_ready()
        self._expect("started")

    def send_signal(self, number: int, *, everyone: bool = False) -> None:
        self._send("signal-all" if everyone else "signal", int(number))

    def kill(self) -> None:
        """End the whole tree at once. Safe from any thread."""
        with self._sending, contextlib.suppress(OSError):
            self._starts_left = 0
            if self._exit is None:
                self._control.shutdown(_socket.SHUT_WR)

    def dismiss(self) -> None:
        """Returns once the keeper is gone too, and its mounts with it."""
        self.kill()
        self.wait()
        self._reap()

    def _reap(self) -> None:
        if not self._is_reaped:
            with contextlib.suppress(ChildProcessError):  # the caller may reap children itself
                os.waitpid(self.pid, 0)
            self._is_reaped = True

    def wait(self) -> Exit:
        """Returns once every process of the command's is dead. For one thread at a time."""
        if self._exit is None:
            while (message := receive(self._control.fileno()))[0] not in ("exited", "closed"):
                pass
            status, largest, cpu, limits_met = message[1:] or (None, 0, 0.0, ())
            for limit in limits_met if status else ():
                say(f"the landlock backend {_LIMITS[limit]}")
            unit = 1 if sys.platform == "darwin" else 1024
            self._exit = Exit(128 + signal.SIGKILL if status is None else status, largest * unit, cpu)
            if status is None or not self._setup["is_init"]:  # namespaces take a while to come down
                self._reap()
            with self._sending:
                self._control.close()
            os.close(self._complaints)
            if not self._new_session:
                _take_terminal_back()
            for descriptor, mode in self._modes.items():
                with contextlib.suppress(OSError), closing(descriptor):
                    if os.fstat(descriptor).st_mode != mode:
                        os.fchmod(descriptor, stat.S_IMODE(mode))
        return self._exit

    def _send(self, *message: Any) -> None:
        with self._sending, contextlib.suppress(OSError):  # a dead keeper shows in the next reply
            self._told[message[0]] = message
            send(self._control.fileno(), *message)

    def _expect(self, kind: str) -> list[Any]:
        received, *body = receive(self._control.fileno())
        if received == kind:
            return body
        complaint = os.fsdecode(os.read(self._complaints, 4096)).strip() if received == "closed" else ""
        if is_worth_another_start(complaint) and self._start_again():
            return self._expect(kind)
        self.kill()
        self.wait()
        if received == "cannot-execute":
            raise cannot_execute(self._name, body[0])
        cause = body[0] if body else complaint.rpartition("\n")[2] or "it ended without a word"
        raise SetupFailed(
            f"the sandbox could not be made: {cause}", "Nothing ran. Run `sbx doctor` to check this host."
        )


def _named_pipes(argv: Sequence[str]) -> Iterator[int]:
    """The caller's descriptors that the arguments name, as a shell's `<(...)` and `>(...)` do."""
    for word in argv:
        path = word.rpartition("=")[2].removeprefix("@")
        directory, _, name = path.rpartition("/")
        if directory not in ("/dev/fd", "/proc/self/fd") or not name.isdecimal() or len(name) > 9:
            continue
        try:
            is_callers = int(name) > 2 and os.get_inheritable(int(name))  # none of sbx's own is
        except OSError:
            continue
        if is_callers and int(name) > CONTROL and stat.S_ISFIFO(os.fstat(int(name)).st_mode):
            yield int(name)
        elif is_callers:
            say(f"{path} is not passed on: only a pipe numbered above {CONTROL} is. Use <(...) or stdin")


def _take_terminal_back() -> None:
    """A shell in the sandbox cannot hand it back to a group that it does not see, nor can a killed one."""
    with contextlib.suppress(OSError), closing(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)) as terminal:
        try:
            os.killpg(os.tcgetpgrp(terminal), 0)
        except ProcessLookupError:  # a group that lives, such as the caller's shell after `bg`, keeps it
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
            try:
                os.tcsetpgrp(terminal, os.getpgrp())
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def cannot_execute(name: str, code: int) -> SbxError:
    if code == errno.ENOENT:
        return SbxError(
            f"{name}: it, or its interpreter, is not in the sandbox",
            "Grant its directory to the task. `sbx why --read PATH` says what would grant a path.",
            NOT_FOUND,
        )
    if code == errno.E2BIG:
        return SbxError(f"{name}: {os.strerror(code)}", "Pass the data on stdin or in a file.", REFUSED)
    return SbxError(
        f"{name}: {os.strerror(code)}",
        "Check that the task may read and run it and its interpreter.",
        REFUSED,
    )


def _console(streams: Streams) -> int | None:
    """The terminal that is shown as /dev/console, which gives `tty` a name for it. bwrap takes its stdout."""
    return next(filter(os.isatty, streams), None)


def _name_of(terminal: int | None) -> str | None:
    with contextlib.suppress(OSError):  # one from outside a container has none
        return None if terminal is None else os.ttyname(terminal)
    return None


def _send_to_other_processors(pid: int) -> set[int]:
    """Linux often leaves it waiting for sbx's, even while another is idle. Returns those to give it back."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            processors = os.sched_getaffinity(0)
            if len(processors) == _PROCESSORS:  # a narrower set may be a cgroup's, which can grow later
                own = int(stat_fields("thread-self")[36])
                os.sched_setaffinity(pid, processors - {own})
                return processors
    os.sched_yield()
    return set()


def _spawn(argv: list[str], descriptors: Sequence[int | None], share_terminal: bool) -> int:
    """It gets the `descriptors` as its three streams and CONTROL. None is /dev/null."""
    with contextlib.ExitStack() as stack:
        null = stack.enter_context(closing(os.open(os.devnull, os.O_RDWR)))
        wanted = [null if descriptor is None else descriptor for descriptor in descriptors]
        actions = [
            # Moved out of the way first, so that no dup2 overwrites a later source.
            (
                os.POSIX_SPAWN_DUP2,
                stack.enter_context(closing(fcntl.fcntl(source, fcntl.F_DUPFD_CLOEXEC, 10))),
                number,
            )
            for number, source in enumerate(wanted)
        ]
        group: dict[str, Any] = {} if share_terminal else {"setpgroup": 0}
        # Blocked, the terminal's signals leave bwrap and the keeper alive while the command handles them.
        return os.posix_spawn(
            argv[0],
            argv,
            {},
            file_actions=actions,
            setsigmask=FORWARDED,
            setsigdef=[signal.SIGCHLD],
            **group,
        )
