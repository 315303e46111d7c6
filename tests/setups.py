"""The ways to run sbx that the conformance table and the field cases are held to."""

import os
import sys
from typing import NamedTuple


class Setup(NamedTuple):
    name: str
    backend: str
    env: tuple = ()
    unprivileged: bool = False


_NO_CAPABILITIES = ("PATH", f"{os.path.dirname(__file__)}/no_capabilities:/usr/local/bin:/usr/bin:/bin")
SETUPS = [
    Setup("bwrap", "bwrap"),
    Setup("bwrap-no-capabilities", "bwrap", (_NO_CAPABILITIES,)),
    Setup("bwrap-unprivileged", "bwrap", unprivileged=True),
    Setup("bwrap-no-landlock", "bwrap", (("SBX_LANDLOCK_ABI", "0"),), unprivileged=True),
    Setup("landlock", "landlock"),
    Setup("landlock-abi6-unprivileged", "landlock", (("SBX_LANDLOCK_ABI", "6"),), unprivileged=True),
    Setup("landlock-abi4", "landlock", (("SBX_LANDLOCK_ABI", "4"),)),
    Setup("landlock-abi2-unprivileged", "landlock", (("SBX_LANDLOCK_ABI", "2"),), unprivileged=True),
]
if sys.platform == "darwin":
    SETUPS = [Setup("seatbelt", "seatbelt")]
