"""Make a Plan's mounts from inside bubblewrap's namespaces, and leave the host behind.

bubblewrap mounts before the keeper starts, which would then have to wait for the Plan. It also needs time
quadratic in the number of its binds, and before 0.11 it has no overlays. So it starts the keeper in a small
root, with the host's tree at HOST. Of that root, `enter` keeps only the directories that bubblewrap filled.
"""

import errno
import posix as os
from _stat import S_IFREG, S_ISDIR, S_ISLNK

from . import kernel
from .channel import BASIC_DEVICES, HOST
from .kernel import call

_ROOT = "/root"
_MNT_DETACH = 0x2
# The same bits for mount(2) as for mount_setattr(2).
_READ_ONLY, _NO_SUID_OR_DEVICES, _NO_SUID_OR_PROGRAMS = kernel.READ_ONLY, 0x2 | 0x4, 0x2 | 0x8
_DEVICE_LINKS = {
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "fd": "/proc/self/fd",
    "core": "/proc/kcore",
    "ptmx": "pts/ptmx",
}

Identity = tuple[int, int]
Mount = tuple[str, str, bool, Identity | None, bool]  # as in plan/model.py


def fill_dev(console: str | None) -> None:
    """With what bubblewrap's `--dev` gives. `console` is the path of the caller's terminal."""
    sources = {name: f"/dev/{name}" for name in BASIC_DEVICES} | ({"console": console} if console else {})
    for name, source in sources.items():
        _make(place := f"/dev/{name}", is_directory=False)
        try:
            call("mount", (HOST + source).encode(), place.encode(), None, kernel.MS_BIND, None)
        except OSError as error:
            raise OSError(error.errno, error.strerror, source) from None
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"/dev/{name}")
    _make("/dev/pts", is_directory=True)
    call("mount", b"devpts", b"/dev/pts", b"devpts", _NO_SUID_OR_PROGRAMS, b"ptmxmode=0666,mode=0620")


def enter(
    mounts: list[Mount],
    in_memory: list[tuple[str, bool, bool]],
    own: tuple[str, ...],
    skeleton: str,
    layers: str,
) -> None:
    """The first of the `mounts` is the root. `own` are the directories that bubblewrap has filled."""
    os.mkdir(_ROOT, 0o755)
    # First, so that nothing is ever made in a tree of the host's.
    for path, is_copy, is_directory in in_memory:
        if is_copy:
            _copy(HOST + path, _ROOT + path)
        else:
            _make(_ROOT + path, is_directory=is_directory)
    within_own = tuple([f"{path}/" for path in own])
    for source, target, *_ in mounts:
        if target.startswith(within_own):
            _make_mount_point(target, is_directory=S_ISDIR(os.stat(HOST + source).st_mode))

    for source, target, writable, identity, layered in mounts:
        place = _ROOT + target
        if layered and writable:
            _writable_overlay(HOST + source, HOST + layers, _open(HOST + target, identity), place)
        elif layered:
            tree_layer, skeleton_layer = _open(HOST + source, identity), _open(HOST + skeleton + target)
            _mount("overlay", place, _READ_ONLY, "lowerdir={}:{},userxattr", skeleton_layer, tree_layer)
        else:
            tree = _ROOT if in_memory and target == "/" else HOST + source
            _bind(tree, place, _NO_SUID_OR_DEVICES | (0 if writable else _READ_ONLY))
        if target == "/":
            _mount("proc", f"{_ROOT}/proc", _NO_SUID_OR_PROGRAMS)
            for path in own:
                _bind(path, _ROOT + path, 0)
    os.chdir(_ROOT)
    call("pivot_root", b".", b".")  # this lays the old root on top of the new one
    call("umount2", b".", _MNT_DETACH)
    os.chdir("/")


def _make_mount_point(path: str, *, is_directory: bool) -> None:
    if os.access(path, os.F_OK):
        return
    _make_mount_point(path.rpartition("/")[0], is_directory=True)
    _make(path, is_directory=is_directory)


def _make(path: str, *, is_directory: bool) -> None:
    if is_directory:
        os.mkdir(path, 0o755)
    else:
        os.mknod(path, S_IFREG | 0o444)


def _copy(source: str, place: str) -> None:
    """A file or a link, with its times and plain permissions, as the skeleton would have it."""
    try:
        if S_ISLNK(os.lstat(source).st_mode):
            os.symlink(os.readlink(source), place)
            return
        original = _open(source, flags=os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return  # the host has just removed it
    status, copy = os.fstat(original), os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    while os.sendfile(copy, original, None, 1 << 20):  # it refuses all but a plain file
        pass
    os.fchmod(copy, status.st_mode & 0o777)
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    os.close(copy)
    os.close(original)


def _open(path: str, identity: Identity | None = None, flags: int = os.O_PATH) -> int:
    """An overlay has inodes of its own, so its `identity` cannot be checked later, as a bind's is."""
    try:
        descriptor = kernel.open_without_links(path, flags)
        if not identity or identity == ((status := os.fstat(descriptor)).st_dev, status.st_ino):
            return descriptor
        raise OSError(errno.ELOOP, "it is another")
    except OSError as error:
        cause = "it was replaced while the sandbox was being made" if error.errno == errno.ELOOP else None
        name = path.removeprefix(HOST if path.startswith(HOST) else _ROOT)
        raise OSError(error.errno, cause or os.strerror(error.errno or 0), name) from None


def _bind(source: str, place: str, flags: int) -> None:
    tree, point = _open(source), _open(place)
    try:
        kernel.bind(tree, point, flags)
    except OSError as error:
        raise OSError(error.errno, error.strerror, place.removeprefix(_ROOT)) from None
    os.close(tree)
    os.close(point)


def _writable_overlay(upper: str, layers: str, lower: int, place: str) -> None:
    os.mkdir(work := f"{layers}/work-{os.urandom(6).hex()}")  # a volatile mount can use one only once
    # Without `volatile`, the end of a run would wait for all of the disk's unwritten data.
    options = "upperdir={},workdir={},lowerdir={}:{},index=off,volatile,userxattr"
    _mount("overlay", place, 0, options, *map(_open, (upper, work, f"{layers}/whiteouts")), lower)


def _mount(kind: str, place: str, flags: int, options: str = "", *layers: int) -> None:
    """`layers` are named by descriptor, since a path could hold the options' commas and colons."""
    descriptors = (_open(place), *layers)
    point, *names = (f"/proc/self/fd/{descriptor}" for descriptor in descriptors)
    flags |= _NO_SUID_OR_DEVICES
    call("mount", kind.encode(), point.encode(), kind.encode(), flags, options.format(*names).encode())
    for descriptor in descriptors:
        os.close(descriptor)
