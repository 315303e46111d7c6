"""What both Linux backends ask of the kernel, and hand to the keeper."""

import os
import sys

from sandbox.enforce.base import Places, inside_program
from sandbox.enforce.seccomp import compile_filter
from sandbox.host.cache import cached
from sandbox.host.files import closing, signature, status_of
from sandbox.host.lean import Any
from sandbox.plan.model import BWRAP, DIRECT, PORT, SOCKET, Plan
from sandbox.plan.rights import OLDEST_ABI, rights_of

_HOST_FILES = (
    "/proc/sys/kernel/random/boot_id",  # the kernel and its list of security modules change only with it
    *(f"/proc/sys/user/max_{kind}_namespaces" for kind in ("user", "mnt", "pid", "net", "ipc", "uts")),
    "/proc/sys/kernel/unprivileged_userns_clone",
    "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
    "/proc/sys/kernel/apparmor_restrict_unprivileged_unconfined",
    "/proc/sys/kernel/yama/ptrace_scope",
    "/proc/self/attr/current",
    "/proc/self/attr/apparmor/current",
    "/sys/kernel/security/apparmor/revision",  # counts the profiles loaded and removed
    "/sys/fs/selinux/enforce",
)


def host_identity() -> tuple[object, ...]:
    """What decides whether this process may make a sandbox."""
    status = _read("/proc/self/status").splitlines()
    confinement = [line for line in status if line.startswith((b"Seccomp", b"CapEff", b"NoNewPrivs"))]
    namespaces = [
        os.readlink(path) for path in ("/proc/self/ns/user", "/proc/self/ns/mnt") if os.path.islink(path)
    ]
    # A new container can get an old one's namespace numbers, but its first process starts at another time.
    container = _read("/proc/1/stat").rpartition(b")")[2].split()[19:20]
    libraries = status_of("/etc/ld.so.cache")
    settings = [_read(path) for path in _HOST_FILES]
    return os.geteuid(), confinement, namespaces, container, libraries and signature(libraries), settings


def _read(path: str) -> bytes:
    try:
        # AppArmor's revision waits for a first profile otherwise.
        with closing(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as descriptor:
            return os.read(descriptor, 8192)
    except OSError:
        return b""


def landlock_abi(identity: tuple[object, ...] | None = None) -> int:
    """0 without Landlock. SBX_LANDLOCK_ABI lowers it, to show how an older kernel behaves."""
    cap = os.environ.get("SBX_LANDLOCK_ABI", "")
    abi = cached(("landlock abi", identity or host_identity()), _ask_kernel)
    return min(abi, int(cap) if cap.isdecimal() else sys.maxsize)


def _ask_kernel() -> int:
    from sandbox.enforce.inside import kernel

    return kernel.landlock_abi()


def confinement(plan: Plan, places: Places) -> dict[str, Any]:
    """Landlock's rules and the first seccomp filter, for inside/confine.py."""
    rules = [(places.locate(path), rights) for path, rights in plan.path_rules]
    abi = plan.host.landlock_abi
    setup: dict[str, Any] = {
        "landlock": {"rights": rights_of(abi)._asdict(), "rules": rules} if abi >= OLDEST_ABI else None,
        "seccomp": compile_filter(plan.filters[0]).program,
    }
    if plan.given(DIRECT, SOCKET, PORT):
        from sandbox.enforce.services import redirects

        setup["services"] = redirects(plan)
    return setup


def supervision(plan: Plan) -> dict[str, Any]:
    """The second seccomp filter, for inside/supervisor.py."""
    second = compile_filter(plan.filters[1])
    return {
        "filter": second.program,
        "calls": second.calls,
        "seccomp_call": second.seccomp_call,
        "has_namespaces": plan.host.backend == BWRAP,
        "writable": [],
    }


def try_supervisor(*options: str) -> str | None:
    """Why it cannot start here, if it cannot."""
    import subprocess

    argv = [*inside_program("trial"), str(compile_filter(()).seccomp_call), *options]
    result = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd="/")
    if result.stdout == "able\n":
        return None
    return (result.stdout or result.stderr).strip().rpartition("\n")[2] or "its trial was killed"


def path_rule_lines(plan: Plan, places: Places) -> list[str]:
    return [f"{rights:#07x} {places.locate(path)}" for path, rights in plan.path_rules]
