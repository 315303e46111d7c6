"""Where the `sbx` script begins and ends. It imports nothing else of sbx's until the bundle can serve it."""

import gc
import os
import sys

from sandbox.cli.bundle import Bundle

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def main() -> "NoReturn":
    _open_closed_streams()
    gc.disable()  # importing makes no garbage, but would be searched for it many times
    sys.meta_path.insert(0, bundle := Bundle())
    from sandbox.cli.program import run

    status = run(sys.argv[1:])
    bundle.save()
    os._exit(status)  # everything is closed, and the interpreter's own shutdown takes milliseconds


def _open_closed_streams() -> None:
    """Otherwise the next file that sbx opens would become one of the command's streams."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        name = ("stdin", "stdout", "stderr")[descriptor]
        setattr(sys, name, open(descriptor, "w" if descriptor else "r"))  # noqa: SIM115
    os.close(descriptor)
