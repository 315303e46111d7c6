"""File access for places that a sandboxed command could have prepared: no link is ever followed."""

import errno
import os
import stat
import sys

from sandbox.host import lean_contextlib as contextlib
from sandbox.host.lean import BinaryIO, Iterator, NamedTuple, attrgetter

# O_PATH needs no read permission, so it passes through directories that may only be searched.
_SEARCH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_LIST = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FICLONE = 0x40049409
_CHUNK = 1 << 20

ABSENT = (FileNotFoundError, NotADirectoryError)

Signature = tuple[int, int, int, int, int]


class Status(NamedTuple):
    """What sbx uses of an os.stat_result, as plain data."""

    st_mode: int
    st_dev: int
    st_ino: int
    st_uid: int
    st_gid: int
    st_size: int
    st_mtime_ns: int
    st_ctime_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Status":
        return cls._make(_STATUS_FIELDS(status))


_STATUS_FIELDS = attrgetter(*Status._fields)


def signature(status: os.stat_result | Status) -> Signature:
    """Differs after any change to a file: no program can set a ctime."""
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def is_the_kernels(path: str) -> bool:
    """Whether a path is in /proc or among the devices, which every backend gives of its own."""
    return is_within(path, "/proc") or (path.startswith("/dev/") and not is_within(path, "/dev/shm"))


def names_of(path: str) -> list[str]:
    return [name for name in path.split("/") if name]


def ancestors(path: str) -> Iterator[str]:
    """The directories above an absolute path, nearest first."""
    while path != "/":
        path = os.path.dirname(path)
        yield path


def relative_to(path: str, directory: str) -> str:
    """`path` as a person would name it from `directory`; paths elsewhere stay absolute."""
    return path[len(directory) + 1 :] or "." if is_within(path, directory) else path


class closing:
    """As in `contextlib`, for a descriptor."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def __enter__(self) -> int:
        return self._descriptor

    def __exit__(self, *exception: object) -> None:
        os.close(self._descriptor)


def open_child(name: str, parent: int) -> int:
    """A descriptor that can list the directory `name` in `parent`."""
    return os.open(name, _LIST, dir_fd=parent)


def search_child(name: str, parent: int) -> int:
    """A descriptor that can only look names up in the directory `name` in `parent`."""
    return os.open(name, _SEARCH, dir_fd=parent)


def open_directory(path: str, *, create: bool = False) -> int:
    """Like `search_child` for an absolute path. A link anywhere in it is an error."""
    descriptor = _open_if_direct(path)
    if descriptor is not None:
        return descriptor
    descriptor = os.open("/", _SEARCH)
    for name in names_of(path):
        with closing(descriptor) as parent:
            try:
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(name, dir_fd=parent)
                descriptor = search_child(name, parent)
            except OSError as error:
                raise OSError(error.errno, error.strerror, path) from None
    return descriptor


def _open_if_direct(path: str) -> int | None:
    """The usual case in two calls: where Linux says that the directory is shows that no link led to it."""
    if sys.platform != "linux":
        return None
    try:
        descriptor = os.open(path, _SEARCH)
    except OSError:
        return None
    with contextlib.suppress(OSError):
        if os.readlink(f"/proc/self/fd/{descriptor}") == path:
            return descriptor
    os.close(descriptor)
    return None


@contextlib.contextmanager
def parent_of(path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    directory, name = os.path.split(path)
    with closing(open_directory(directory, create=create)) as descriptor:
        yield descriptor, name


def status_in(name: str, parent: int) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=parent, follow_symlinks=False)
    except ABSENT:
        return None


def status_of(path: str) -> os.stat_result | None:
    """The status of `path` itself, or None if it is absent or a link lies on the way."""
    try:
        with parent_of(path) as (parent, name):
            return status_in(name or ".", parent)
    except ABSENT:
        return None


def open_regular_in(name: str, parent: int) -> int:
    # O_NONBLOCK, because opening a planted FIFO would otherwise hang.
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file", name)
    return descriptor


def open_regular(path: str) -> BinaryIO:
    with parent_of(path) as (parent, name):
        return open(open_regular_in(name, parent), "rb")


def paths_in(directory: str) -> list[str]:
    """Sorted, and none if it is absent."""
    try:
        return [f"{directory}/{name}" for name in sorted(os.listdir(directory))]
    except ABSENT:
        return []


def read_link(path: str) -> str:
    with parent_of(path) as (parent, name):
        return os.readlink(name, dir_fd=parent)


def read_small(path: str, most: int = _CHUNK) -> bytes | None:
    """The first `most` bytes of a regular file, or None if there is none to read."""
    try:
        with open_regular(path) as file:
            return file.read(most)
    except OSError:
        return None


def copy_in(
    name: str, parent: int, new_name: str, new_parent: int, *, attributes: bool = False
) -> os.stat_result:
    """Copy a file or link with its times and plain permissions. Returns the original's status."""
    status = os.stat(name, dir_fd=parent, follow_symlinks=False)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(name, dir_fd=parent), new_name, dir_fd=new_parent)
        times = (status.st_atime_ns, status.st_mtime_ns)
        os.utime(new_name, ns=times, dir_fd=new_parent, follow_symlinks=False)
        return status
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with (
        closing(open_regular_in(name, parent)) as source,
        closing(os.open(new_name, flags, 0o600, dir_fd=new_parent)) as target,
    ):
        status = copy_content(source, target)
        if attributes:
            from sandbox.host.attributes import copy_attributes

            copy_attributes(source, target)
        return status


