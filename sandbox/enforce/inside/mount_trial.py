"""Try, where a keeper would start, what mounts.py needs. Prints `able` if it all works.

The arguments are the kind of mount, an empty directory of the host's, and the directory to show.
"""

import os
import stat
import sys

from . import kernel, mounts
from .channel import HOST


def main() -> None:
    kind, directory, shown = sys.argv[1:]
    skeleton = f"{directory}/root"
    for path in (skeleton + shown, f"{skeleton}/proc", f"{directory}/whiteouts/old"):
        os.makedirs(HOST + path, exist_ok=True)
    writable = kind == "writable overlay"
    if writable:  # the kernel mounts one even where it can keep no attributes, which only fails later
        os.mknod(f"{HOST}{directory}/whiteouts/old/gone", stat.S_IFCHR | 0o600, 0)
        os.setxattr(HOST + skeleton, "user.sbx", b"")
    tried = (skeleton + shown if writable else shown, shown, writable, None, kind != "bind")
    mounts.fill_dev(None)
    mounts.enter([(skeleton, "/", False, None, False), tried], [], (), skeleton, directory)
    if writable:
        os.mkdir(f"{shown}/old/gone")
    kernel.drop_capabilities()
    print("able")
