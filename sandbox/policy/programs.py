"""Find programs on PATH, passing over the ones that a sandboxed command could have put there."""

import os

from sandbox.host.disk import Disk
from sandbox.host.errors import NOT_FOUND, REFUSED, SbxError
from sandbox.host.files import is_within
from sandbox.host.lean import Callable, Iterator
from sandbox.policy.access import WRITE, Rules
from sandbox.policy.model import Policy


def search_path(cwd: str, disk: Disk | None = None) -> list[str]:
    entries = (disk or Disk()).variable("PATH", os.defpath).split(os.pathsep)
    return list(dict.fromkeys(os.path.normpath(os.path.join(cwd, entry)) for entry in entries))


def on_path(name: str, directories: list[str], disk: Disk | None = None) -> Iterator[str]:
    return filter((disk or Disk()).is_program, (os.path.join(directory, name) for directory in directories))


def _passes_through(path: str, is_suspect: Callable[[str], bool], disk: Disk) -> bool:
    resolved = disk.resolve(path)
    return any(map(is_suspect, (*resolved.links, resolved.path)))


def find_entry_program(name: str, cwd: str, rules: Rules, disk: Disk) -> tuple[str, str | None]:
    """The file that a command's first word names, and one before it on PATH that was passed over."""
    if "/" in name:
        directory, base = os.path.split(os.path.join(cwd, name))
        path = os.path.join(
            disk.resolve(directory).path if ".." in name else os.path.normpath(directory), base
        )
        if not disk.target_kind(path):
            raise SbxError(f"{name}: no such file", "Check the path; it is taken from here.", NOT_FOUND)
        if not disk.is_program(path):
            raise SbxError(
                f"{name} is not executable", "Run `chmod +x` on it, or name its interpreter.", REFUSED
            )
        return path, None
    skipped = None
    for path in on_path(name, search_path(cwd, disk), disk):
        if not _passes_through(path, lambda place: rules.decide(place).access == WRITE, disk):
            return path, skipped
        skipped = skipped or path
    if skipped:
        raise SbxError(
            f"{name}: found only at {skipped}, which this task can write",
            "Name the program by its path. In a policy, you can also exclude that place from write_scope.",
            NOT_FOUND,
        )
    raise SbxError(f"{name}: command not found", "Install it, or add its directory to PATH.", NOT_FOUND)


def trusted_program(name: str, policy: Policy | None, disk: Disk | None = None) -> str | None:
    """A program for sbx's own use (bwrap, git, ssh-keygen, strace): from no workspace or write scope."""
    disk = disk or Disk()
    directories = list(filter(os.path.isabs, disk.variable("PATH", os.defpath).split(os.pathsep)))
    is_untrusted = _untrusted_under(policy, disk) if policy else lambda path: False
    found = on_path(name, directories, disk)
    return next((path for path in found if not _passes_through(path, is_untrusted, disk)), None)


def _untrusted_under(policy: Policy, disk: Disk) -> Callable[[str], bool]:
    if not any(entry.may_be_absolute for task in policy.tasks.values() for entry in task.write_scope):
        return lambda path: is_within(path, policy.workspace)
    from sandbox.policy.scopes import Scopes

    return Scopes(policy, disk).is_untrusted
