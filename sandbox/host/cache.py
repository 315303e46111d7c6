"""Results that are a pure function of their key, kept so that a warm start imports little.

A key names every input, the code that computes the value among them (`code_beside`). An entry carries a
checksum of its key and its value, so a stale or damaged one is a miss.
"""

import binascii
import marshal
import os
import sys

from sandbox import __version__
from sandbox.host import digest
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.errors import SbxError
from sandbox.host.files import write_atomically
from sandbox.host.lean import Any, Callable, TypeVar, cache
from sandbox.host.state import IS_INSTALLED, PACKAGE, state_directory, state_root
from sandbox.host.text import say

_MOST_ENTRIES = 512
_MOST_BYTES = 64 << 20  # the Plan of a large tree takes megabytes, for each program and directory
_BUILD = (__version__, sys.version, sys.getfilesystemencoding(), PACKAGE)

T = TypeVar("T")


@cache
def code_beside(file: str, suffix: str = ".py") -> int:
    """For a key: it changes whenever a module in the folder of `file` does, since that raises a ctime."""
    if IS_INSTALLED and suffix == ".py":  # an installer replaces files, which raises their folder's too
        return os.stat(os.path.dirname(file)).st_ctime_ns
    entries = os.scandir(os.path.dirname(file))
    return sum([entry.stat().st_ctime_ns for entry in entries if entry.name.endswith(suffix)])


def cached(key: tuple[object, ...], compute: Callable[[], T]) -> T:
    """`compute()`, which must give plain data other than None, or its stored result."""
    value: T | None = recall(key)
    if value is None:
        value = compute()
        store(key, value)
    return value


def recall(key: tuple[object, ...]) -> Any:
    if _is_link(state_root()):
        return None
    name = _name(key)
    try:
        with open(f"{state_root()}/cache/{name}", "rb", buffering=0) as file:
            seal, payload = file.read(4), file.read()
    except OSError:
        return None
    return marshal.loads(payload) if seal == _seal(name, payload) else None


def store(key: tuple[object, ...], value: Any) -> None:
    if _is_link(state_root()):
        return
    name, payload = _name(key), marshal.dumps(value)
    with contextlib.suppress(OSError, SbxError):  # without a cache sbx is only slower
        directory = state_directory("cache")
        write_atomically(f"{directory}/{name}", _seal(name, payload) + payload)
        _drop_oldest(directory, sparing=name)


@cache
def _is_link(root: str) -> bool:
    """Elsewhere, a run might write the entries, and sbx would drop files that are not its own."""
    if is_link := os.path.islink(f"{root}/cache"):
        say(f"{root}/cache is a link, so sbx keeps no cache and is slow. Remove it, or set SBX_STATE_DIR")
    return is_link


def _drop_oldest(directory: str, sparing: str) -> None:
    others = [entry for entry in os.scandir(directory) if entry.name != sparing]
    others.sort(key=lambda entry: entry.stat().st_mtime_ns, reverse=True)
    size = 0
    for count, entry in enumerate(others, 1):
        size += entry.stat().st_size
        if count >= _MOST_ENTRIES or size > _MOST_BYTES:
            os.unlink(entry.path)


def holds_token(value: object) -> bool:
    """Ask before storing what a user wrote: an entry outlives the line that it came from."""
    from sandbox.host.tokens import tokens_in

    return any(tokens_in(ascii(value).encode()))


def _name(key: tuple[object, ...]) -> str:
    return digest.sha256(ascii((_BUILD, key)).encode()).hexdigest()


def _seal(name: str, payload: bytes) -> bytes:
    return binascii.crc32(payload, binascii.crc32(name.encode())).to_bytes(4)
