"""sbx log"""

import json
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import click

from sandbox.cli.execute import policy_of
from sandbox.cli.options import json_option, policy_options
from sandbox.cli.output import print_json, print_line, print_table
from sandbox.host.errors import SbxError
from sandbox.host.state import workspace_directory, writing_state
from sandbox.host.text import printable, say, shell_line, some_of
from sandbox.policy.parse import parse_duration, parse_size
from sandbox.records import audit, retention
from sandbox.records.history import Entry, read_lines
from sandbox.records.presence import is_running
from sandbox.records.receipt import read_predicate
from sandbox.records.store import DIFF_FILE, RECEIPT
from sandbox.records.summary import as_lines

_NOT_REPEATED = {"version", "time", "kind", "run_id", "task", "outcome", "event", "signature", "prev", "hash"}
_WENT_WELL = ("ok", "running", "requested", "approved", "spent", "")
_WIDEST = 200


def records_of(options: dict[str, Any]) -> str:
    """With --workspace no policy is read, so the record outlives a policy that is broken or gone."""
    given = options["workspace"]
    return workspace_directory(os.path.realpath(given) if given else policy_of(options).workspace)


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
@click.option("--limit", "-n", type=click.IntRange(0), default=50, help="The last N entries (50); 0 for all.")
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
    """List this workspace's runs, refusals, tool calls and approvals, or show one RUN.

    RUN is a run's id, a part of one, or `last`.
    """
    records = records_of(options)
    if prune_older_than is not None or prune_to is not None:
        if run or options["task"] or options["kind"] or options["failed"] or options["since"] is not None:
            raise click.UsageError("pruning takes no RUN and no filter: it removes the oldest of everything")
        with writing_state():
            pruned = retention.prune(records, prune_older_than, prune_to)
        if as_json:
            print_json(pruned._asdict())
        else:
            print_line(f"stored runs removed: {pruned.runs}; log entries removed: {pruned.entries}")
    elif run:
        _show_run(records, run, as_json)
    elif as_json:
        print_json(_select(records, options))
    elif entries := _select(records, options):
        _print_entries(entries)
    else:
        print_line("nothing is on record")
    return 0


def _entries(records: str) -> Iterator[Entry]:
    for line in read_lines(f"{records}/{audit.LOG_NAME}"):
        if entry := line.entry():
            yield entry
        else:
            say(f"line {line.number} of the log is {'torn' if line.is_torn else 'damaged'}; see `sbx verify`")


def _select(records: str, options: dict[str, Any]) -> list[Entry]:
    """A run is one row: its end, or its start if it has no end."""
    since = audit.timestamp(max(0, time.time() - options["since"])) if options["since"] is not None else ""
    chosen: dict[object, Entry] = {}
    for number, entry in enumerate(_entries(records)):
        is_run = entry["kind"] in ("start", "run")
        key = entry.get("run_id", number) if is_run else number
        chosen.pop(key, None)
        if (
            entry["time"] >= since
            and options["task"] in (None, entry.get("task"))
            and options["kind"] in (None, entry["kind"], "run" if is_run else None)
        ):
            chosen[key] = entry
    entries = [_with_outcome(entry, records) for entry in chosen.values()]
    return [entry for entry in entries if not options["failed"] or _went_wrong(entry)][-options["limit"] :]


def _with_outcome(entry: Entry, records: str) -> Entry:
    if entry["kind"] != "start":
        return entry
    run_id = entry["run_id"]  # a run that has its receipt ended after the log was read
    is_alive = is_running(records, run_id) or os.path.exists(f"{records}/runs/{run_id}/{RECEIPT}")
    return entry | {"outcome": "running" if is_alive else "killed"}


def _outcome(entry: Entry) -> str:
    if "status" in entry and "outcome" not in entry:
        return f"exit {entry['status']}" if entry["status"] else "ok"
    return str(entry.get("outcome") or entry.get("event") or entry.get("reason") or "")


def _went_wrong(entry: Entry) -> bool:
    return _outcome(entry) not in _WENT_WELL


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
                _outcome(entry),
                subject if len(subject := _subject(entry)) <= _WIDEST else f"{subject[:_WIDEST]}...",
            ]
            for entry in entries
        ],
    )


def _find_run(entries: list[Entry], wish: str) -> str:
    ids = list(dict.fromkeys(entry["run_id"] for entry in entries if entry["kind"] in ("start", "run")))
    found = ids[-1:] if wish == "last" else [run_id for run_id in ids if wish in run_id]
    if not found:
        raise SbxError(f"no run of this workspace matches '{wish}'", "`sbx log` lists them.")
    if len(found) > 1:
        raise SbxError(f"'{wish}' matches several runs: {some_of(found)}", "Give more of the id.")
    return str(found[0])


def _show_run(records: str, wish: str, as_json: bool) -> None:
    everything = list(_entries(records))
    run_id = _find_run(everything, wish)
    entries = [entry for entry in everything if run_id in (entry.get("run_id"), entry.get("parent_run"))]
    ended = {entry["run_id"] for entry in entries if entry["kind"] == "run"}
    entries = [_with_outcome(e, records) for e in entries if e["kind"] != "start" or e["run_id"] not in ended]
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


def _print_diff(diff: str) -> None:
    click.echo()
    in_binary = False
    for line in diff.removesuffix("\n").split("\n"):
        in_binary = in_binary and not line.startswith("diff --git ")
        if not in_binary:
            shown = "\t".join(map(printable, line.split("\t")))
            click.secho(shown, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))
        in_binary = in_binary or line == "GIT binary patch"
