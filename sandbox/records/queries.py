"""What the audit log says happened: one row for each run, refusal, tool call or approval."""

import os
import time
from collections.abc import Iterable, Iterator

from sandbox.host.errors import SbxError
from sandbox.host.text import say, some_of
from sandbox.records import audit
from sandbox.records.history import Entry, read_lines
from sandbox.records.presence import is_running
from sandbox.records.store import RECEIPT

_OF_A_RUN = ("start", "run")
_WENT_WELL = ("ok", "running", "ended", "requested", "approved", "spent", "")


def select(
    records: str, task: str | None, kind: str | None, since: float | None, failed: bool
) -> list[Entry]:
    earliest = audit.timestamp(max(0, time.time() - since)) if since is not None else ""
    entries = (
        entry
        for entry in _entries(records)
        if entry["time"] >= earliest
        and task in (None, entry.get("task"))
        and kind in (None, "run" if entry["kind"] == "start" else entry["kind"])
    )
    return [row for row in _rows(entries, records) if not failed or outcome_of(row) not in _WENT_WELL]


def of_run(records: str, wish: str) -> tuple[str, list[Entry]]:
    """The id that `wish` is a part of, or the last one, with the entries of that run and of its children."""
    entries = list(_entries(records))
    ids = list(dict.fromkeys(entry["run_id"] for entry in entries if entry["kind"] in _OF_A_RUN))
    found = ids[-1:] if wish == "last" else [run_id for run_id in ids if wish in run_id]
    if not found:
        raise SbxError(f"no run of this workspace matches '{wish}'", "`sbx log` lists them.")
    if len(found) > 1:
        raise SbxError(f"'{wish}' matches several runs: {some_of(found)}", "Give more of the id.")
    related = (entry for entry in entries if found[0] in (entry.get("run_id"), entry.get("parent_run")))
    return found[0], _rows(related, records)


def outcome_of(entry: Entry) -> str:
    if "status" in entry and "outcome" not in entry:
        return f"exit {entry['status']}" if entry["status"] else "ok"
    return str(entry.get("outcome") or entry.get("event") or entry.get("reason") or "")


def _entries(records: str) -> Iterator[Entry]:
    for line in read_lines(f"{records}/{audit.LOG_NAME}"):
        if entry := line.entry():
            yield entry
        else:
            say(f"line {line.number} of the log is {'torn' if line.is_torn else 'damaged'}; see `sbx verify`")


def _rows(entries: Iterable[Entry], records: str) -> list[Entry]:
    """A run is one row: its end, or its start if it has no end."""
    rows: dict[object, Entry] = {}
    for number, entry in enumerate(entries):
        key = entry.get("run_id", number) if entry["kind"] in _OF_A_RUN else number
        rows.pop(key, None)
        rows[key] = entry
    return [
        row | {"outcome": _fate(records, row["run_id"])} if row["kind"] == "start" else row
        for row in rows.values()
    ]


def _fate(records: str, run_id: str) -> str:
    if is_running(records, run_id):
        return "running"
    # With a receipt, it ended after the log was read, or its last entry was torn.
    return "ended" if os.path.exists(f"{records}/runs/{run_id}/{RECEIPT}") else "killed"
