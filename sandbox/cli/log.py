"""sbx log"""

import collections
import io
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

from sandbox.changes import history
from sandbox.cli.choice import builtin_workspace, means_builtin, policy_of
from sandbox.cli.coloured import print_diff
from sandbox.cli.options import json_option, no_policy_option, policy_options
from sandbox.cli.output import print_json, print_json_text, print_line, print_table
from sandbox.host.errors import SbxError
from sandbox.host.files import ancestors, paths_in, relative_to
from sandbox.host.identity import owner_of
from sandbox.host.state import state_root, workspace_directory, writing_state
from sandbox.host.text import say, shell_line
from sandbox.policy.parse import parse_duration, parse_size
from sandbox.records import queries, retention, undo
from sandbox.records.audit import LOG_NAME
from sandbox.records.history import Entry
from sandbox.records.patch import readable_diff
from sandbox.records.receipt import read_predicate
from sandbox.records.redact import Redactor
from sandbox.records.store import DIFF_FILE, RECEIPT
from sandbox.records.summary import as_lines

_NOT_REPEATED = {"version", "time", "kind", "run_id", "task", "outcome", "event", "signature", "prev", "hash"}
_UNDO_COUNTS = {"changes": "changed", "left": "left"}
_WIDEST = 200
_PAGE = 500


def records_of(options: dict[str, Any]) -> str:
    return workspace_directory(workspace_of(options))


def workspace_of(options: dict[str, Any]) -> str:
    """With --workspace no policy is read, so the record outlives a policy that is broken or gone."""
    given = options["workspace"]
    workspace: str = os.path.realpath(given) if given else _found_workspace(options)
    records = workspace_directory(workspace)
    if given and not os.path.isdir(given) and not os.listdir(records):
        os.rmdir(records)
        raise SbxError(f"the workspace {given} does not exist, and has no records", "Check --workspace.")
    return workspace


def _found_workspace(options: dict[str, Any]) -> str:
    """With no policy and no repository, a run was started here or in some directory above."""
    if not means_builtin(options):
        return policy_of(options).workspace
    project = builtin_workspace(options)
    if os.path.lexists(f"{project}/.git"):
        return project
    owners = map(owner_of, filter(_has_log, paths_in(f"{state_root()}/workspaces")))
    known = {owner.path for owner in owners if owner}
    if _has_log(workspace_directory(project)) or not (
        above := [up for up in ancestors(project) if up in known]
    ):
        return project
    say(f"using the records of {above[0]}")
    return above[0]


def _has_log(records: str) -> bool:
    return os.path.exists(f"{records}/{LOG_NAME}")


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
@click.option("--diff", is_flag=True, help="Show only what RUN changed, as a diff.")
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
@no_policy_option
@json_option
def command(
    run: str | None, as_json: bool, prune_older_than: float | None, prune_to: int | None, **options: Any
) -> int:
    """List runs, refusals, tool calls and approvals, or show one RUN.

    The list is this workspace's. RUN is a run's id, a part of one, or `last`.

    \b
    Examples:
      sbx log --failed --since 2d
      sbx log last --diff
    """
    workspace = workspace_of(options | {"task": None})  # here it is a filter
    records = workspace_directory(workspace)
    run = run or ("last" if options["diff"] else None)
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
        if options["diff"]:
            _show_diff(workspace, queries.find_run(records, run), as_json)
        else:
            _show_run(records, queries.find_run(records, run), as_json)
    else:
        entries: Iterable[Entry] = queries.select(records, **filters)
        if options["limit"]:
            entries = collections.deque(entries, min(options["limit"], sys.maxsize))
        if as_json:
            _print_json_list(entries)
            print_json_text("\n")
        elif not _print_entries(entries):
            print_line("nothing on record matches" if is_filtered else "nothing is on record")
    return 0


def _subject(entry: Entry) -> str:
    server = entry.get("server")
    if entry.get("mode") == "serve" or (server and "tool" not in entry):
        return f"server {server}" if server else "sbx's own tools"
    if entry.get("mode") == "session":
        return "a session"
    commands = entry.get("commands") or [entry.get("argv")]
    if isinstance(commands, list) and all(isinstance(argv, list) for argv in commands):
        line = " && ".join(shell_line(list(map(str, argv))) for argv in commands)
        if entry.get("mode") == "learn":
            line = f"a trial by `sbx learn`: {line}"
        elif entry.get("dry_run"):
            line = f"a dry run: {line}"
        return f"{line} ({entry['reason']})" if "reason" in entry else line
    if "undoes" in entry:
        counts = (f"{entry[key]} {text}" for key, text in _UNDO_COUNTS.items() if entry.get(key))
        forced = "forced " if entry.get("forced") else ""
        return ", ".join([f"{forced}undo of {str(entry['undoes'])[-8:]}", *counts])
    if "tool" in entry:
        client = f" from {entry['client']}" if entry.get("client") else ""
        tool = f"{server}: {entry['tool']}" if server else entry["tool"]
        return f"{tool}{client} {json.dumps(entry.get('arguments', {}), ensure_ascii=False)}"
    told = ((key, value) for key, value in entry.items() if key not in _NOT_REPEATED)
    return " ".join(f"{key}={value}" for key, value in told if value not in (None, ""))


