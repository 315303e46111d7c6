"""Finish what dead runs were applying, and remove what they left."""

import contextlib
import fcntl
import os

from sandbox.host.files import closing
from sandbox.host.state import state_directory, writing_state
from sandbox.runtime.apply import finish_interrupted
from sandbox.runtime.rundir import is_unfinished, remove_run_directory


def sweep(workspace: str) -> None:
    live = state_directory("live")
    with writing_state():
        names = os.listdir(live)
    for name in names:
        path = f"{live}/{name}"
        with contextlib.ExitStack() as stack:
            try:
                lock = stack.enter_context(closing(os.open(path, os.O_RDONLY | os.O_DIRECTORY)))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                continue
            if not is_unfinished(path) or finish_interrupted(path, workspace):
                remove_run_directory(path)
