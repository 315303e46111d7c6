"""`include`: the files that make up one policy, and the digest that covers them all."""

import os

from sandbox.host import digest
from sandbox.host.cache import cached, code_beside
from sandbox.host.errors import SbxError
from sandbox.host.lean import Callable, NamedTuple, Sequence
from sandbox.host.state import home
from sandbox.policy.model import LINES_PER_FILE

LARGEST_FILE = 1 << 20
LARGEST_TOTAL = 4 << 20
MOST_INCLUDES = 100
DEEPEST_INCLUDE = 16

Reader = Callable[[str], bytes]


class File(NamedTuple):
    path: str
    content: bytes | None  # None: another path to a file that is in the policy already
    line: int = 0  # of the entry that includes it


def gather(path: str, content: bytes, read: Reader) -> list[File]:
    """The policy file, then each included one as it is met. Each is read once."""
    files = [File(path, content)]
    seen: set[str] = set()

    def visit(file: str, text: bytes, way: dict[str, str]) -> None:
        """`way` has the real path of each file that waits for this one, and the entry at which it waits."""
        offset = (len(files) - 1) * LINES_PER_FILE
        for entry, line in _entries(file, text):
            where = f"{file}:{line}"
            target = _target(entry, file)
            real, onward = os.path.realpath(target), way | {os.path.realpath(file): where}
            if real in onward:
                steps = ", ".join(list(onward.values())[list(onward).index(real) :])
                raise SbxError(f"{where}: files include each other in a cycle: {steps}", "Remove one entry.")
            if any(target == each.path for each in files):
                continue
            if len(files) > MOST_INCLUDES or len(onward) > DEEPEST_INCLUDE:
                limit = f"at most {MOST_INCLUDES} files, nested at most {DEEPEST_INCLUDE} deep"
                raise SbxError(f"{where}: a policy may include {limit}", "Join some of them.")
            try:
                included = None if real in seen else read(target)
            except SbxError as error:
                is_no_path = "*" in entry or "://" in entry
                fix = "Name each file on this machine: no wildcard, no URL." if is_no_path else error.fix
                raise SbxError(f"{where}: {error.cause}", fix) from None
            seen.add(real)
            files.append(File(target, included, offset + line))
            if sum(len(each.content or b"") for each in files) > LARGEST_TOTAL:
                raise SbxError(f"{where}: the files together are larger than 4 MiB", "Use patterns.")
            if included is not None:
                visit(target, included, onward)

    visit(path, content, {})
    return files


def _target(entry: str, file: str) -> str:
    """`..` is taken by its spelling, so that no link in the place of a directory can steer it."""
    if entry.startswith("~/"):
        return os.path.normpath(home() + entry[1:])
    return os.path.normpath(os.path.join(os.path.realpath(os.path.dirname(file)), entry))


def _entries(path: str, content: bytes) -> list[tuple[str, int]]:
    if len(content) > LARGEST_FILE:
        raise SbxError(f"{path} is larger than 1 MiB", "Use patterns in place of long lists.")
    if b"include" not in content and b"\\" not in content:  # only an escape spells the key otherwise
        return []

    def parse() -> list[tuple[str, int]]:
        from sandbox.policy.parse import parse_includes

        return parse_includes(path, content)

    return cached(("includes", code_beside(__file__), digest.sha256(content).hexdigest()), parse)


def digest_of(files: Sequence[File]) -> str:
    """One file's SHA-256. For several, that of their digests after a NUL, which no policy file can hold."""
    digests = [digest.sha256(file.content).hexdigest() for file in files if file.content is not None]
    if len(digests) == 1:
        return digests[0]
    return digest.sha256(b"\0" + "".join(f"{each}\n" for each in digests).encode()).hexdigest()
