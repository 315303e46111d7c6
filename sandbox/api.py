"""Run a task from Python."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from typing import IO, NamedTuple

from sandbox.host.files import relative_to
from sandbox.launch import Request, launch
from sandbox.policy.model import Policy
from sandbox.runtime.headstart import HeadStart
from sandbox.runtime.ledger import TOUCHED


class Result(NamedTuple):
    """How a run ended. Paths are relative to the workspace."""

    status: int  # as `sbx exec` would exit
    run_id: str
    stdout: bytes | None  # None unless captured
    stderr: bytes | None
    changed: tuple[str, ...]
    discarded: tuple[str, ...]
    problems: tuple[str, ...]  # what `sbx exec` would say of a run that failed
    receipt: str | None  # the path of receipt.json


def run(
    policy: Policy,
    task: str,
    command: Sequence[str],
    *,
    cwd: str | os.PathLike[str] | None = None,
    input: bytes | None = None,
    capture_output: bool = False,
    backend: str = "auto",
    stage: bool = False,
    dry_run: bool = False,
    require_evidence: bool = False,
    evidence_dir: str | os.PathLike[str] | None = None,
) -> Result:
    """Run one command in a task's envelope, by default in the workspace.

    Raises SbxError, whose `status` is 125, 126 or 127, if the command did not start.
    """
    if isinstance(command, str):
        raise TypeError("command must be a list of words, since no shell splits it")
    request = Request(
        policy,
        task,
        (tuple(command),),
        cwd=os.fspath(cwd or policy.workspace),
        backend=backend,
        stage=stage,
        dry_run=dry_run,
        require_evidence=require_evidence,
        evidence_dir=os.path.abspath(evidence_dir) if evidence_dir else None,
    )
    with contextlib.ExitStack() as stack:
        wanted = (input is not None, capture_output, capture_output)
        stdin, stdout, stderr = (
            stack.enter_context(tempfile.TemporaryFile()) if want else None for want in wanted
        )
        if stdin and input:
            stdin.write(input)
            stdin.seek(0)
        streams = (
            stdin.fileno() if stdin else 0,
            stdout.fileno() if stdout else 1,
            stderr.fileno() if stderr else 2,
        )
        occasion = (policy.sha256, policy.workspace, task, request.cwd, command[:1], backend, stage, dry_run)
        head_start = stack.enter_context(
            contextlib.closing(HeadStart(occasion, streams, share_terminal=False))
        )
        outcome = launch(request._replace(head_start=head_start), streams)
        captured = [_content(file) if file else None for file in (stdout, stderr)]
    ending = outcome.ending
    return Result(
        status=ending.status,
        run_id=outcome.run_id,
        stdout=captured[0],
        stderr=captured[1],
        changed=tuple(relative_to(c.path, policy.workspace) for c in ending.changes if c.kind != TOUCHED),
        discarded=tuple(relative_to(path, policy.workspace) for path in ending.discarded),
        problems=tuple(ending.problems),
        receipt=outcome.receipt,
    )


def _content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
