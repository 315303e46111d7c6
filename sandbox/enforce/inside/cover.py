"""Mount over paths in a sandbox that is already made. sbx runs this from outside; see bwrap/watch.py.

The arguments are a process of the sandbox, the directory there that holds the covers, and the paths. Each
path comes after a letter: `h` hides it, `r` keeps it read-only, and `p` pins a directory. Those that
needed a cover are printed.
"""

import fcntl
import os
import stat
import sys

from .kernel import MS_BIND, READ_ONLY, call

_NS_GET_USERNS = 0xB701
_MS_REMOUNT, _MS_REC = 0x20, 0x4000
_LOCKED = 0x2 | 0x4 | 0x8  # nosuid, nodev and noexec: statvfs and mount number them alike
_PATH = os.O_PATH | os.O_NOFOLLOW


def main() -> None:
    pid, covers, *orders = sys.argv[1:]
    try:
        _enter(pid)
        for name in ("file", "directory", "closed/pins"):
            os.stat(f"{covers}/{name}")  # later, a missing one would pass for a target that is gone
        for order in orders:
            if _mount_over(order[0], order[1:], covers):
                os.write(1, os.fsencode(order[1:]) + b"\0")
    except OSError as error:
        sys.exit(str(error))


def _enter(pid: str) -> None:
    proc = os.open("/proc", os.O_PATH)
    mounts = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
    # bubblewrap may nest two user namespaces, and the outer one then owns the mounts.
    call("setns", fcntl.ioctl(mounts, _NS_GET_USERNS), 0)
    call("setns", mounts, 0)
    os.fchdir(proc)  # the sandbox's own /proc does not know this process


def _mount_over(letter: str, path: str, covers: str) -> bool:
    """The command could be planting links, so each place is opened once and then named by descriptor."""
    *above, name = path[1:].split("/")
    opened = [os.open("/", _PATH)]
    try:
        for step in above:
            opened.append(os.open(step, _PATH | os.O_DIRECTORY, dir_fd=opened[-1]))
        parent = opened[-1]
        opened.append(target := os.open(name, _PATH, dir_fd=parent))
        if _mount_of(target) != _mount_of(parent):
            return False
        mode, place = os.fstat(target).st_mode, b"self/fd/%d" % target
        if letter == "p":
            if stat.S_ISDIR(mode):
                _pin(parent, name, covers)
            return False
        if letter == "h" and not stat.S_ISLNK(mode):
            cover = f"{covers}/{'directory' if stat.S_ISDIR(mode) else 'file'}"
            call("mount", os.fsencode(cover), place, None, MS_BIND, None)
            return True
        call("mount", place, place, None, MS_BIND | _MS_REC, None)
        opened.append(mount := os.open(name, _PATH, dir_fd=parent))
        flags = _MS_REMOUNT | MS_BIND | READ_ONLY | (os.fstatvfs(mount).f_flag & _LOCKED)
        if _mount_of(mount) != _mount_of(parent):
            call("mount", None, b"self/fd/%d" % mount, None, flags, None)
        return True
    except (FileNotFoundError, NotADirectoryError):
        return False  # it is gone again, and its return will be seen
    finally:
        for descriptor in opened:
            os.close(descriptor)


def _pin(parent: int, name: str, covers: str) -> None:
    """Make it a mount point in a second mount of its parent, where the command cannot reach."""
    second = f"{covers}/closed/pins"
    call("mount", b"self/fd/%d" % parent, os.fsencode(second), None, MS_BIND | _MS_REC, None)
    target = os.open(f"{second}/{name}", _PATH | os.O_DIRECTORY)
    try:
        call("mount", os.fsencode(f"{covers}/directory"), b"self/fd/%d" % target, None, MS_BIND, None)
    finally:
        os.close(target)


def _mount_of(descriptor: int) -> bytes:
    with open(f"self/fdinfo/{descriptor}", "rb") as file:
        return next(line for line in file if line.startswith(b"mnt_id:"))
