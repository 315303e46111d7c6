"""The seccomp filters: one for every command on Linux, and a second that stands in for namespaces."""

import errno
import os
from collections.abc import Iterator, Sequence

from sandbox.plan.model import DIRECT, LANDLOCK, SEATBELT, SOCKET, CallRule, Host, Service
from sandbox.plan.rights import TRUNCATE_ABI

SUPERVISED = 0
PRETENDED = -1  # the call succeeds, and does nothing
POSITIVE = "POSITIVE"  # a comparison besides libseccomp's: as an int, the argument is above 0
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK = 1, 2, 10, 16
_INT = 0xFFFFFFFF  # the kernel ignores the upper half of an int argument, so a rule must too

_REFUSED = """
    setns mount umount2 pivot_root move_mount open_tree fsopen fsconfig fsmount fspick mount_setattr
    add_key keyctl request_key bpf perf_event_open userfaultfd open_by_handle_at syslog
    init_module finit_module delete_module kexec_load kexec_file_load
"""
# Callers fall back on ENOSYS. clone3 hides its flags in memory; io_uring bypasses every filter.
_ABSENT = "clone3 io_uring_setup io_uring_enter io_uring_register"
_NEW_NAMESPACES = (0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000)
_TERMINAL_INJECTION = (0x5412, 0x541C)  # TIOCSTI, TIOCLINUX

# The host's System V objects and message queues have no path for a rule to name.
_SYSTEM_V = "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl"
_ABSENT_ON_HOST = "mq_open mq_unlink setxattrat removexattrat file_setattr"
METADATA_CALLS = """
    chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat utime utimes futimesat utimensat
    setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr
"""
# FS_IOC_SETFLAGS, _FSSETXATTR, _SETVERSION (also ext4's own), _ENABLE_VERITY, _SET_ENCRYPTION_POLICY
_ATTRIBUTE_IOCTLS = (0x40086602, 0x401C5820, 0x40087602, 0x40086604, 0x40806685, 0x800C6613)
# These change files through a descriptor that is open for reading, and Landlock does not see it.
_FILESYSTEM_IOCTLS = (
    *(0x50009401, 0x50009417, 0x5000940E, 0x50009418),  # btrfs: make a snapshot or a subvolume
    *(0x5000940F, 0x5000943F, 0x4008941A, 0xC0C89425),  # remove one, set its flags or its origin
    0x40047211,  # FAT_IOCTL_SET_ATTRIBUTES
)
_TIOCGPTPEER = 0x5441
# SO_BINDTODEVICE and SO_BINDTOIFINDEX would leave loopback; TCP_FASTOPEN_CONNECT puts a connect off.
_SOCKET_OPTIONS = ((1, 25), (1, 62), (6, 30))
# Joining a multicast or anycast group, at IPv4's level and IPv6's, is announced to the network.
_MEMBERSHIPS = (*((0, join) for join in (35, 39, 42, 46)), *((41, join) for join in (20, 27, 42, 46)))
_MSG_FASTOPEN = 0x20000000  # connects without a connect call
_DATAGRAM_TYPES = (2, 3)  # a Unix socket takes SOCK_RAW for SOCK_DGRAM
_AT_FDCWD = -100 & _INT
_O_TMPFILE = 0o20000000
_NEW_LISTENER = 1 << 3
_NO_ACCESS = 3  # the access mode that opens a file for neither reading nor writing

_Condition = tuple[int, str, int, int]


def filters_for(host: Host, services: tuple[Service, ...] = ()) -> tuple[tuple[CallRule, ...], ...]:
    if host.backend == SEATBELT:
        return ()
    if host.backend != LANDLOCK:
        redirects = any(each.kind in (DIRECT, SOCKET) and not each.why_not for each in services)
        first = *_everywhere(), *(_giving_away() if os.geteuid() == 0 else ())
        return (first, *([(_rule("connect", SUPERVISED),)] if redirects else []))
    supervised = not host.why_unsupervised
    truncation = _truncation(SUPERVISED if supervised else errno.EACCES)
    second = *_without_namespaces(supervised), *(truncation if host.landlock_abi < TRUNCATE_ABI else ())
    return tuple(_everywhere()), second


def without_mode_bits(rules: tuple[CallRule, ...], bits: Sequence[int]) -> tuple[CallRule, ...]:
    """For a run whose files are not looked at afterwards, so that nothing would take them off again."""
    modes = {"chmod": 1, "fchmod": 1, "fchmodat": 2, "fchmodat2": 2, "creat": 1, "mknod": 1, "mknodat": 2}
    more = [_rule(name, errno.EPERM, _has(at, bit, bit)) for name, at in modes.items() for bit in bits]
    for name, at in (("open", 1), ("openat", 2)):
        for flag in (os.O_CREAT, _O_TMPFILE):
            more += (_rule(name, errno.EPERM, _has(at, flag, flag), _has(at + 1, bit, bit)) for bit in bits)
    return (*rules, *more, _rule("openat2", errno.ENOSYS))  # its mode is in memory


def _everywhere() -> Iterator[CallRule]:
    yield from (_rule(name, errno.EPERM) for name in _REFUSED.split())
    yield from (_rule(name, errno.ENOSYS) for name in _ABSENT.split())
    for flag in _NEW_NAMESPACES:
        yield from (_rule(name, errno.EPERM, _has(0, flag, flag)) for name in ("clone", "unshare"))
    yield from (_rule("ioctl", errno.EPERM, _has(1, request)) for request in _TERMINAL_INJECTION)
    # Some families, such as vsock, pass through a network namespace.
    yield _rule("socket", errno.EAFNOSUPPORT, (0, "GT", _AF_NETLINK, 0))
    for family in sorted(set(range(_AF_NETLINK)) - {_AF_UNIX, _AF_INET, _AF_INET6}):
        yield _rule("socket", errno.EAFNOSUPPORT, (0, "EQ", family, 0))


