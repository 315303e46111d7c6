"""Installed versions of sbx, and the one link through which clients start the current one."""

import os
import sys

from sandbox.host.errors import SbxError
from sandbox.host.state import home
from sandbox.view.lookup import is_program


def program_for_clients() -> str:
    """The path for a client's settings. It leads to this sbx until `sbx self update` moves it."""
    link = f"{home()}/.local/share/sbx/sbx"
    if not is_program(link):
        os.makedirs(os.path.dirname(link), exist_ok=True)
        _point(link, _running_program())
    return link


def _running_program() -> str:
    for path in (sys.argv[0], f"{os.path.dirname(sys.executable)}/sbx-sandbox"):
        if os.path.basename(path) in ("sbx", "sbx-sandbox") and is_program(path):
            return os.path.realpath(path)
    raise SbxError("cannot tell where the sbx program is installed", "Run this with the `sbx` command.")


def _point(link: str, target: str) -> None:
    draft = f"{link}.{os.urandom(6).hex()}.tmp"
    os.symlink(target, draft)
    os.replace(draft, link)
