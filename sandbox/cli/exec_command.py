"""sbx exec"""

from typing import Any

import click

from sandbox.cli.execute import execute
from sandbox.cli.options import TAKES_COMMAND, run_options
from sandbox.cli.remembered import remember_options


@click.command("exec", context_settings=TAKES_COMMAND)
@run_options
@click.option("--require-evidence", is_flag=True, help="Fail the run if the task's evidence is missing.")
@click.option("--trace", is_flag=True, help="List what was denied, and the line that would grant it.")
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.pass_obj
def command(arguments: list[str], /, argv: tuple[str, ...], **options: Any) -> int:
    """Run one command in a task's envelope."""
    remember_options(arguments, options, argv)
    return execute(options, argv)
