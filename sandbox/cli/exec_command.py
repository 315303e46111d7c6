"""sbx exec"""

from typing import Any

import click
from click.core import ParameterSource

from sandbox.cli.choice import policy_or_builtin
from sandbox.cli.execute import execute
from sandbox.cli.options import (
    TAKES_COMMAND,
    builtin_options,
    command_argument,
    require_evidence_option,
    run_options,
)
from sandbox.cli.remembered import remember_options
from sandbox.host.errors import SbxError


@click.command("exec", context_settings=TAKES_COMMAND)
@run_options
@builtin_options
@require_evidence_option
@click.option("--trace", is_flag=True, help="List what was denied, and what would grant it.")
@click.option("--session", metavar="ID", help="Run it in this session, of `sbx session start`.")
@command_argument
@click.pass_obj
def command(arguments: list[str], /, argv: tuple[str, ...], session: str | None, **options: Any) -> int:
    """Run one command in a task's envelope.

    With no policy, it may write the project, which `sbx undo` takes back, and has no network.
    --read, --write, --net and --env may be repeated.

    \b
    Examples:
      sbx exec -- ./script.sh
      sbx exec --net registry.npmjs.org --write node_modules/ -- npm install
      sbx exec --task verification --trace -- npm test
    """
    if session is not None:
        return _in_session(session, argv)
    remember_options(arguments, options, argv)
    return execute(options, policy_or_builtin(options), argv)


def _in_session(session: str, argv: tuple[str, ...]) -> int:
    from sandbox.sessions import client

    context = click.get_current_context()
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name or "") == ParameterSource.COMMANDLINE
        if is_given and option.name not in ("session", "argv"):
            raise SbxError(
                f"{option.opts[0]} cannot go with --session, whose run has begun already",
                "Leave it out. `sbx session start --help` shows what a session can be given.",
            )
    return client.execute(session, argv)
