"""Which records are a workspace's, even after it was moved or renamed.

Records are named after the path that their workspace first had, and never move, so the paths in
messages and receipts stay true. A file among them says which directory they belong to now.
"""

import fcntl
import itertools
import os
import sys

from sandbox.host import digest, files
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.lean import NamedTuple, cache
from sandbox.host.text import say, some_of

_FS_IOC_GETVERSION = 0x80087601


class Owner(NamedTuple):
    identity: str
    path: str


def identity_of(directory: str) -> str:
    """What a directory keeps when it is renamed. Empty where a reused inode could pass for it."""
    try:
        with files.closing(os.open(directory, os.O_RDONLY | os.O_DIRECTORY)) as descriptor:
            status = os.fstat(descriptor)
            if sys.platform == "darwin":
                birth = str(status.st_birthtime)
            else:
                birth = fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8)).hex()
            return f"{os.fstatvfs(descriptor).f_fsid:x}-{status.st_ino}-{birth}"
    except OSError:
        return ""


def owner_of(records: str) -> Owner | None:
    """None for records of the first release, which only their name ties to a workspace."""
    identity, _, path = os.fsdecode(files.read_small(f"{records}/owner") or b"").partition("\n")
    return Owner(identity, path) if path else None


def records_name(root: str, workspace: str) -> str:
    """The name, in the directory `root`, of a workspace's records."""
    return _records_name(root, Owner(identity_of(workspace), workspace))


@cache
def _records_name(root: str, owner: Owner) -> str:
    first = digest.sha256(os.fsencode(owner.path)).hexdigest()[:24]
    if owner_of(f"{root}/{first}") == owner:
        return first
    owners = {name: found for name in sorted(os.listdir(root)) if (found := owner_of(f"{root}/{name}"))}
    same = [name for name, other in owners.items() if other == owner]
    if same:
        return same[0]
    moved = [
        name
        for name, other in owners.items()
        if owner.identity and other.identity == owner.identity != identity_of(other.path)
    ]
    replaced = [name for name, other in owners.items() if other.path == owner.path]  # as by a fresh clone
    numbered = (f"{first}-{number}" for number in itertools.count(2))
    name = next(
        itertools.chain(moved, replaced, (n for n in itertools.chain([first], numbered) if n not in owners))
    )
    if owner.identity or os.path.isdir(owner.path):
        with contextlib.suppress(OSError):  # whoever writes records there next reports a full disk
            os.makedirs(f"{root}/{name}", 0o700, exist_ok=True)
            files.write_atomically(f"{root}/{name}/owner", os.fsencode("\n".join(owner)))
    if moved:
        _tell_of_move(owners[name].path, f"{root}/{name}")
    return name


def _tell_of_move(old_path: str, records: str) -> None:
    kept = [f"{run}/kept" for run in files.paths_in(f"{records}/runs")[::-1] if os.path.isdir(f"{run}/kept")]
    if kept:
        say(f"this workspace was {old_path}; files that its runs did not apply are in {some_of(kept, 3)}")
