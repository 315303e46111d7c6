"""The ways to run sbx that the conformance table and the field cases are held to."""

from typing import NamedTuple


class Setup(NamedTuple):
    name: str
    backend: str
    env: tuple = ()
    unprivileged: bool = False


SETUPS = [
    Setup("bwrap", "bwrap"),
    Setup("bwrap-unprivileged", "bwrap", unprivileged=True),
]
