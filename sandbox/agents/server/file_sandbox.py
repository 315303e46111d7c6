"""The long-lived sandbox of the file tools, kept in step with the host."""

import contextlib
import errno
import os
import threading
from typing import Any

from sandbox.agents.server.call import Call, Failure
from sandbox.agents.server.paths import shown
from sandbox.agents.server.worker import Worker
from sandbox.enforce.base import BASE_PYTHON
from sandbox.host.errors import describe
from sandbox.host.files import is_within
from sandbox.plan.model import WHOLE
from sandbox.plan.planner import current_nodes
from sandbox.policy.access import GRANT_READ, GRANT_WRITE
from sandbox.run.launch import Run
from sandbox.run.sandbox import Sandbox
from sandbox.run.session_ground import inode_of
from sandbox.run.writes import Synced

_NEXT_STEP = {
    errno.ENOENT: "list_files shows what is there.",
    errno.EISDIR: "It is a directory: list_files shows what is in it.",
    errno.ENOSPC: "Ask the user to make room on the disk.",
}


class FileSandbox:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._lock = threading.Lock()
        self._current = contextlib.ExitStack()
        self._start(run.sandbox)

    def _start(self, sandbox: Sandbox) -> None:
        self._worker = Worker(self._run, sandbox)
        self._current.callback(lambda: self._worker.close())
        plan = sandbox.plan
        self._bound = {
            node.path: node.status.st_ino if node.status else inode_of(node.path)
            for node in plan.nodes
            if node.kind == WHOLE and (node.in_scope or is_within(node.path, plan.workspace))
        }
        # A wildcard, or an entry that names nothing yet, may come to match where the sandbox has no place.
        self._may_grow = not all(
            os.path.lexists(rule.path) for rule in plan.rules.having(GRANT_READ, GRANT_WRITE)
        )

    def _renew(self) -> None:
        """A running sandbox can take no new mount."""
        with contextlib.ExitStack() as new:  # made first, so that a failure leaves the old one working
            sandbox = new.enter_context(self._run.helper_sandbox(self._run.envelope, [BASE_PYTHON]))
            self._current.close()
            self._current = new.pop_all()
        self._start(sandbox)

    def read(self, operation: str, path: str, call: Call, **arguments: Any) -> Any:
        with call.holding(self._lock):
            self._catch_up(path)
            return self._ask(operation, path, call, arguments)

    def change(self, operation: str, path: str, call: Call, **arguments: Any) -> Any:
        """Returns once the change is on the host."""
        with call.holding(self._lock):
            self._catch_up(path)
            sandbox = self._worker.sandbox
            try:
                result = self._ask(operation, path, None, arguments)  # cancelling would leave half a file
            except Failure:
                self._run.sync(sandbox, succeeded=False, only=path)
                raise
            if problems := self._run.sync(sandbox, only=path).problems:
                raise Failure("; ".join(problems), "Read the file again, then repeat the change.")
            return result

    def sync(self, sandbox: Sandbox, *, succeeded: bool) -> Synced:
        """Apply a command's writes, between two file tools."""
        with self._lock:
            return self._run.sync(sandbox, succeeded=succeeded)

    def _ask(self, operation: str, path: str, call: Call | None, arguments: dict[str, Any]) -> Any:
        sandbox = self._worker.sandbox
        subject = shown(sandbox.plan, path)
        try:
            return self._worker.ask(operation, subject, call, path=sandbox.seen_at(path), **arguments)
        except OSError as error:
            fix = _NEXT_STEP.get(error.errno or 0, "Check the path; envelope says what the task may do.")
            raise Failure(describe(error), fix) from None

    def _catch_up(self, path: str) -> None:
        sandbox = self._worker.sandbox
        if not self._worker.is_alive:
            self._worker.close()
            self._worker = Worker(self._run, sandbox)
        if sandbox.plan.layout.snapshot:
            return  # it was approved as it is
        if any(inode_of(place) != was for place, was in self._bound.items()):
            self._renew()
            return
        sandbox.mirror.refresh(path)
        if self._lacks(path):
            self._renew()

    def _lacks(self, path: str) -> bool:
        """Whether the host has something for the task at or beneath `path` that the sandbox does not show."""
        sandbox = self._worker.sandbox
        plan, known = sandbox.plan, sandbox.skeleton.origins
        if not self._may_grow or not plan.is_rebuilt(path):
            return False
        if any(is_within(path, place) for place in self._bound):
            return False
        if not os.path.isdir(path):
            nearest = path if os.path.lexists(path) else os.path.dirname(path)
            return nearest not in known and os.path.lexists(nearest) and is_within(nearest, plan.workspace)
        nodes = current_nodes(plan)
        return any(
            node.path not in known and is_within(node.path, path) and plan.is_rebuilt(node.path)
            for node in nodes
        )

    def close(self) -> None:
        self._current.close()
