"""Finish what dead runs were applying, keep what they never applied, and remove the rest."""

import os

from sandbox.host import lean_contextlib as contextlib
from sandbox.host.errors import describe
from sandbox.host.files import closing, paths_in
from sandbox.host.rundir import (
    COPIES,
    GIT_NOTE,
    REAL_TREE,
    is_unfinished,
    lock_run_directory,
    remove_run_directory,
)
from sandbox.host.state import live_directory, workspace_lock, writing_state
from sandbox.host.text import say


def sweep(workspace: str) -> bool:
    """Returns whether there was any other run, dead or alive."""
    live = live_directory()
    with writing_state():
        paths = paths_in(live)
    if any(map(is_unfinished, paths)):
        from sandbox.changes.recovery import finish_journals

        with workspace_lock(workspace):
            finish_journals(workspace)
    for path in paths:
        with contextlib.ExitStack() as stack:
            try:
                lock = stack.enter_context(closing(os.open(path, os.O_RDONLY | os.O_DIRECTORY)))
                if not lock_run_directory(lock, path):
                    continue
            except OSError:
                continue
            if not is_unfinished(path) and _is_salvaged(path):
                remove_run_directory(path)
    return bool(paths)


def _is_salvaged(path: str) -> bool:
    if os.path.exists(f"{path}/{GIT_NOTE}"):
        from sandbox.changes.commits import rescue_commits

        rescue_commits(path)
    if os.path.exists(f"{path}/{REAL_TREE}"):
        from sandbox.changes.real_tree import settle_dead_run

        try:
            settle_dead_run(path)
        except OSError as error:
            say(f"cannot look for the names that a dead run created ({describe(error)}); the next run will")
            return False
    if os.path.exists(f"{path}/{COPIES}"):
        from sandbox.changes.recovery import keep_copies

        try:
            keep_copies(path)
        except OSError as error:
            say(f"cannot move a dead run's files ({describe(error)}); they stay in {path}/root")
            return False
    return True
