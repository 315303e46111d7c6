"""sbx log"""

import json
import os
from collections.abc import Callable
from typing import Any

import click

from sandbox.cli.execute import policy_of
from sandbox.cli.options import json_option, policy_options
from sandbox.cli.output import print_json, print_line, print_table
from sandbox.host.errors import SbxError
from sandbox.host.state import workspace_directory, writing_state
from sandbox.host.text import printable, shell_line
from sandbox.policy.parse import parse_duration, parse_size
from sandbox.records import queries, retention
from sandbox.records.history import Entry
from sandbox.records.receipt import read_predicate
from sandbox.records.store import DIFF_FILE, RECEIPT
from sandbox.records.summary import as_lines

_NOT_REPEATED = {"version", "time", "kind", "run_id", "task", "outcome", "event", "signature", "prev", "hash"}
_WIDEST = 200


def records_of(options: dict[str, Any]) -> str:
    """With --workspace no policy is read, so the record outlives a policy that is broken or gone."""
    given = options["workspace"]
    records = workspace_directory(os.path.realpath(given) if given else policy_of(options).workspace)
    if given and not os.path.isdir(given) and not os.listdir(records):
        os.rmdir(records)
        raise SbxError(f"the workspace {given} does not exist, and has no records", "Check --workspace.")
    return records


def _amount(parse: Callable[[str], float], example: str) -> Callable[..., float | None]:
    def convert(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
        try:
            return None if text is None else parse(text)
        except ValueError:
            raise click.BadParameter(f"'{text}' is not an amount such as {example}") from None

    return convert


_AGE = _amount(parse_duration, "90m, 12h or 30d")


@click.command("log")
@click.argument("run", required=False)
@click.option("--task", "-t", metavar="NAME", help="Only this task's entries.")
@click.option("--kind", metavar="KIND", help="Only run, refusal, tool-call, approval or another kind.")
@click.option("--failed", is_flag=True, help="Only what failed, was refused or was killed.")
@click.option("--since", metavar="AGE", callback=_AGE, help="Only what is younger, such as 2h.")
@click.option(
    "--limit",
    "-n",
    metavar="N",
    type=click.IntRange(0),
    default=50,
    help="The last N entries (50); 0 for all.",
)
@click.option("--prune-older-than", metavar="AGE", callback=_AGE, help="Remove older runs and entries.")
@click.option(
    "--prune-to",
    metavar="SIZE",
    callback=_amount(parse_size, "100MiB"),
    help="Remove the oldest runs and entries beyond this size.",
)
@policy_options
@json_option
def command(
    run: str | None, as_json: bool, prune_older_than: float | None, prune_to: int | None, **options: Any
) -> int:
    """List runs, refusals, tool calls and approvals, or show one RUN.

    The list is this workspace's. RUN is a run's id, a part of one, or `last`.
    """
    records = records_of(options)
    filters = {name: options[name] for name in ("task", "kind", "since", "failed")}
    is_filtered = any(value is not None and value is not False for value in filters.values())
    if prune_older_than is not None or prune_to is not None:
        if run or is_filtered:
            raise click.UsageError("pruning takes no RUN and no filter: it removes the oldest of everything")
        with writing_state():
            pruned = retention.prune(records, prune_older_than, prune_to)
        if as_json:
            print_json(pruned._asdict())
        else:
            print_line(f"stored runs removed: {pruned.runs}; log entries removed: {pruned.entries}")
    elif run:
        if is_filtered:
            raise click.UsageError("a RUN takes no filter; to find one, filter the list")
        _show_run(records, run, as_json)
    else:
        entries = queries.select(records, **filters)[-options["limit"] :]
        if as_json:
            print_json(entries)
        elif entries:
            _print_entries(entries)
        else:
            print_line("nothing on record matches" if is_filtered else "nothing is on record")
    return 0


def _subject(entry: Entry) -> str:
    commands = entry.get("commands") or [entry.get("argv")]
    if isinstance(commands, list) and all(isinstance(argv, list) for argv in commands):
        return " && ".join(shell_line(list(map(str, argv))) for argv in commands)
    if "tool" in entry:
        client = f" from {entry['client']}" if entry.get("client") else ""
        return f"{entry['tool']}{client} {json.dumps(entry.get('arguments', {}), ensure_ascii=False)}"
    return " ".join(f"{key}={value}" for key, value in entry.items() if key not in _NOT_REPEATED)


def _print_entries(entries: list[Entry]) -> None:
    print_table(
        ["time (UTC)", "kind", "run", "task", "outcome", "what"],
        [
            [
                entry["time"][:19].replace("T", " "),
                entry["kind"],
                str(entry.get("run_id") or "")[-8:],
                str(entry.get("task") or ""),
                queries.outcome_of(entry),
                subject if len(subject := _subject(entry)) <= _WIDEST else f"{subject[:_WIDEST]}...",
            ]
            for entry in entries
        ],
    )


def _show_run(records: str, wish: str, as_json: bool) -> None:
    run_id, entries = queries.of_run(records, wish)
    directory = f"{records}/runs/{run_id}"
    predicate = diff = None
    try:
        if os.path.exists(f"{directory}/{RECEIPT}"):
            predicate = read_predicate(f"{directory}/{RECEIPT}")
    except (ValueError, LookupError, TypeError):
        raise SbxError(f"{directory}/{RECEIPT} is damaged", "`sbx verify` says how.") from None
    if os.path.exists(f"{directory}/{DIFF_FILE}"):
        with open(f"{directory}/{DIFF_FILE}", errors="backslashreplace", newline="\n") as file:
            diff = file.read()
    if as_json:
        stored = directory if os.path.isdir(directory) else None
        print_json(
            {"run_id": run_id, "directory": stored, "receipt": predicate, "entries": entries, "diff": diff}
        )
        return
    if predicate:
        for line in as_lines(predicate):
            print_line(line)
        for problem in predicate["problems"]:
            print_line(f"  problem     {problem}")
    print_line(f"records: {directory}" if os.path.isdir(directory) else "its records have been pruned")
    print_line()
    _print_entries(entries)
    if diff:
        _print_diff(diff)
    elif predicate and predicate["changes"]:
        print_line()
        print_table([], [[change["kind"], change["path"]] for change in predicate["changes"]])


def _print_diff(diff: str) -> None:
    click.echo()
    in_binary = False
    for line in diff.removesuffix("\n").split("\n"):
        in_binary = in_binary and not line.startswith("diff --git ")
        if not in_binary:
            shown = "\t".join(map(printable, line.split("\t")))
            click.secho(shown, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))
        in_binary = in_binary or line == "GIT binary patch"
