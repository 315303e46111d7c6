"""sbx run"""

import os
from typing import Any

import click

from sandbox.cli.choice import policy_of
from sandbox.cli.execute import request_of, suggest_causes, tell_outcome
from sandbox.cli.options import run_options
from sandbox.cli.output import print_json_text
from sandbox.enforce.process import INHERITED
from sandbox.host.errors import SbxError, describe
from sandbox.host.files import closing, parent_of, write_all
from sandbox.host.text import say, shell_line
from sandbox.policy.commands import exact_commands
from sandbox.policy.model import Policy
from sandbox.policy.scopes import Scopes
from sandbox.policy.trust import chosen_task
from sandbox.records.receipt import Predicate, read_predicate
from sandbox.records.summary import as_lines, as_markdown
from sandbox.run.launch import launch


@click.command("run", context_settings={"allow_extra_args": True})
@run_options
@click.option(
    "--json", "as_json", is_flag=True, help="Print the receipt; the commands' output goes to stderr."
)
def command(as_json: bool, **options: Any) -> int:
    """Run a task's commands in order, and require its evidence.

    The commands are the entries of command_scope that have no wildcard.

    \b
    Examples:
      sbx run --task verification
      sbx run --task verification --evidence-dir artifacts/evidence
    """
    if words := click.get_current_context().args:
        raise SbxError(
            f"`sbx run` takes no argument, and got: {shell_line(words)}",
            "Name a task with --task NAME. To run a command of your choice: sbx exec -- COMMAND",
        )
    policy = policy_of(options)
    envelope = policy.task(chosen_task(policy, options["task"]))
    commands = exact_commands(envelope)
    if not commands:
        raise SbxError(
            f"{policy.at(envelope.line)}: the task '{envelope.task_class}' has no command without a wildcard",
            "Add one to its command_scope, or name the command: sbx exec --require-evidence -- COMMAND",
        )
    request = request_of(options, policy, commands, mode="run", require_evidence=True)
    outcome = launch(request, (0, 2, 2) if as_json else INHERITED, foreground=True)
    tell_outcome(request, outcome)
    assert outcome.receipt
    predicate = read_predicate(outcome.receipt)
    for line in as_lines(predicate):
        say(line)
    suggest_causes(request, outcome)
    _add_to_step_summary(predicate, policy)
    if as_json:
        with open(outcome.receipt) as receipt:
            print_json_text(receipt.read())
    return outcome.ending.status


def _add_to_step_summary(predicate: Predicate, policy: Policy) -> None:
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if not path:
        return
    try:
        with parent_of(Scopes(policy).locate(os.path.abspath(path))) as (parent, name):
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
            with closing(os.open(name, flags, 0o666, dir_fd=parent)) as file:
                write_all(file, as_markdown(predicate).encode())
    except OSError as error:
        say(f"cannot write to GITHUB_STEP_SUMMARY ({describe(error)})")
