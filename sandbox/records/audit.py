"""Append to a workspace's audit log: one JSON object a line, each chained to the one before.

A line ends with `,"hash":"HEX"}`, the SHA-256 of the bytes before that. So an append finds its
predecessor in the last few bytes of the file, however long the log is.
"""

import fcntl
import os
import time

from sandbox.host import digest
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.files import closing, write_all
from sandbox.host.lean import Any, Iterator
from sandbox.host.state import workspace_directory, writing_state
from sandbox.host.tokens import may_hold_token
from sandbox.records.encoding import compact
from sandbox.records.redact import Redactor

VERSION = 1
LOG_NAME = "audit.jsonl"
ORIGIN = "0" * 64  # the `prev` of a log's first entry
SEAL_SIZE = len(f',"hash":"{ORIGIN}"}}\n')
_OWN_KEYS = ("version", "time", "kind", "prev", "hash")
_LONGEST_ENTRY = 1 << 16
_LONGEST_VALUE = 2048  # in an entry that would be longer


def log_path(workspace: str) -> str:
    return f"{workspace_directory(workspace)}/{LOG_NAME}"


def timestamp(seconds: float) -> str:
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{int(seconds % 1 * 1000):03}Z"


def append(workspace: str, kind: str, fields: dict[str, Any]) -> None:
    """Token shapes are redacted here. The caller, who knows the task, redacts its declared secrets."""
    with writing_state(), locked_log(log_path(workspace)) as descriptor:
        append_to(descriptor, kind, fields)


@contextlib.contextmanager
def locked_log(path: str) -> Iterator[int]:
    while True:
        with closing(os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.fstat(descriptor).st_nlink:  # else it was pruned, and so replaced, while we waited
                yield descriptor
                return


def append_to(descriptor: int, kind: str, fields: dict[str, Any]) -> None:
    size = os.fstat(descriptor).st_size
    tail = os.pread(descriptor, SEAL_SIZE, max(0, size - SEAL_SIZE))
    if tail and not tail.endswith(b"\n"):
        _replace_torn_line(descriptor, size)
        append_to(descriptor, kind, fields)
        return
    previous = sealed_hash(tail) if tail else ORIGIN
    fields = {f"_{key}" if key in _OWN_KEYS else key: value for key, value in fields.items()}
    head = {"version": VERSION, "time": timestamp(time.time()), "kind": kind}
    body = compact(head | fields | {"prev": previous})[:-1]
    if len(body) > _LONGEST_ENTRY or may_hold_token(body):
        fields = Redactor({}).data(fields)
        if len(body) > _LONGEST_ENTRY:
            fields = {key: shorten(value) for key, value in fields.items()}
        body = compact(head | fields | {"prev": previous})[:-1]
    write_all(descriptor, seal(body))


def seal(body: bytes) -> bytes:
    return b'%b,"hash":"%b"}\n' % (body, digest.sha256(body).hexdigest().encode())


def sealed_hash(line: bytes) -> str:
    return line[-67:-3].decode("ascii", "replace")


def shorten(value: Any, most: int = _LONGEST_VALUE) -> Any:
    text = value if isinstance(value, str) else compact(value).decode()
    if len(text) <= most:
        return value
    return f"{text[:most]}... ({len(text) - most} more characters)"


def _replace_torn_line(descriptor: int, size: int) -> None:
    """A writer died, or the disk filled up, in mid-line. What it wrote moves into an entry of its own."""
    end, newline = size, -1
    while end and newline < 0:
        start = max(0, end - _LONGEST_ENTRY)
        newline = os.pread(descriptor, end - start, start).rfind(b"\n")
        end = start + newline + 1
    fragment = os.pread(descriptor, _LONGEST_ENTRY, end).decode(errors="replace")
    os.ftruncate(descriptor, end)
    append_to(descriptor, "torn", {"bytes": size - end, "fragment": fragment})
