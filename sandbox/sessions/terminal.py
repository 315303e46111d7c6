"""A pty for one command. What the command leaves running in the session never holds the real terminal."""

import contextlib
import fcntl
import os
import select
import signal
import sys
import termios
import tty

from sandbox.enforce.inside.descendants import stat_fields
from sandbox.run.relay import write_waiting

_LOCAL_MODES, _KEYS = 3, 6
_TIOCGSID = 0x5429
_LOOK_SECONDS = 0.05  # nothing tells of a change of modes, or of a move to the foreground
_LAST_READS = 64  # more than a pty holds, and an end to what a survivor goes on writing


class Terminal:
    """The real terminal is raw while the command has it to itself, or asks for single keys.

    In a pipeline it otherwise keeps its modes, since a pager may be using it too.
    """

    def __init__(self, streams: list[int]) -> None:
        terminals = [stream for stream in streams if os.isatty(stream)]
        self._real = terminals[0]
        self._keyboard = streams[0] if streams[0] in terminals else None
        self._screen = terminals[1] if self._keyboard is not None and terminals[1:] else self._real
        self._is_alone = terminals[:2] == streams[:2]
        # Holding the command's side too keeps ours readable when the command closes its streams.
        self._ours, self._theirs = os.openpty()
        os.set_blocking(self._ours, False)
        self._modes = termios.tcgetattr(self._real)
        termios.tcsetattr(self._theirs, termios.TCSANOW, self._modes)
        self._is_raw = self.was_interrupted = False
        self._typed = self._echoed = b""
        self._resize()
        self.streams = [self._theirs if stream in terminals else stream for stream in streams]

    def relay(self, others: list[int]) -> list[int]:
        """Move what is ready. Returns those of `others` that can be read."""
        reads_keys = False
        with contextlib.suppress(termios.error):  # it has hung up
            reads_keys = self._follow_modes()
        keyboard = [self._real] if reads_keys and not self._typed else []
        readable, writable, _ = select.select(
            [*others, self._ours, *keyboard],
            [self._ours] if self._typed else [],
            [],
            None if self._is_raw and self._is_alone else _LOOK_SECONDS,
        )
        if self._ours in readable:
            self._show()
        if writable:
            with contextlib.suppress(BlockingIOError):
                self._typed = self._typed[os.write(self._ours, self._typed) :]
        if self._real in readable:
            self._read_keys()
        return readable

    def takes(self, number: int) -> bool:
        """Whether the pty has delivered this signal, as a terminal does: to its whole foreground group."""
        if number == signal.SIGWINCH:
            self._resize()
            return True
        return number in (signal.SIGINT, signal.SIGQUIT) and not self._is_raw and self._signal_group(number)

    def close(self) -> None:
        for _ in range(_LAST_READS):
            if not self._show():
                break
        self._restore()
        os.close(self._theirs)
        waiting = select.poll()
        waiting.register(self._ours, select.POLLIN)
        if not any(events & select.POLLHUP for _, events in waiting.poll(0)) and os.fork() == 0:
            try:
                self._show_the_rest(waiting)
            finally:
                os._exit(0)
        os.close(self._ours)

    def _show_the_rest(self, waiting: "select.poll") -> None:
        """For what the command left running, whose writes would otherwise fail. It gets no keys."""
        os.setsid()
        for descriptor in {*map(int, os.listdir("/dev/fd"))} - {self._ours, self._screen}:
            os.closerange(descriptor, descriptor + 1)  # somebody may wait for a pipe to close
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the client's end may have sent one before the setsid
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        while waiting.poll() and self._show():
            pass

    def _follow_modes(self) -> bool:
        """Returns whether what is typed now is for the command."""
        if self._keyboard is None or not self._is_in_foreground():
            return False
        by_line = termios.ICANON | termios.ECHO
        if not self._is_alone and termios.tcgetattr(self._theirs)[_LOCAL_MODES] & by_line == by_line:
            self._restore()
            return bool(termios.tcgetattr(self._real)[_LOCAL_MODES] & termios.ICANON)
        if not self._is_raw:
            self._modes = termios.tcgetattr(self._real)
            tty.setraw(self._real, termios.TCSANOW)
            self._is_raw = True
            self._resize()
        return True

    def _is_in_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self._real) == os.getpgrp()
        except OSError:  # not the controlling terminal, so there is no job control
            return True

    def _restore(self) -> None:
        if self._is_raw:
            self._is_raw = False
            with contextlib.suppress(termios.error):
                termios.tcsetattr(self._real, termios.TCSANOW, self._modes)

    def _resize(self) -> None:
        with contextlib.suppress(termios.error):
            termios.tcsetwinsize(self._ours, termios.tcgetwinsize(self._real))

    def _show(self) -> bool:
        try:
            text = os.read(self._ours, 1 << 16)
        except OSError:
            return False
        if not self._is_raw:  # the real terminal ends the lines, and has echoed what was typed
            text = text.replace(b"\r\n", b"\n")
            if self._echoed.startswith(text):
                text, self._echoed = b"", self._echoed.removeprefix(text)
            else:
                text, self._echoed = text.removeprefix(self._echoed), b""
        with contextlib.suppress(OSError):
            write_waiting(self._screen, text)
        return True

    def _read_keys(self) -> None:
        try:
            keys = os.read(self._real, 4096)
        except BlockingIOError:
            return
        except OSError:
            keys = b""
        modes = termios.tcgetattr(self._theirs)
        self._typed = keys or modes[_KEYS][termios.VEOF]
        if not self._is_raw:
            self._echoed += keys
        elif not keys:  # it has hung up
            self._keyboard = None
        elif modes[_LOCAL_MODES] & termios.ISIG:
            self.was_interrupted = modes[_KEYS][termios.VINTR] in keys
            if modes[_KEYS][termios.VSUSP] in keys:
                self._suspend()

    def _suspend(self) -> None:
        """Ctrl-Z for the group of the keeper's own child. A shell inside stops its own jobs."""
        with contextlib.suppress(OSError):
            keeper = int.from_bytes(fcntl.ioctl(self._ours, _TIOCGSID, bytes(4)), sys.byteorder)
            is_first = int(stat_fields(os.tcgetpgrp(self._ours))[1]) == keeper
            if is_first and self._signal_group(signal.SIGSTOP):
                self._typed = b""
                self._restore()
                os.killpg(0, signal.SIGTSTP)
                self._signal_group(signal.SIGCONT)

    def _signal_group(self, number: int) -> bool:
        with contextlib.suppress(OSError):
            if (group := os.tcgetpgrp(self._ours)) > 0:
                os.killpg(group, number)
                return True
        return False
