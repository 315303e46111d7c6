"""A sandbox's working directory. Its lock shows that its sbx is alive; the others are swept."""

import fcntl
import os

from sandbox.host import lean_contextlib as contextlib
from sandbox.host.errors import describe
from sandbox.host.files import closing, remove_tree, write_atomically
from sandbox.host.state import live_directory, workspace_directory, writing_state
from sandbox.host.text import say

COPIES = "copies"  # while this file exists, the skeleton may hold work that is nowhere else
GIT_NOTE = "git-note"  # while this file exists, a private git directory may hold commits
REAL_TREE = "real-tree"  # while this file exists, the workspace may hold names that the run may not create
# Links to the run's directories elsewhere, which are removed with it.
_SHORT_TMP, USER_TMP = "short-tmp", "user-tmp"


class RunDirectory:
    def __init__(self, name: str | None = None) -> None:
        """It has that `name` unless another run's directory does."""
        live = live_directory()
        with writing_state():
            while True:  # a sweep may take the directory before we have locked it
                self.path, name = f"{live}/{name or os.urandom(6).hex()}", None
                with contextlib.suppress(FileExistsError):
                    os.mkdir(self.path, 0o700)
                    if self._take():
                        return

    def _take(self) -> bool:
        try:
            self._lock = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            return False
        if not (is_taken := lock_run_directory(self._lock, self.path)):
            os.close(self._lock)
        return is_taken

    def make_short_tmp(self) -> str:
        """A TMPDIR for a backend without mounts. A Unix socket's path must fit in about 100 bytes."""
        path = f"{os.path.realpath('/tmp')}/sbx-{os.urandom(6).hex()}"
        os.symlink(path, f"{self.path}/{_SHORT_TMP}")
        try:
            os.mkdir(path, 0o700)
        except OSError:  # a read-only root, or another sandbox
            os.unlink(f"{self.path}/{_SHORT_TMP}")
            path = f"{self.path}/tmp"
            os.mkdir(path, 0o700)
        return path

    def note_copies(self, run_id: str, workspace: str, tops: list[str], skipped: list[str]) -> None:
        """What changes from now on beneath `tops`, but for `skipped`, is kept if this process dies."""
        marked = [*(f"+{path}" for path in tops), *(f"-{path}" for path in skipped)]
        fields = [run_id, workspace, workspace_directory(workspace), *marked]
        write_atomically(f"{self.path}/{COPIES}", os.fsencode("\0".join(fields)))

    def close(self, *, settled: bool = True) -> None:
        """Unless its copies are `settled`, it is left for the next run to keep them."""
        with closing(self._lock):
            if not settled and any(os.path.exists(f"{self.path}/{name}") for name in (COPIES, GIT_NOTE)):
                return
            with contextlib.suppress(OSError):
                os.unlink(f"{self.path}/{COPIES}")
            if not is_unfinished(self.path) and not os.path.exists(f"{self.path}/{REAL_TREE}"):
                remove_run_directory(self.path)


def lock_run_directory(descriptor: int, path: str) -> bool:
    """False if another has the lock, or `path` is no longer that directory: a name can come back."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except (BlockingIOError, FileNotFoundError):
        return False


def is_unfinished(directory: str) -> bool:
    """Whether it holds the journal of a change that is only partly applied."""
    return os.path.exists(f"{directory}/journal")


def remove_run_directory(path: str) -> None:
    try:
        for link in filter(os.path.islink, (f"{path}/{_SHORT_TMP}", f"{path}/{USER_TMP}")):
            _remove_own(os.readlink(link))
        _remove_own(path)
    except OSError as error:
        say(f"cannot remove {path} ({describe(error)}); the next run will try again")


def _remove_own(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        if os.lstat(path).st_uid == os.geteuid() and not os.path.islink(path):
            os.chmod(path, 0o700)
            remove_tree(path)
