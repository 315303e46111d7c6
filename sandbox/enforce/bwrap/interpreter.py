"""Bring the keeper's Python into a sandbox that has only the system's directories.

Only the program, its standard library and its shared libraries are mounted. Its prefix may hold much
else, as ~/.local or a conda base does, and without Landlock the command could read that.
"""

import marshal
import os
import sys

from sandbox.enforce.base import BASE_PYTHON, INSIDE, inside_program
from sandbox.host.cache import cached, code_beside
from sandbox.host.errors import SbxError
from sandbox.host.files import is_within, signature
from sandbox.plan.model import OWN

SYSTEM = ("/usr/", "/lib/", "/lib64/", "/nix/store/")
_PREFIX = f"{OWN}/python"
_PROGRAM, _LIBRARIES = f"{_PREFIX}/bin/python", f"{_PREFIX}/lib"


def keeper_python() -> tuple[list[str], list[str]]:
    """bubblewrap's arguments that mount it, and its last ones, up to the interpreter's own."""
    if BASE_PYTHON.startswith(SYSTEM):
        return [], ["--", BASE_PYTHON]
    code = code_beside(__file__), code_beside(f"{INSIDE}/")
    mounts, command = cached(("interpreter", code, BASE_PYTHON, signature(os.stat(BASE_PYTHON))), _examine)
    return mounts, ["--setenv", "LD_LIBRARY_PATH", _LIBRARIES, "--", *command]


def _examine() -> tuple[list[str], list[str]]:
    import subprocess

    result = subprocess.run(
        inside_program("needs"), stdin=subprocess.DEVNULL, capture_output=True, env={}, cwd="/"
    )
    if result.returncode:
        cause = os.fsdecode(result.stderr).strip().rpartition("\n")[2]
        raise SbxError(
            f"{BASE_PYTHON} cannot run sbx's keeper: {cause}",
            "Install sbx with a Python that has ctypes and starts with an empty environment.",
        )
    search_path, libraries, loader = marshal.loads(result.stdout)
    modules = [os.path.realpath(path) for path in search_path if os.path.exists(path)]
    mounts = ["--ro-bind", BASE_PYTHON, _PROGRAM]
    for path in modules:
        if not any(is_within(path, other) for other in modules if other != path):
            target = _PREFIX + path.removeprefix(_prefix_of(path))
            mounts += ["--ro-bind", path, target]
            if os.path.isdir(f"{path}/site-packages") and not os.path.islink(f"{path}/site-packages"):
                mounts += ["--tmpfs", f"{target}/site-packages", "--remount-ro", f"{target}/site-packages"]
    command = [_PROGRAM]
    for library in libraries:
        path = os.fsdecode(library)
        is_there = path.startswith(SYSTEM) or any(is_within(os.path.realpath(path), top) for top in modules)
        if os.path.isabs(path) and not is_there:
            mounts += ["--ro-bind", path, target := f"{_LIBRARIES}/{os.path.basename(path)}"]
            if library == loader:  # one of its own, as Homebrew's Python has
                command.insert(0, target)
    return mounts, command


def _prefix_of(path: str) -> str:
    prefix = os.path.realpath(sys.base_prefix)
    return prefix if is_within(path, prefix) else os.path.realpath(sys.base_exec_prefix)
