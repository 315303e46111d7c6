"""The one thing to do next on a host where bubblewrap does not run."""

import os
import platform
import subprocess

from sandbox.enforce.base import inside_program
from sandbox.enforce.bwrap.namespace_fix import PACKAGED_BWRAP, Fix, namespace_fixes
from sandbox.host.errors import SbxError
from sandbox.policy.model import Policy
from sandbox.policy.programs import trusted_program

# By the names in os-release's ID and ID_LIKE. Every one of them calls the package bubblewrap.
_INSTALL = {
    "debian": ("apt-get update", "apt-get install -y bubblewrap"),
    "fedora": ("dnf install -y bubblewrap",),
    "arch": ("pacman -S --needed --noconfirm bubblewrap",),
    "suse": ("zypper --non-interactive install bubblewrap",),
    "alpine": ("apk add bubblewrap",),
}
_ALIASES = {"ubuntu": "debian", "rhel": "fedora", "opensuse": "suse"}
_UNKNOWN = (
    "None of the restrictions that sbx knows is in force.\n"
    "Look for a refusal of bwrap in the kernel's log (`sudo dmesg`), or reinstall bubblewrap."
)


def advice_for_bwrap(error: SbxError, policy: Policy | None) -> Fix:
    """`error` is from its probe. The advice covers all that is known to stand in the way."""
    if program := trusted_program("bwrap", policy):
        if "sbx doctor" not in error.fix:  # the error knows its own cause
            return Fix(error.fix)
        fixes = namespace_fixes(os.path.realpath(program)) or [Fix(_UNKNOWN)]
    else:
        fixes = [package_fix(_os_release())]
        fixes += [] if _makes_namespaces() else namespace_fixes(PACKAGED_BWRAP)
    # Commands that would leave the host as weak as it was are not worth anyone's consent.
    commands = [command for fix in fixes for command in fix.commands if all(f.commands for f in fixes)]
    return Fix("\n".join(fix.text for fix in fixes), tuple(commands))


def package_fix(release: dict[str, str]) -> Fix:
    names = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()
    lines = next(filter(None, (_INSTALL.get(_ALIASES.get(name, name)) for name in names)), ())
    return Fix("Install the `bubblewrap` package.", tuple(tuple(line.split()) for line in lines))


def _os_release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def _makes_namespaces() -> bool:
    argv = inside_program("namespace_trial")
    return not subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, cwd="/").returncode
