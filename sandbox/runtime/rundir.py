"""A sandbox's working directory. Its lock shows that its sbx is alive; the others are swept."""

import contextlib
import fcntl
import os

from sandbox.host.errors import describe
from sandbox.host.files import closing, remove_tree
from sandbox.host.state import state_directory, writing_state
from sandbox.host.text import say
from sandbox.runtime.apply import finish_interrupted, is_unfinished

_SHORT_TMP = "short-tmp"


class RunDirectory:
    def __init__(self) -> None:
        live = state_directory("live")
        with writing_state():
            while True:  # a sweep may take the directory before we have locked it
                self.path = f"{live}/{os.urandom(6).hex()}"
                os.mkdir(self.path, 0o700)
                with contextlib.suppress(FileNotFoundError):
                    self._lock = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
                    fcntl.flock(self._lock, fcntl.LOCK_EX)
                    if os.path.isdir(self.path):
                        return
                    os.close(self._lock)

    def make_short_tmp(self) -> str:
        """A TMPDIR for a backend without mounts. A Unix socket's path must fit in about 100 bytes."""
        base = os.path.realpath("/tmp") if os.access("/tmp", os.W_OK) else self.path
        path = f"{base}/sbx-{os.urandom(6).hex()}"
        os.symlink(path, f"{self.path}/{_SHORT_TMP}")
        os.mkdir(path, 0o700)
        return path

    def close(self) -> None:
        with closing(self._lock):
            if not is_unfinished(self.path):
                _remove(self.path)


def sweep(workspace: str) -> None:
    """Finish what dead runs were applying, and remove what they left."""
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
                _remove(path)


def _remove(path: str) -> None:
    try:
        if os.path.islink(f"{path}/{_SHORT_TMP}"):
            _remove_own(os.readlink(f"{path}/{_SHORT_TMP}"))
        _remove_own(path)
    except OSError as error:
        say(f"cannot remove {path} ({describe(error)}); the next run will try again")


def _remove_own(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        if os.lstat(path).st_uid == os.geteuid() and not os.path.islink(path):
            os.chmod(path, 0o700)
            remove_tree(path)
