"""Run many commands of a task in one sandbox, from Python."""

import atexit
import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import IO, Any, TypedDict, Unpack

from sandbox.api import Result, feeding, open_closed_streams, result_of
from sandbox.enforce.process import Exit
from sandbox.host.errors import CANNOT_START
from sandbox.host.files import relative_to
from sandbox.policy.model import Policy
from sandbox.run.launch import Request
from sandbox.run.session import Command, Session
from sandbox.run.streams import Pump

Path = str | os.PathLike[str]
Stream = int | IO[Any]


class _Options(TypedDict, total=False):
    cwd: Path | None
    env: Mapping[str, str] | None
    timeout: float | None
    input: bytes | None
    capture_output: bool
    stdin: Stream | None
    stdout: Stream | None
    stderr: Stream | None
    terminal: bool


def session(
    policy: Policy,
    task: str,
    *,
    cwd: Path | None = None,
    backend: str = "auto",
    stage: bool = False,
    dry_run: bool = False,
    require_evidence: bool = False,
    evidence_dir: Path | None = None,
) -> "Box":
    """Open a sandbox in a task's envelope, for a `with` block. Raises SbxError if it cannot be made."""
    return Box(
        Request(
            policy,
            task,
            (),
            cwd=os.fspath(cwd or policy.workspace),
            backend=backend,
            stage=stage,
            dry_run=dry_run,
            require_evidence=require_evidence,
            evidence_dir=os.path.abspath(evidence_dir) if evidence_dir else None,
        )
    )


class Box:
    """An open session. Safe from several threads."""

    def __init__(self, request: Request) -> None:
        open_closed_streams()
        self._session = Session(request)
        self._owner = os.getpid()
        self.run_id = self._session.id
        atexit.register(self._abandon)

    def __enter__(self) -> "Box":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error:
            self._abandon()
        else:
            self.close()

    def run(self, command: Sequence[Path], **options: Unpack[_Options]) -> Result:
        """As `start`, and wait for it. An interrupt ends its whole tree."""
        job = self.start(command, **options)
        try:
            return job.wait()
        except BaseException:
            job.kill()
            raise

    def start(
        self,
        command: Sequence[Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        input: bytes | None = None,
        capture_output: bool = False,
        stdin: Stream | None = None,
        stdout: Stream | None = None,
        stderr: Stream | None = None,
        terminal: bool = False,
    ) -> "Job":
        """Start one command. Raises SbxError, whose `status` is 124 to 127, if it did not start."""
        if isinstance(command, str):
            raise TypeError("command must be a list of words, since no shell splits it")
        if (input is not None and stdin is not None) or (capture_output and (stdout, stderr) != (None, None)):
            raise ValueError("input stands for stdin, and capture_output for stdout and stderr")
        if os.getpid() != self._owner:
            raise RuntimeError("a session belongs to the process that opened it, not to a fork of that")
        streams = [
            number if stream is None else stream if isinstance(stream, int) else stream.fileno()
            for number, stream in enumerate((stdin, stdout, stderr))
        ]
        open_closed_streams()
        with contextlib.ExitStack() as stack:
            if input is not None:
                streams[0] = stack.enter_context(feeding(input))
            captures = [_Capture(), _Capture()] if capture_output else []
            for number, capture in enumerate(captures, 1):
                streams[number] = capture.pump.theirs
                stack.callback(os.close, capture.pump.theirs)
            started = self._session.start(
                [os.fspath(word) for word in command],
                (streams[0], streams[1], streams[2]),
                cwd=os.fspath(cwd) if cwd else None,
                env=env,
                terminal=terminal,
                timeout=timeout,
            )
        return Job(self._session, started, captures)

    def close(self) -> Result:
        """End every process and write the receipt. Returns the result of the whole session, each time."""
        return self._close(0)

    def _close(self, status: int) -> Result:
        atexit.unregister(self._abandon)
        try:
            return result_of(self._session.close(status))
        except KeyboardInterrupt:  # Python must not exit while writes are applied and names are moved
            atexit.register(self._abandon)
            raise

    def _abandon(self) -> None:
        if os.getpid() == self._owner:
            self._close(CANNOT_START)


class _Capture:
    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self.pump = Pump(self._chunks.append)

    def take(self) -> bytes:
        """What the command left running may write on. That is read and dropped, so it never blocks."""
        self.pump.flush()
        self.pump.deliver = lambda chunk: None
        return b"".join(self._chunks)


class Job:
    """A command of a session."""

    def __init__(self, session: Session, command: Command, captures: list[_Capture]) -> None:
        self._session, self._command, self._captures = session, command, captures

    def wait(self, timeout: float | None = None) -> Result:
        """Raises TimeoutError if it is still running by then, and SbxError if the session has died."""
        return self._result(self._command.wait(timeout))

    def poll(self) -> Result | None:
        ended = self._command.poll()
        return None if ended is None else self._result(ended)

    def send_signal(self, number: int) -> None:
        """To the command's own process."""
        self._command.send_signal(number)

    def kill(self) -> None:
        """End the command and all that it started, even if its own process has ended."""
        self._command.kill()

    def _result(self, ended: Exit) -> Result:
        command, workspace = self._command, self._session.plan.workspace
        stdout, stderr = [capture.take() for capture in self._captures] or (None, None)
        return Result(
            status=ended.status,
            run_id=self._session.id,
            stdout=stdout,
            stderr=stderr,
            changed=tuple(relative_to(path, workspace) for path in command.changed),
            discarded=tuple(relative_to(path, workspace) for path in command.discarded),
            problems=tuple(command.problems),
            receipt=None,
        )
