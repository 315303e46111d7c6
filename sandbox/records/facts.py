"""What the launcher tells the records about a run."""

import os
import time

from sandbox.host.lean import TYPE_CHECKING, Any, NamedTuple
from sandbox.plan.model import Plan
from sandbox.policy.model import Policy

if TYPE_CHECKING:
    from sandbox.changes.apply import Conflict
    from sandbox.changes.changeset import Change


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(4).hex()}"


class Beginning(NamedTuple):
    run_id: str
    mode: str  # exec, run, session, learn, plugin, worker or serve
    policy: Policy
    plan: Plan
    commands: tuple[tuple[str, ...], ...]
    requires_evidence: bool
    evidence_dir: str | None
    sign_key: str | None
    parent_run: str | None
    server: str | None = None
    dry_run: bool = False


class CommandRun(NamedTuple):
    argv: tuple[str, ...]
    status: int
    started: float  # seconds since the epoch
    ended: float
    peak_memory: int  # bytes
    cpu_seconds: float
    limit: str | None


class Ending(NamedTuple):
    status: int  # what sbx exits with
    problems: list[str]  # why that is not the command's own status
    commands: list[CommandRun]
    changes: list["Change"]
    applied: bool  # whether the changes to copies, but for the conflicts, reached the host
    discarded: list[str]
    conflicts: list["Conflict"]
    authorisation: dict[str, Any] | None  # the approval that was spent
    connections: list[dict[str, Any]]  # through the proxy; each has host, port and allowed
    moved: tuple[tuple[str, str], ...] = ()  # under `in_place`: forbidden names, and where they went
    replaced: tuple[str, ...] = ()  # and covered or read-only files that the host replaced
