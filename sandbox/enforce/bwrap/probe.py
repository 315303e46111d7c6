"""Learn whether bubblewrap really starts here. Only a success is remembered."""

import os

from sandbox.enforce.base import INSIDE
from sandbox.enforce.bwrap.arguments import for_mounting, isolation, own_directories, system_directories
from sandbox.enforce.linux import host_identity, try_supervisor
from sandbox.enforce.process import MOST_STARTS, is_worth_another_start
from sandbox.enforce.seccomp import compile_filter
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.cache import cached, code_beside, store
from sandbox.host.errors import SbxError, describe
from sandbox.host.files import is_within, signature
from sandbox.host.rundir import RunDirectory
from sandbox.host.state import state_directory

_NAMESPACE_FIX = "Run `sbx doctor` for the fix on this host."


def _key(program: str, identity: tuple[object, ...] | None = None) -> tuple[object, ...]:
    code = code_beside(__file__), code_beside(f"{INSIDE}/")
    return "bwrap", code, program, signature(os.stat(program)), identity or host_identity()


def probe_bwrap(program: str, identity: tuple[object, ...]) -> tuple[bool, bool, str | None]:
    """Whether the keeper can make the mounts, and overlays among them; why it cannot redirect."""
    return cached(_key(program, identity), lambda: _probe(program))


def can_overlay(program: str, workspace: str) -> bool:
    """Not with a mount inside it, nor with the state directory in it or on overlayfs or NFS. So try it."""
    try:
        with open("/proc/self/mountinfo", "rb") as file:
            points = [line.split()[4] for line in file]
        devices = [os.stat(path).st_dev for path in (workspace, state_directory())]
    except OSError:
        return False
    spelled = os.fsencode(workspace)
    for special in b"\\ \t\n":
        spelled = spelled.replace(bytes([special]), b"\\%03o" % special)
    if any(point.startswith(spelled + b"/") for point in points) or is_within(workspace, "/dev"):
        return False
    key = _key(program), workspace, devices
    return cached(key, lambda: (_can_mount(program, "writable overlay", workspace),))[0]


def forget_bwrap(program: str) -> None:
    store(_key(program), None)


def _probe(program: str) -> tuple[bool, bool, str | None]:
    compile_filter(())  # no run starts without libseccomp
    mounts = [*system_directories(), *own_directories(), "--ro-bind", "/bin/sh", "/sh"]
    if complaint := _try([program, *isolation(), *mounts, "--", "/sh", "-c", "echo able"]):
        raise SbxError(f"bubblewrap cannot make a sandbox here: {complaint}", _NAMESPACE_FIX)
    overlays = _can_mount(program, "overlay", INSIDE)
    return overlays or _can_mount(program, "bind", INSIDE), overlays, try_supervisor("--redirects")


def _can_mount(program: str, kind: str, shown: str) -> bool:
    """Not where bubblewrap is setuid, AppArmor leaves its children no capability, or Linux is before 5.12."""
    with contextlib.closing(RunDirectory()) as directory:
        argv = [*for_mounting(program, "mount_trial"), kind, directory.path, shown]
        for _ in range(MOST_STARTS):
            if not is_worth_another_start(complaint := _try(argv) or ""):
                break
        return not complaint


def _try(argv: list[str]) -> str | None:
    """What went wrong, if anything did."""
    import subprocess

    try:
        result = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env={},
            cwd="/",
            timeout=30,
        )
    except OSError as error:
        raise SbxError(f"bubblewrap cannot be run: {describe(error)}", "Reinstall it.") from None
    except subprocess.TimeoutExpired:
        raise SbxError("bubblewrap did not start within 30 seconds", _NAMESPACE_FIX) from None
    if result.stdout == "able\n":
        return None
    return result.stderr.strip() or f"it exited with {result.returncode} and ran nothing"
