"""Pass sbx's signals on to the command, exactly once."""

import _thread
import os
import sys

from sandbox.enforce.process import FORWARDED, STOPPING
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.lean import Callable, Iterator, signal

SENT_BY_KERNEL = 0x80
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)

received: set[int] = set()  # by this process


def die_if_interrupted() -> None:
    """A shell leaves its loop only if the command died of the signal. It shows that as 130 too."""
    if signal.SIGINT in received and os.getsid(0) != os.getpid():  # no shell waits for a session's leader
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """An MCP client closes stdin and soon sends a signal, which must not cost the run its receipt."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in STOPPING}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


class Forwarder:
    """While it is entered, no forwarded signal interrupts sbx itself. Enter it before starting any thread."""

    def __init__(self, *, shares_terminal: bool) -> None:
        self._shares_terminal = shares_terminal
        self._deliver: Callable[[int], None] | None = None
        self._lock = _thread.allocate_lock()
        self._running = _thread.allocate_lock()
        self._stopping = False
        self.undelivered: list[int] = []
        self.on_resize: Callable[[], bool] = lambda: False

    def __enter__(self) -> "Forwarder":
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED)
        self._running.acquire()
        self._thread = _thread.start_new_thread(self._forward, ())
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._stopping = True
            signal.pthread_kill(self._thread, signal.SIGUSR2)
        self._running.acquire()
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def attach(self, deliver: Callable[[int], None] | None) -> None:
        with self._lock:
            self._deliver = deliver
            while deliver and self.undelivered:
                deliver(self.undelivered.pop(0))

    def _forward(self) -> None:
        while True:
            number, from_terminal = self._next()
            with self._lock:
                if self._stopping and number == signal.SIGUSR2:
                    self._running.release()
                    return
                received.add(number)
                resized = number == signal.SIGWINCH and self.on_resize()
                if self._deliver is None:
                    if number != signal.SIGWINCH and signal.getsignal(number) != signal.SIG_IGN:
                        self.undelivered.append(number)
                elif resized or not from_terminal:
                    self._deliver(number)

    def _next(self) -> tuple[int, bool]:
        """A signal, and whether the terminal has sent it to the command too."""
        if sys.platform == "darwin":  # it has no sigwaitinfo
            number = signal.sigwait(FORWARDED)
            return number, self._shares_terminal and number in _FROM_KEYBOARD
        info = signal.sigwaitinfo(FORWARDED)
        hung_up_on_leader = info.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid()
        return (
            info.si_signo,
            self._shares_terminal and info.si_code == SENT_BY_KERNEL and not hung_up_on_leader,
        )
