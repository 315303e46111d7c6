"""The private HOME: scratch, with a link to each grant under the real one."""

import os
import stat

from sandbox.host import files
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.lean import Callable, Iterator
from sandbox.plan.model import MOUNTED, SPLIT, Plan
from sandbox.policy.access import WRITE

_SET_ASIDE = ".sbx-old"


def furnish_home(plan: Plan, home: str, seen_at: Callable[[str], str], *, alone: bool = True) -> list[str]:
    """Returns the links and files that it made. A kept HOME may hold anything, so no link is followed.

    What an earlier run left in the way is set aside, unless another run may be using it.
    """
    os.chmod(home, 0o700)
    if alone and plan.keeps_home:  # it would pass for this run's write to the real home
        rebuilt = {node.path for node in plan.nodes if node.kind == SPLIT and not node.writable}
        for entry in _saved_for_real_home(plan, home):
            if f"{plan.home}/{entry.name}" not in rebuilt:
                with contextlib.suppress(OSError), files.parent_of(entry.path) as (parent, base):
                    set_aside(base, parent)
    made = []
    needs_tmp = plan.redirects or (plan.layout.placement == MOUNTED and not plan.has_private_tmp)
    for name, target in (*([(".tmp", None)] if needs_tmp or plan.keeps_home else []), *_links(plan, seen_at)):
        with _unless_blocked(plan), files.parent_of(f"{home}/{name}") as (parent, base):
            found = files.status_in(base, parent)
            if found and target is None and stat.S_ISDIR(found.st_mode):
                files.make_accessible(base, parent, found)
                continue
            if found and stat.S_ISLNK(found.st_mode) and os.readlink(base, dir_fd=parent) == target:
                made.append(name)
                continue
            if found and alone:
                set_aside(base, parent)
            if target is None:
                os.mkdir(base, dir_fd=parent)
            else:
                os.symlink(target, base, dir_fd=parent)
                made.append(name)
    if plan.home != "/" and not made and plan.rules.cursor(plan.home).granted_by_policy:
        with contextlib.suppress(OSError):  # the home is granted whole, so nothing in it is a node
            for name in set(os.listdir(plan.home)) - set(os.listdir(home)):
                os.symlink(f"{plan.home}/{name}", f"{home}/{name}")
                made.append(name)
    for name, text in plan.home_files:
        with _unless_blocked(plan), contextlib.suppress(*files.ABSENT, FileExistsError):  # a grant is there
            with files.parent_of(f"{home}/{name}", create=True) as (parent, base):
                descriptor = os.open(base, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
            with files.closing(descriptor):
                files.write_all(descriptor, text.encode())
            made.append(name)
    return made


def _links(plan: Plan, seen_at: Callable[[str], str]) -> Iterator[tuple[str, str | None]]:
    """Each name in the private HOME, and where it leads. None is a directory."""
    linked = None
    for node in plan.nodes if plan.home != "/" else ():
        if not node.path.startswith(f"{plan.home}/") or (linked and files.is_within(node.path, linked)):
            continue
        name = files.relative_to(node.path, plan.home)
        if node.kind == SPLIT and not node.writable and node.path != plan.workspace:
            yield name, None  # tools keep locks and caches beside what they read
        elif name != ".tmp":
            yield name, seen_at(linked := node.path)


def _unless_blocked(plan: Plan) -> contextlib.suppress:
    """What a command did to its kept HOME can cost it a link, but cannot keep the task from starting."""
    blocked = (*files.ABSENT, FileExistsError, PermissionError)
    return contextlib.suppress(*blocked if plan.keeps_home else ())


def set_aside(name: str, parent: int) -> None:
    new_name = name[:50] + _SET_ASIDE
    if files.status_in(new_name, parent):
        new_name += f"-{os.urandom(4).hex()}"
    os.rename(name, new_name, src_dir_fd=parent, dst_dir_fd=parent)


def _saved_for_real_home(plan: Plan, home: str) -> Iterator[os.DirEntry[str]]:
    cursor = plan.rules.cursor(plan.home)
    for entry in _entries(home) if cursor.access == WRITE or cursor.leads_to_write_scope else ():
        child = cursor.step(entry.name, is_file=entry.is_file(follow_symlinks=False))
        wanted = child.access == WRITE or child.names_write_scope
        if wanted and not entry.is_symlink() and entry.name != ".tmp" and _SET_ASIDE not in entry.name:
            yield entry


def collect_home_writes(plan: Plan, home: str, skeleton: str) -> None:
    """A granted file saved directly under the private HOME is a write to the real one."""
    for entry in _saved_for_real_home(plan, home) if plan.is_rebuilt(plan.home) else ():
        with (
            contextlib.suppress(OSError),
            files.parent_of(f"{skeleton}{plan.home}/{entry.name}") as (parent, name),
        ):
            if not entry.is_dir(follow_symlinks=False) or not files.status_in(name, parent):
                os.rename(entry.path, name, dst_dir_fd=parent)
                os.symlink(f"{plan.home}/{name}", entry.path)


def lost_home_writes(plan: Plan, home: str) -> list[str]:
    """Without mounts, a granted file saved directly under the private HOME has no way to the real one."""
    if plan.is_rebuilt(plan.home):
        return []
    cursor = plan.rules.cursor(plan.home)
    saved = (entry.name for entry in _entries(home) if entry.is_file(follow_symlinks=False))
    return [f"{plan.home}/{name}" for name in saved if cursor.step(name, is_file=True).access == WRITE]


def _entries(home: str) -> list[os.DirEntry[str]]:
    os.chmod(home, 0o700)  # the command may have shut its owner out
    return list(os.scandir(home))