def _giving_away() -> Iterator[CallRule]:
    """tar, cp and rsync count on root's chown, but the run has no other user. Its files stay its own."""
    for name, owner in (("chown", 1), ("lchown", 1), ("fchown", 1), ("fchownat", 2)):
        yield from (_rule(name, PRETENDED, (at, POSITIVE, 0, 0)) for at in (owner, owner + 1))


def _without_namespaces(supervised: bool) -> Iterator[CallRule]:
    """Without a supervisor, the calls that it would check are refused."""
    yield from (_rule(name, errno.ENOSYS) for name in _ABSENT_ON_HOST.split())
    yield from (_rule(name, SUPERVISED if supervised else errno.ENOSYS) for name in _SYSTEM_V.split())
    yield _rule("prlimit64", errno.EPERM, _is_not(0, 0), _is_not(2, 0))
    for request in _ATTRIBUTE_IOCTLS + _FILESYSTEM_IOCTLS:
        yield _rule("ioctl", errno.EPERM, _has(1, request))
    yield from (_rule(name, SUPERVISED if supervised else errno.EPERM) for name in METADATA_CALLS.split())
    yield from _sockets(SUPERVISED if supervised else errno.EACCES)
    if supervised:
        yield from _devices()
        yield from _new_files()
        yield _rule("sendto", SUPERVISED, _has(3, 0, _MSG_FASTOPEN), _is_not(4, 0))
        # Once the keeper is dead the kernel would allow a new listener, which could answer for it.
        yield _rule("seccomp", errno.EBUSY, _has(1, _NEW_LISTENER, _NEW_LISTENER))


def _truncation(checked: int) -> Iterator[CallRule]:
    """The other ways (ftruncate, fallocate, creat) need the file open for writing, which Landlock checks."""
    yield _rule("truncate", checked)
    yield _rule("openat2", errno.ENOSYS)  # its flags are in memory
    for access in (os.O_RDONLY, _NO_ACCESS):
        flags, mask = access | os.O_TRUNC, _NO_ACCESS | os.O_TRUNC | os.O_PATH
        yield from (_rule(name, checked, _has(at, flags, mask)) for name, at in (("open", 1), ("openat", 2)))


def _sockets(checked: int) -> Iterator[CallRule]:
    yield from (_rule("socket", checked, _has(0, family)) for family in (_AF_UNIX, _AF_INET, _AF_INET6))
    yield from (_rule(name, checked) for name in ("bind", "listen", "connect"))
    # Routing netlink stays, since that is how a program lists the interfaces.
    yield _rule("socket", errno.EACCES, _has(0, _AF_NETLINK), _is_not(2, 0))
    yield _rule("socketpair", errno.EACCES, _is_not(0, _AF_UNIX))
    yield from (_rule("socketpair", errno.EACCES, _has(1, kind, 0xF)) for kind in _DATAGRAM_TYPES)
    for level, option in _SOCKET_OPTIONS + _MEMBERSHIPS:
        yield _rule("setsockopt", errno.ENOPROTOOPT, _has(1, level), _has(2, option))
    for name, position in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        yield _rule(name, errno.EOPNOTSUPP, _has(position, _MSG_FASTOPEN, _MSG_FASTOPEN))


def _devices() -> Iterator[CallRule]:
    """No filter sees a path, so these are the narrowest forms in which shm_open and sem_open find a file."""
    yield _rule("ioctl", SUPERVISED, _has(1, _TIOCGPTPEER))
    unfollowed = os.O_NOFOLLOW | os.O_CLOEXEC
    for flags, mask in (
        (os.O_RDWR | os.O_NOFOLLOW, os.O_ACCMODE | os.O_NOFOLLOW | os.O_DIRECTORY),
        (unfollowed, os.O_ACCMODE | unfollowed | os.O_DIRECTORY | os.O_PATH | os.O_NOCTTY),
    ):
        yield _rule("open", SUPERVISED, _has(1, flags, mask))
        yield _rule("openat", SUPERVISED, _has(0, _AT_FDCWD), _has(2, flags, mask))
    if os.uname().machine == "x86_64":
        yield from (_rule(name, SUPERVISED) for name in ("link", "unlink"))
    else:  # the others have only these
        yield _rule("linkat", SUPERVISED, _has(0, _AT_FDCWD), _has(4, 0))
        yield _rule("unlinkat", SUPERVISED, _has(0, _AT_FDCWD), _has(2, 0))


def _new_files() -> Iterator[CallRule]:
    """In /dev/shm they are made for the run. Of one that Landlock will refuse, sbx can then say why."""
    for flag in (os.O_CREAT, _O_TMPFILE):
        for access in (os.O_WRONLY, os.O_RDWR):
            flags, mask = flag | access, flag | os.O_ACCMODE
            yield _rule("open", SUPERVISED, _has(1, flags, mask))
            yield _rule("openat", SUPERVISED, _has(0, _AT_FDCWD), _has(2, flags, mask))
    yield _rule("mkdir", SUPERVISED)
    yield _rule("mkdirat", SUPERVISED, _has(0, _AT_FDCWD))


def _rule(call: str, code: int, *conditions: _Condition) -> CallRule:
    return CallRule(call, code, conditions)


def _has(position: int, value: int, mask: int = _INT) -> _Condition:
    return position, "MASKED_EQ", mask, value


def _is_not(position: int, value: int) -> _Condition:
    return position, "NE", value, 0