def _without_beginnings(entries: Iterable[Entry]) -> Iterator[Entry]:
    """An undo is logged as it begins and as it ends. The first matters only if the second is missing."""
    for entry, later in itertools.pairwise(itertools.chain(entries, [{}])):
        if entry.get("outcome") != "begun" or later.get("run_id") != entry.get("run_id"):
            yield entry


def _print_entries(entries: Iterable[Entry]) -> bool:
    """A page at a time, since a table is laid out in memory. Returns whether there were any."""
    rows = (
        [
            entry["time"][:19].replace("T", " "),
            entry["kind"],
            str(entry.get("run_id") or "")[-8:],
            str(entry.get("task") or ""),
            queries.outcome_of(entry),
            subject if len(subject := _subject(entry)) <= _WIDEST else f"{subject[:_WIDEST]}...",
        ]
        for entry in _without_beginnings(entries)
    )
    printed = False
    while page := list(itertools.islice(rows, _PAGE)):
        print_table(["time (UTC)", "kind", "run", "task", "outcome", "what"], page)
        printed = True
    return printed


def _print_json_list(entries: Iterable[Entry], indent: str = "") -> None:
    """As `print_json` would, but an entry at a time, and with no line break at the end."""
    opening = "["
    for entry in entries:
        print_json_text(f"{opening}\n{json.dumps(entry, indent=2)}".replace("\n", f"\n{indent}  "))
        opening = ","
    print_json_text("[]" if opening == "[" else f"\n{indent}]")


def _show_run(records: str, run_id: str, as_json: bool) -> None:
    entries = queries.of_run(records, run_id)
    directory = f"{records}/runs/{run_id}"
    predicate = None
    try:
        if os.path.exists(f"{directory}/{RECEIPT}"):
            predicate = read_predicate(f"{directory}/{RECEIPT}")
    except (ValueError, LookupError, TypeError):
        raise SbxError(f"{directory}/{RECEIPT} is damaged", "`sbx verify` says how.") from None
    diff = f"{directory}/{DIFF_FILE}"
    has_diff = os.path.exists(diff) and os.path.getsize(diff) > 0
    if as_json:
        stored = directory if os.path.isdir(directory) else None
        text = _text_of(_lines_of(diff)) if os.path.exists(diff) else None
        head = {"run_id": run_id, "directory": stored, "receipt": predicate, "diff": text}
        print_json_text(json.dumps(head, indent=2).removesuffix("\n}") + ',\n  "entries": ')
        _print_json_list(entries, "  ")
        print_json_text("\n}\n")
        return
    if predicate:
        is_closed = any(entry.get("outcome") == "closed" for entry in queries.of_run(records, run_id))
        for line in as_lines(predicate, "was closed by its client" if is_closed else None):
            print_line(line)
        for problem in predicate["problems"]:
            print_line(f"  problem     {problem}")
    print_line(f"records: {directory}" if os.path.isdir(directory) else "its records have been pruned")
    print_line()
    _print_entries(entries)
    if has_diff:
        print_line()
        print_diff(_lines_of(diff), sys.stdout)
    elif predicate and predicate["changes"]:
        print_line()
        print_table([], [[change["kind"], change["path"]] for change in predicate["changes"]])


def _show_diff(workspace: str, run_id: str, as_json: bool) -> None:
    place = history.place_of(workspace, run_id)
    stored = [f"{workspace_directory(workspace)}/runs/{run_id}/{DIFF_FILE}", place + history.PREVIEW]
    if path := next(filter(os.path.exists, stored), None):
        lines = _lines_of(path)
    elif run_id in history.runs_on_record(os.path.dirname(place)):
        record = undo.record_to_undo(workspace, run_id)
        hidden = set(record.hidden)
        changes = (
            (path, _with_content(before), _with_content(after))
            for path, before, after in record.steps
            if after != history.UNKNOWN and path not in hidden
        )
        pieces = readable_diff(changes, workspace, Redactor({}))
        lines = (line for piece in pieces for line in io.BytesIO(piece))
        withheld = {
            path: "it is hidden or read-only" for path in record.hidden if os.path.dirname(path) not in hidden
        }
        for path, why in (record.unsaved | withheld).items():
            say(f"not shown, since {why}: {relative_to(path, workspace)}")
    else:
        raise SbxError(
            f"no diff of run {run_id} is kept",
            "There is one of a dry run, and where a task with `undo: true` or the evidence `git diff` "
            "changed something.",
        )
    if as_json:
        print_json({"run_id": run_id, "diff": _text_of(lines)})
    else:
        print_diff(lines, sys.stdout)


def _with_content(version: history.Version | None) -> history.Version | None:
    return version if version and version.digest else None


def _lines_of(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield from file


def _text_of(lines: Iterable[bytes]) -> str:
    return b"".join(lines).decode(errors="backslashreplace")
