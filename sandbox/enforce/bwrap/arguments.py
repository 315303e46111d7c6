"""bubblewrap's command lines."""

import os

from sandbox.enforce.base import INSIDE, inside_program
from sandbox.enforce.bwrap.interpreter import SYSTEM, keeper_python
from sandbox.enforce.inside.channel import HOST
from sandbox.enforce.keeper_code import keeper_program
from sandbox.host.lean import Iterable
from sandbox.plan.model import OWN

_INSIDE = f"{OWN}/inside"
_LOADERS_CACHE = "/etc/ld.so.cache"
_ISOLATION = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--as-pid-1"]
# Root owns the host's devices and /proc entries. Its keeper makes them read-only, then drops these.
_TO_SEAL = ["--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP"]

Devices = Iterable[tuple[str, str]]  # beyond the basic ones: each on the host, and where the run finds it


def isolation() -> list[str]:
    return _ISOLATION + (_TO_SEAL if os.geteuid() == 0 else [])


def own_directories(devices: Devices = (), *, closed: bool = False) -> list[str]:
    """If /dev is to be `closed` by a read-only mount, /dev/shm needs one of its own."""
    return ["--proc", "/proc", "--dev", "/dev", *_beside_proc_and_dev(devices, closed)]


def _beside_proc_and_dev(devices: Devices, closed: bool) -> list[str]:
    shared_memory = ["--tmpfs" if closed else "--dir", "/dev/shm"]
    return ["--tmpfs", OWN, *shared_memory, *(word for pair in devices for word in ("--dev-bind", *pair))]


def program_inside(module: str) -> tuple[list[str], list[str]]:
    """The arguments that mount a module of inside/ with its Python, and the last ones, which start it."""
    files, python = keeper_python()
    if module == "keeper":
        start = keeper_program(python=python, directory=_INSIDE)
    else:
        start = inside_program(module, python=python, directory=_INSIDE)
    no_locale = ["--setenv", "LC_ALL", "C"]  # Python would load one otherwise
    return ["--ro-bind", INSIDE, _INSIDE, *files], ["--chdir", "/", *no_locale, *start]


def system_directories() -> list[str]:
    """Read-only, since the keeper's own program stays open, and /proc names it."""
    arguments = []
    for path in filter(os.path.exists, (path.rstrip("/") for path in SYSTEM)):
        real = os.path.realpath(path)
        is_inside_another = real != path and f"{real}/".startswith(SYSTEM)
        arguments += ["--symlink" if is_inside_another else "--ro-bind", real, path]
    return arguments


def for_mounting(bwrap: str, module: str, devices: Devices = (), *, closed: bool = False) -> list[str]:
    """The argv that starts a module where inside/mounts.py can work. It names no path of the scopes."""
    # They hold in the new user namespace alone, and the keeper drops them before the command exists.
    capabilities = ["--cap-add", "ALL"]
    files, start = program_inside(module)
    # The loader finds a program's own directory through /proc. The sandbox gets one of its own.
    own = ["--symlink", f"{HOST}/proc", "/proc", "--tmpfs", "/dev", *_beside_proc_and_dev(devices, closed)]
    # The host comes last, since bubblewrap reads the whole table of mounts again for each bind.
    host = ["--symlink", HOST + _LOADERS_CACHE, _LOADERS_CACHE, "--dev-bind", "/", HOST]
    return [bwrap, *_ISOLATION, *capabilities, *system_directories(), *own, *files, *host, *start]
