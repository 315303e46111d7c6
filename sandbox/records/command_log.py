"""The commands' output on its way to a record: redacted, as plain text, and of a bounded size."""

import codecs
import os
import re
import threading
from collections.abc import Callable, Sequence

from sandbox.host.errors import describe
from sandbox.host.files import write_all
from sandbox.host.text import shell_line
from sandbox.records.redact import Redactor

CAP = 32 << 20
_TAIL = 256 << 10  # kept of each stream past the cap, since a failure is reported last
_MOST_TAILS = 8 << 20
_STYLING = re.compile(rb"\x1b\[[0-?]{0,64}[ -/]?[@-~]")
_BEGUN_STYLING = re.compile(rb"\x1b(?:\[[0-?]{0,64}[ -/]?)?\Z")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SPELLED = {code: f"\\x{code:02x}" if _CONTROL.match(chr(code)) else chr(code) for code in range(0xA0)}


class _Cleaner:
    """One stream. Colours go first, since they could split a secret."""

    def __init__(self, redactor: Redactor) -> None:
        self._begun = b""
        self._redacting = redactor.stream()
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def clean(self, data: bytes, *, last: bool = False) -> str:
        data = self._begun + data
        begun = None if last else _BEGUN_STYLING.search(data, max(0, len(data) - 80))
        self._begun = begun[0] if begun else b""
        data = self._redacting.feed(_STYLING.sub(b"", data[: len(data) - len(self._begun)]))
        text = self._decoder.decode(data + self._redacting.finish() if last else data, last)
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        return text.translate(_SPELLED) if _CONTROL.search(text) else text


class _Source:
    """What one of the relay's threads delivers: one stream of one command."""

    def __init__(self, redactor: Redactor) -> None:
        self.cleaner = _Cleaner(redactor)
        self.tail = bytearray()
        self.dropped = 0


class CommandLog:
    """Safe to call from several threads. It owns `file`, a descriptor, and shows `scan` all that it keeps."""

    def __init__(self, redactor: Redactor, file: int | None, scan: Callable[[str], None] | None) -> None:
        self._redactor = redactor
        self._file = file
        self._scan = scan
        self._lock = threading.Lock()
        self._sources: dict[threading.Thread, _Source] = {}
        self._size = 0
        self._mid_line = False
        # A tail may begin inside a secret. After this many bytes the redactor has let go of that part.
        self._lead_in = 6 * redactor.reach
        self.omitted = 0
        self.fault: str | None = None

    def command_starts(self, argv: Sequence[str]) -> None:
        with self._lock:
            for thread in [thread for thread in self._sources if not thread.is_alive()]:
                self._drain(self._sources.pop(thread))
            self._put_line(f"$ {shell_line(self._redactor.data(argv))}")

    def output(self, data: bytes) -> None:
        with self._lock:
            thread = threading.current_thread()
            source = self._sources.get(thread) or self._sources.setdefault(thread, _Source(self._redactor))
            if self._size < CAP:
                self._put_output(source.cleaner.clean(data))
                return
            source.tail += data
            if (excess := len(source.tail) - self._lead_in - _TAIL) > 0:
                source.dropped += excess
                del source.tail[:excess]

    def close(self) -> None:
        with self._lock:
            while self._sources:
                self._drain(self._sources.pop(next(iter(self._sources))))
            if self._file is not None:
                os.close(self._file)
                self._file = None

    def _drain(self, source: _Source) -> None:
        cleaner, tail = source.cleaner, bytes(source.tail)
        skipped = len(tail) if self._size > CAP + _MOST_TAILS else self._lead_in if source.dropped else 0
        if skipped:
            cleaner = _Cleaner(self._redactor)
            if skipped < len(tail):
                cleaner.clean(tail[:skipped])
            gap = source.dropped + skipped
            self.omitted += gap
            self._put_line(f"[sbx: the log is capped at {CAP >> 20} MiB; about {gap} bytes are left out]")
        self._put_output(cleaner.clean(tail[skipped:], last=True))

    def _put_line(self, line: str) -> None:
        self._put(f"\n{line}\n" if self._mid_line else f"{line}\n")

    def _put_output(self, text: str) -> None:
        if self._scan:
            self._scan(text)
        if text:
            self._put(text)

    def _put(self, text: str) -> None:
        data = text.encode()
        self._size += len(data)
        self._mid_line = not text.endswith("\n")
        try:
            if self._file is not None and not self.fault:
                write_all(self._file, data)
        except OSError as error:  # the command's own output must go on
            self.fault = describe(error)
