"""A file's ACLs and extended attributes, which Python reaches only on Linux."""

import contextlib
import errno
import os
import sys

ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
_LABEL = "security.selinux"
_OVERLAY = "user.overlay."  # the kernel's notes on an overlay's top layer

Attributes = dict[str, bytes]


def read_attributes(file: int | str, *, label: bool = False) -> Attributes:
    """Never a capability or a signature: those vouch for one content, and a write drops them too."""
    if sys.platform != "linux":
        return {}
    follow = isinstance(file, int)  # Python's way to say that a descriptor is the file itself
    wanted = ("user.", ACL, DEFAULT_ACL, *([_LABEL] if label else []))
    try:
        names = [name for name in os.listxattr(file, follow_symlinks=follow) if name.startswith(wanted)]
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    names = [name for name in names if not name.startswith(_OVERLAY)]
    return {name: os.getxattr(file, name, follow_symlinks=follow) for name in names}


def write_attributes(descriptor: int, attributes: Attributes) -> None:
    """Give a file of sbx's own just these, and leave its mode as it is."""
    if sys.platform != "linux" or (present := read_attributes(descriptor)) == attributes:
        return
    mode = os.fstat(descriptor).st_mode & 0o7777
    os.fchmod(descriptor, mode | 0o600)  # a user attribute needs write access
    try:
        for name in present.keys() - attributes.keys():
            os.removexattr(descriptor, name)
        for name in sorted(attributes, reverse=True):  # the ACL after those, as it may take that access away
            try:
                os.setxattr(descriptor, name, attributes[name])
            except OSError:
                if name != _LABEL:  # the system's policy may refuse, and then chooses one itself
                    raise
    finally:
        os.fchmod(descriptor, mode)


def copy_attributes(source: int, target: int) -> None:
    if found := read_attributes(source):
        with contextlib.suppress(OSError):  # the copy's file system may have none
            write_attributes(target, found)
