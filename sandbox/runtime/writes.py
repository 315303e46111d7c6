"""What becomes of a run's staged writes: applied, withheld, or discarded."""

from typing import NamedTuple

from sandbox.host.files import relative_to
from sandbox.host.text import some_of
from sandbox.runtime.apply import Conflict
from sandbox.runtime.edits import Pending
from sandbox.runtime.ledger import Ledger
from sandbox.runtime.sandbox import Sandbox

_MOST_NAMED = 20


class Synced(NamedTuple):
    """What became of the staged writes of a command that is still running."""

    discarded: list[str]
    conflicts: list[Conflict]
    problems: list[str]


class Writes:
    def __init__(self, ledger: Ledger, workspace: str, *, all_or_nothing: bool, dry_run: bool) -> None:
        self.ledger = ledger
        self.discarded: list[str] = []  # by `sync`
        self.conflicts: list[Conflict] = []
        self._workspace = workspace
        self._all_or_nothing = all_or_nothing
        self._dry_run = dry_run

    def withholds(self, *, failed: bool) -> bool:
        return self._dry_run or (self._all_or_nothing and failed)

    def sync(self, sandbox: Sandbox, *, succeeded: bool, only: str | None) -> Synced:
        pending = sandbox.pending(only)
        withheld = self.withholds(failed=not succeeded or bool(pending.discarded))
        conflicts = [] if withheld else self.apply(sandbox, pending)
        for path in sorted([*(edit.path for edit in pending.edits), *pending.discarded]):
            sandbox.skeleton.reset(path)
        self.discarded += pending.discarded
        problems = self.problems(pending.discarded, conflicts)
        if withheld and pending.edits:
            problems.append("the task's writes are all or nothing, so none was applied")
        return Synced(pending.discarded, conflicts, problems)

    def apply(self, sandbox: Sandbox, pending: Pending) -> list[Conflict]:
        conflicts = sandbox.apply(pending.edits, all_or_nothing=self._all_or_nothing)
        failed = {conflict.path for conflict in conflicts}
        self.ledger.note_applied(edit for edit in pending.edits if edit.path not in failed)
        self.conflicts += conflicts
        return conflicts

    def problems(self, discarded: list[str], conflicts: list[Conflict]) -> list[str]:
        problems = [str(conflict) for conflict in conflicts[:_MOST_NAMED]]
        if (more := len(conflicts) - _MOST_NAMED) > 0:
            problems.append(f"{more} more files were not applied; the receipt lists them")
        if discarded:
            names = some_of((relative_to(path, self._workspace) for path in discarded), _MOST_NAMED)
            problems.append(f"discarded, as outside the write scope or not a plain file: {names}")
        return problems
