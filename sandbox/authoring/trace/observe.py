"""Run a request and gather what it accessed. Judging the accesses is denials.py's job."""

import contextlib
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sandbox.authoring.trace import strace
from sandbox.authoring.trace.entries import Varying, pattern_of
from sandbox.authoring.trace.strace import Access
from sandbox.enforce.process import INHERITED, Streams
from sandbox.enforce.select import probe_host
from sandbox.host.errors import SbxError
from sandbox.host.rundir import RunDirectory
from sandbox.host.state import home, state_root
from sandbox.host.text import say
from sandbox.plan.model import PRIVATE_HOME, Plan
from sandbox.policy.programs import trusted_program
from sandbox.run.launch import Outcome, Request, launch

_SEATBELT_OPERATIONS = {
    "file-read-metadata": strace.LOOK,
    "file-read": strace.READ,
    "file-write-unlink": strace.REMOVE,
    "file-write": strace.WRITE,
    "process-exec": strace.EXECUTE,
    "network-outbound": strace.CONNECT,
}
_FIRST_NEWS = 3.0  # seconds


class Observation(NamedTuple):
    outcome: Outcome
    plan: Plan
    accesses: dict[Access, str]  # by the host's paths, each with the program that asked
    varying: Varying


def observe(
    request: Request, streams: Streams = INHERITED, on_progress: Callable[[int], None] | None = None
) -> Observation:
    """On macOS only denied accesses are seen. `on_progress` is given their number now and then."""
    request = request._replace(backend=probe_host(request.backend, request.policy).backend)
    if sys.platform == "darwin":
        outcome, accesses = _from_seatbelt(request, streams)
        return Observation(outcome, outcome.plan, _on_the_host(accesses), {})
    outcome, reader = _from_strace(request, streams, on_progress)
    patterns = {name: pattern_of(name, reader.pids, is_exclusive=flag) for name, flag in reader.made.items()}
    varying = {name: pattern for name, pattern in patterns.items() if pattern != name}
    return Observation(outcome, outcome.plan, _on_the_host(reader.accesses), varying)


def _from_seatbelt(request: Request, streams: Streams) -> tuple[Outcome, dict[Access, str]]:
    from sandbox.enforce.seatbelt.denials import read_denials

    since = time.time()
    outcome = launch(request, streams, foreground=True)
    return outcome, accesses_of_denials(read_denials(since, outcome.run_id))


def accesses_of_denials(denials: list[tuple[str, str, str]]) -> dict[Access, str]:
    accesses: dict[Access, str] = {}
    for program, name, target in denials:
        operation = next(
            (kind for start, kind in _SEATBELT_OPERATIONS.items() if name.startswith(start)), None
        )
        if operation == strace.CONNECT and target.startswith("/"):
            operation = strace.SOCKET
        if operation == strace.CONNECT or (operation and target.startswith("/")):
            accesses.setdefault(Access(operation, target.removeprefix("remote:"), "EPERM"), program)
    return accesses


def _from_strace(
    request: Request, streams: Streams, on_progress: Callable[[int], None] | None
) -> tuple[Outcome, strace.Reader]:
    program = trusted_program("strace", request.policy)
    if not program:
        raise SbxError(
            "watching a command needs strace, which is not on PATH", "Install the `strace` package."
        )
    # The filter spares every other call a stop. A supervisor's own would hide calls from it.
    envelope = request.policy.task(request.task)
    is_supervised = request.backend != "bwrap" or envelope.external_side_effect != "denied"
    filtered = () if is_supervised else ("--seccomp-bpf",)
    reader = strace.Reader(request.commands[-1][0])
    with _pipe_to(reader, on_progress) as pipe:
        wrapper = (program, *strace.OPTIONS, *filtered, "-o", pipe, "--")
        outcome = launch(request._replace(wrapper=wrapper), streams, foreground=True)
    if not reader.began:
        say("strace did not see the command start, so nothing is known of its accesses")
    if len(reader.accesses) >= strace.MOST_ACCESSES:
        say(f"only the first {strace.MOST_ACCESSES:,} different accesses were kept")
    return outcome, reader


@contextlib.contextmanager
def _pipe_to(reader: strace.Reader, on_progress: Callable[[int], None] | None) -> Iterator[str]:
    """A FIFO, since the trace is large and quotes what the command sends, which must reach no disk."""

    def drain(descriptor: int) -> None:
        began, due = time.monotonic(), _FIRST_NEWS
        with open(descriptor, encoding="latin-1") as lines:
            for line in lines:
                reader.feed(line)
                if on_progress and (elapsed := time.monotonic() - began) > due:
                    on_progress(len(reader.accesses))
                    due = elapsed + min(elapsed, 30)

    with contextlib.closing(RunDirectory()) as directory:
        path = f"{directory.path}/trace"
        os.mkfifo(path, 0o600)
        writer = os.open(path, os.O_RDWR)  # holds off the end of the file until the run is over
        thread = threading.Thread(target=drain, args=[os.open(path, os.O_RDONLY)], daemon=True)
        # The thread inherits the mask, and so leaves signals to the run's forwarder.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        thread.start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            yield path
        finally:
            os.close(writer)
            thread.join()


def _on_the_host(accesses: dict[Access, str]) -> dict[Access, str]:
    """The private HOME stands for the real one, and a private copy for the workspace."""
    run = rf"{re.escape(state_root())}/live/\w+"
    private = re.compile(rf"(?:({run}/root)|{run}/home|{re.escape(PRIVATE_HOME)})(?=/|$)")
    real_home = home()

    def real(path: str) -> str:
        match = private.match(path)
        return ("" if match[1] else real_home) + path[match.end() :] or "/" if match else path

    mapped: dict[Access, str] = {}
    for access, program in accesses.items():
        source = access.source and real(access.source)
        mapped.setdefault(access._replace(target=real(access.target), source=source), program)
    return mapped
