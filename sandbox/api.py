"""Run a task from Python."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sandbox.changes.changeset import TOUCHED
from sandbox.host.files import relative_to
from sandbox.policy.model import Policy
from sandbox.run.early import early_keeper
from sandbox.run.launch import Outcome, Request, launch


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
    command: Sequence[str | os.PathLike[str]],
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
        (tuple(os.fspath(word) for word in command),),
        cwd=os.fspath(cwd or policy.workspace),
        backend=backend,
        stage=stage,
        dry_run=dry_run,
        require_evidence=require_evidence,
        evidence_dir=os.path.abspath(evidence_dir) if evidence_dir else None,
    )
    open_closed_streams()
    with contextlib.ExitStack() as stack:
        captured = [bytearray(), bytearray()]
        stdin = 0 if input is None else stack.enter_context(feeding(input))
        stdout, stderr = (
            (stack.enter_context(_filling(buffer)) for buffer in captured) if capture_output else (1, 2)
        )
        streams = stdin, stdout, stderr
        with early_keeper(policy, task, backend, streams, share_terminal=False) as early:
            outcome = launch(request, streams, early=early)
    result = result_of(outcome)
    return result._replace(stdout=bytes(captured[0]), stderr=bytes(captured[1])) if capture_output else result


def result_of(outcome: Outcome) -> Result:
    ending, workspace = outcome.ending, outcome.plan.workspace
    return Result(
        status=ending.status,
        run_id=outcome.run_id,
        stdout=None,
        stderr=None,
        changed=tuple(relative_to(c.path, workspace) for c in ending.changes if c.kind != TOUCHED),
        discarded=tuple(relative_to(path, workspace) for path in ending.discarded),
        problems=tuple(ending.problems),
        receipt=outcome.receipt,
    )


def open_closed_streams() -> None:
    """Otherwise a descriptor of sbx's own, such as its channel to the keeper, would become the command's."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


@contextlib.contextmanager
def feeding(data: bytes) -> Iterator[int]:
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file.fileno()


@contextlib.contextmanager
def _filling(buffer: bytearray) -> Iterator[int]:
    """A pipe, since `> /dev/stderr` would empty a file."""
    source, sink = os.pipe()
    with open(source, "rb") as pipe:
        reader = threading.Thread(target=lambda: buffer.extend(pipe.read()))
        reader.start()
        try:
            yield sink
        finally:
            os.close(sink)
            reader.join()
