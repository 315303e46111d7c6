"""The Linux calls that Python does not wrap."""

import _ctypes
import _struct as struct
import errno
import posix as os

from .descendants import stat_fields

# Calls added since Linux 5.1 have one number on every architecture.
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_LANDLOCK_ASK_VERSION = _LANDLOCK_PATH_BENEATH = 1
_PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 4, 22, 36, 38
_PR_SET_NAME, _PR_CAPBSET_DROP = 15, 24
_OPEN_TREE, _MOVE_MOUNT, _OPENAT2, _MOUNT_SETATTR = 428, 429, 437, 442
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_OPEN_TREE_CLONE, _MOVE_MOUNT_EMPTY_PATHS, _RESOLVE_NO_SYMLINKS = 0x1, 0x4 | 0x40, 0x4
READ_ONLY, MS_BIND = 0x1, 0x1000
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_SOL_SOCKET, _SO_ATTACH_FILTER, _SO_LOCK_FILTER = 1, 26, 44
_CAPABILITY_VERSION_3, _CAP_LEASE = 0x20080522, 28
_SECCOMP_MODE_FILTER = 2
_SECCOMP_SET_MODE_FILTER = 1
# The second flag keeps a signal from restarting a call that the supervisor has begun to make.
NEW_LISTENER, _WAIT_KILLABLE = 1 << 3, 1 << 5


class _Int(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "i"


class _Word(_ctypes._SimpleCData):  # type: ignore[type-arg]
    """As an argument, `void *` takes a number of any sign, bytes or None."""

    _type_ = "P"


class _Pointer(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "z"


class _Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO
    _restype_ = _Int


class _Libc:
    _handle = _ctypes.dlopen(None)  # type: ignore[arg-type]


_functions: dict[tuple[str, int], _Function] = {}


def call(function: str, *arguments: int | bytes | None) -> int:
    """Call libc, and raise OSError if it fails."""
    if (key := (function, len(arguments))) not in _functions:
        declared = _Function((function, _Libc))  # type: ignore[arg-type]
        declared.argtypes = (_Word,) * len(arguments)
        _functions[key] = declared
    result: int = _functions[key](*arguments)
    if result == -1:
        code = _ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")
    return result


def landlock_abi() -> int:
    try:
        return call("syscall", _LANDLOCK_CREATE_RULESET, None, 0, _LANDLOCK_ASK_VERSION)
    except OSError:
        return 0


def create_ruleset(files: int, network: int, scoped: int) -> int:
    attributes = struct.pack("QQQ", files, network, scoped)
    return call("syscall", _LANDLOCK_CREATE_RULESET, attributes, len(attributes), 0)


def allow_beneath(ruleset: int, descriptor: int, rights: int) -> None:
    call(
        "syscall",
        _LANDLOCK_ADD_RULE,
        ruleset,
        _LANDLOCK_PATH_BENEATH,
        struct.pack("=Qi", rights, descriptor),
        0,
    )


def forbid_new_privileges() -> None:
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def restrict_self(ruleset: int) -> None:
    forbid_new_privileges()
    call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)


def _filter_header(program: bytes) -> bytes:
    """It points into `program`, which the caller keeps alive."""
    return struct.pack("HP", len(program) // 8, _Word.from_buffer(_Pointer(program)).value)


def lock_socket_filter(descriptor: int, program: bytes) -> None:
    header = _filter_header(program)
    call("setsockopt", descriptor, _SOL_SOCKET, _SO_ATTACH_FILTER, header, len(header))
    call("setsockopt", descriptor, _SOL_SOCKET, _SO_LOCK_FILTER, struct.pack("i", 1), 4)


def load_filter(program: bytes) -> None:
    call("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, _filter_header(program), 0, 0)


def load_supervised_filter(program: bytes, seccomp_call: int) -> int:
    """Returns the descriptor on which the filter's calls arrive."""
    load, header = (seccomp_call, _SECCOMP_SET_MODE_FILTER), _filter_header(program)
    try:
        return call("syscall", *load, NEW_LISTENER | _WAIT_KILLABLE, header)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    return call("syscall", *load, NEW_LISTENER, header)  # before Linux 5.19, so under bubblewrap alone


def copy_descriptor(pid: int, descriptor: int) -> int:
    process = call("syscall", _PIDFD_OPEN, pid, 0)
    try:
        return call("syscall", _PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)


def drop_capabilities(*, keep_token: bool = False) -> None:
    """Under no_new_privs, not even root gets them back by executing a program.

    The token is one that grants nothing in a user namespace, and is lost at execve. No process that lacks it
    can trace one that has it, or open its memory or descriptors.
    """
    for capability in range(64):
        try:
            call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
        except OSError:
            break  # past the last one, or without CAP_SETPCAP
    only_permitted = struct.pack("4xI16x", keep_token << _CAP_LEASE)
    call("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), only_permitted)


def open_without_links(path: str, flags: int) -> int:
    how = struct.pack("QQQ", os.O_CLOEXEC | flags, 0, _RESOLVE_NO_SYMLINKS)
    return call("syscall", _OPENAT2, _AT_FDCWD, _encoded(path), how, len(how))


def bind(source: int, target: int, flags: int) -> None:
    """With the mounts beneath it. They all have the `flags` before anything can see them."""
    whole = _AT_EMPTY_PATH | _AT_RECURSIVE
    tree = call("syscall", _OPEN_TREE, source, b"", _OPEN_TREE_CLONE | os.O_CLOEXEC | whole)
    _restrict_mount(tree, b"", whole, flags)
    call("syscall", _MOVE_MOUNT, tree, b"", target, b"", _MOVE_MOUNT_EMPTY_PATHS)
    os.close(tree)


def make_read_only(mount: str) -> None:
    try:
        _restrict_mount(_AT_FDCWD, _encoded(mount), 0, READ_ONLY)
    except OSError as error:
        raise OSError(error.errno, f"it cannot be made read-only ({error.strerror})", mount) from None


def _restrict_mount(directory: int, path: bytes, lookup: int, flags: int) -> None:
    attributes = struct.pack("Q24x", flags)  # struct mount_attr
    call("syscall", _MOUNT_SETATTR, directory, path, lookup, attributes, len(attributes))


def _encoded(path: str) -> bytes:
    return path.encode(errors="surrogateescape")


def forbid_tracing() -> None:
    call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)


def rename_process(name: bytes) -> None:
    """Its command line too, which the interpreter has copied."""
    call("prctl", _PR_SET_NAME, name, 0, 0, 0)
    start, end = map(int, stat_fields("self")[45:47])
    if end - start > len(name):
        call("strncpy", start, name, end - start)


def wait_for_any(options: int) -> tuple[int, int, float, int]:
    """A child's id, status, processor time and peak RSS.

    `os.wait4` imports `resource`, which takes time, and whose file Landlock may have put out of reach.
    """
    status, usage = _Int(), bytearray(struct.calcsize("18l"))  # struct rusage
    pid = call("wait4", -1, _ctypes.addressof(status), options, _ctypes.addressof(_Word.from_buffer(usage)))
    user, user_micro, system, system_micro, rss = struct.unpack_from("5l", usage)
    return pid, status.value, user + system + (user_micro + system_micro) / 1e6, rss


def adopt_orphans() -> None:
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