def copy_content(source: int, target: int) -> os.stat_result:
    status = os.fstat(source)
    if not (status.st_size > 4096 and _reflink(source, target)):
        sparse = status.st_blocks * 512 < status.st_size
        # APFS can report a hole over data, so there every byte is read.
        seeks = sparse and sys.platform == "linux"
        for start, end in _data_of(source) if seeks else [(0, status.st_size)]:
            os.lseek(target, start, os.SEEK_SET)
            while start < end and (chunk := os.pread(source, min(end - start, _CHUNK), start)):
                if sparse and chunk == bytes(len(chunk)):
                    os.lseek(target, len(chunk), os.SEEK_CUR)
                else:
                    write_all(target, chunk)
                start += len(chunk)
        if sparse:
            os.ftruncate(target, status.st_size)
    os.fchmod(target, status.st_mode & 0o777)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    return status


def _data_of(descriptor: int) -> Iterator[tuple[int, int]]:
    """The parts of a sparse file that are not holes. Filling a huge one in would fill the disk."""
    end = 0
    while True:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        end = os.lseek(descriptor, start, os.SEEK_HOLE)
        yield start, end


def _reflink(source: int, target: int) -> bool:
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        fcntl.ioctl(target, _FICLONE, source)
    except OSError:
        return False
    return True


def copy_file(path: str, new_path: str, *, attributes: bool = False) -> os.stat_result:
    with parent_of(path) as (parent, name), parent_of(new_path, create=True) as (new_parent, new_name):
        return copy_in(name, parent, new_name, new_parent, attributes=attributes)


def same_content(path: str, other: str) -> bool:
    """Whether two files hold the same bytes, or two links the same target."""
    one, two = status_of(path), status_of(other)
    if not one or not two or one.st_size != two.st_size:
        return False
    if stat.S_ISLNK(one.st_mode) and stat.S_ISLNK(two.st_mode):
        return read_link(path) == read_link(other)
    try:
        with open_regular(path) as first, open_regular(other) as second:
            while chunk := first.read(_CHUNK):
                if chunk != second.read(_CHUNK):
                    return False
    except OSError:
        return False
    return True


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


@contextlib.contextmanager
def replacing(name: str, parent: int, mode: int, draft: str | None = None) -> Iterator[int]:
    """A new file that takes the place of `name` once it is complete. No reader sees half of it."""
    draft = draft or f".sbx-{os.urandom(6).hex()}"
    with closing(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent)) as file:
        try:
            yield file
            os.rename(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
        except BaseException:
            os.unlink(draft, dir_fd=parent)
            raise


def write_atomically(path: str, data: bytes, mode: int = 0o600) -> None:
    """Replace a file in a directory that no task can write, so links on the way are followed."""
    directory, name = os.path.split(os.path.abspath(path))
    with (
        closing(os.open(directory, os.O_RDONLY | os.O_DIRECTORY)) as parent,
        replacing(name, parent, mode) as file,
    ):
        write_all(file, data)


def remove_tree(path: str) -> None:
    """Remove a directory of any depth, whatever modes a command left in it."""
    # Subdirectories are moved up to the top, so that neither depth nor path length can stop this.
    try:
        top = os.open(path, _LIST)
    except FileNotFoundError:
        return
    with closing(top):
        pending = _empty(top, top, depth=0)
        while pending:
            pending += _remove_directory(pending.pop(), top, top, depth=1)
    os.rmdir(path)


def _remove_directory(name: str, parent: int, top: int, depth: int) -> list[str]:
    with contextlib.suppress(OSError):  # many are empty
        os.rmdir(name, dir_fd=parent)
        return []
    make_accessible(name, parent, os.stat(name, dir_fd=parent, follow_symlinks=False))
    if depth > 40:
        moved = os.urandom(8).hex()
        os.rename(name, moved, src_dir_fd=parent, dst_dir_fd=top)
        return [moved]
    with closing(open_child(name, parent)) as directory:
        moved_up = _empty(directory, top, depth)
    os.rmdir(name, dir_fd=parent)
    return moved_up


def _empty(directory: int, top: int, depth: int) -> list[str]:
    moved_up = []
    for entry in list(os.scandir(directory)):
        if entry.is_dir(follow_symlinks=False):
            moved_up += _remove_directory(entry.name, directory, top, depth + 1)
        else:
            os.unlink(entry.name, dir_fd=directory)
    return moved_up


def set_mode(name: str, parent: int, mode: int) -> None:
    try:
        os.chmod(name, mode, dir_fd=parent, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # how Python reports a link
        raise OSError(errno.ELOOP, "it is a link", name) from None


def inherit_owner(name: str, parent: int, model: os.stat_result) -> None:
    """What root writes belongs to the checkout's owner, and a shared group is kept."""
    uid = model.st_uid if os.geteuid() == 0 else os.geteuid()
    if (uid, model.st_gid) != (os.geteuid(), os.getegid()):
        with contextlib.suppress(OSError):
            os.chown(name, uid, model.st_gid, dir_fd=parent, follow_symlinks=False)


def make_accessible(name: str, parent: int, status: os.stat_result, of_directory: int = 0o700) -> None:
    """A command can take away its owner's access, which must not hide what it wrote."""
    needed = of_directory if stat.S_ISDIR(status.st_mode) else 0o400
    if status.st_mode & needed != needed:
        set_mode(name, parent, status.st_mode & (0o3777 if stat.S_ISDIR(status.st_mode) else 0o777) | needed)


@contextlib.contextmanager
def writable_directory(path: str) -> Iterator[int]:
    """A directory of sbx's own, opened to its owner for as long as it is in use."""
    with closing(open_directory(path)) as directory:
        mode = os.fstat(directory).st_mode & 0o7777
        if mode & 0o700 == 0o700:
            yield directory
            return
        with parent_of(path) as (parent, name):
            set_mode(name, parent, mode | 0o700)
            try:
                yield directory
            finally:
                set_mode(name, parent, mode)
