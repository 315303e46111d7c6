"""Try each thing that the supervisor needs from this host. Prints `able`, or what is missing."""

import os
import sys
from collections.abc import Callable

# This runs once on each host. Importing these leaves their bytecode, which no sandbox could write.
from . import kernel, listeners, session, supervisor  # noqa: F401

_ALLOW_EVERYTHING = (0x7FFF0000 << 32 | 0x06).to_bytes(8, "little")  # one BPF instruction


def main() -> None:
    kernel.drop_capabilities()
    kernel.forbid_new_privileges()
    steps: dict[str, Callable[[], object]] = {
        "sock_diag cannot list TCP sockets": lambda: listeners.on_port(bytes(2)),
        "sock_diag cannot list Unix sockets": lambda: listeners.at_abstract_name(b"\0"),
        _why_memory_is_closed(): _read_a_child,
        "seccomp gives no listener, as inside another supervisor": lambda: kernel.load_supervised_filter(
            _ALLOW_EVERYTHING, int(sys.argv[1])
        ),
    }
    if sys.argv[2:] == ["--redirects"]:  # all that it does under bubblewrap
        del steps["sock_diag cannot list Unix sockets"]
        steps["pidfd_getfd, of Linux 5.6, is refused"] = lambda: kernel.copy_descriptor(os.getpid(), 1)
    for problem, step in steps.items():
        try:
            step()
        except OSError as error:
            print(f"{problem} ({os.strerror(error.errno or 0)})")
            return
    print("able")


def _why_memory_is_closed() -> str:
    problem = "a parent may not read its child's memory"
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope", "rb") as file:
            scope = int(file.read())
    except OSError:
        return problem
    return f"Yama's kernel.yama.ptrace_scope is {scope}, so {problem}" if scope > 1 else problem


def _read_a_child() -> None:
    waiting, release = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(release)
        os.read(waiting, 1)
        os._exit(0)
    try:
        os.close(os.open(f"/proc/{child}/mem", os.O_RDONLY))
    finally:
        os.close(release)
        os.waitpid(child, 0)
