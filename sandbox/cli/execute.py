"""What `sbx exec` does once its options are parsed. This module must not import click."""

import os
import sys

from sandbox.cli.choice import Options, task_of
from sandbox.enforce.process import Process
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.files import relative_to
from sandbox.host.lean import Any, Sequence
from sandbox.host.text import say, some_of
from sandbox.policy.model import Argv, Policy
from sandbox.run.launch import Outcome, Request, launch


def request_of(options: Options, policy: Policy, commands: Sequence[Argv], **fixed: Any) -> Request:
    """Each option that is named after a field of Request sets it."""
    fields = {name: value for name, value in options.items() if name in Request._fields and name != "policy"}
    fields["task"] = fixed.get("task") or task_of(options, policy)
    return Request(policy=policy, commands=tuple(commands), **fields | fixed)


def execute(options: Options, policy: Policy, command: Argv, early: Process | None = None) -> int:
    request = request_of(options, policy, [command])
    if policy.is_builtin:
        announce(request, options["env"])
    if options["trace"]:
        from sandbox.cli.trace import launch_traced

        outcome = launch_traced(request)
    else:
        outcome = launch(request, foreground=True, early=early)
    tell_outcome(request, outcome)
    if not options["trace"]:
        suggest_causes(request, outcome)
    return outcome.ending.status


def suggest_causes(request: Request, outcome: Outcome) -> None:
    """After a command has failed in its own words."""
    if not 0 < outcome.ending.status < 128 or outcome.ending.problems:
        return
    task = request.policy.task(request.task)
    if not task.needs_approval and (unset := task.unset_secrets):  # the approval's gate has said so
        say(f"listed under `secrets`, but not set where sbx started: {some_of(unset, 5)}")
    if os.isatty(2):
        say("if the sandbox caused this failure, `sbx exec --trace` shows what was denied")


def announce(request: Request, variables: Sequence[str]) -> None:
    task, workspace = request.policy.task(request.task), request.policy.workspace
    paths = dict.fromkeys(
        os.path.normpath(os.path.join(workspace, it.text.removesuffix("**")))
        for it in task.write_scope
        if it.text[0] not in "!~"
    )
    writes = (
        f"{some_of(paths, 3)} can be written (`sbx undo` takes it back)"
        if paths
        else f"{workspace} is read-only"
    )
    network = f"the network is {some_of(task.hosts, 3)}" if task.hosts else "there is no network"
    say(f"no policy, so the built-in task runs: {writes}, and {network}")
    for name in variables:
        if name.isidentifier() and name not in os.environ:
            say(f"--env {name} passes nothing on, since it is not set")


def tell_outcome(request: Request, outcome: Outcome) -> None:
    from sandbox.changes.changeset import TOUCHED  # see `Run._begin`

    ending = outcome.ending
    for problem in ending.problems:
        say(problem)
    changes = [change for change in ending.changes if change.kind != TOUCHED]
    if request.dry_run:
        _show_preview(request.policy.workspace, outcome.run_id)
        for change in changes:
            say(f"{change.kind}: {relative_to(change.path, request.policy.workspace)}")
        say(f"dry run: {len(changes)} changed, none applied")
    elif (
        changes
        and not ending.applied
        and (request.stage or request.policy.task(request.task).writes == "staged")
    ):
        say(f"the run failed, so none of its {len(changes)} staged changes was applied")


def _show_preview(workspace: str, run_id: str) -> None:
    from sandbox.changes.history import PREVIEW, place_of
    from sandbox.cli.coloured import print_diff

    # The run may have failed before it had one, and a closed stderr must not change the exit status.
    with contextlib.suppress(OSError), open(place_of(workspace, run_id) + PREVIEW, "rb") as lines:
        if sys.stderr:
            print_diff(lines, sys.stderr)
