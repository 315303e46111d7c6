"""Deal with what a dead run left: finish its journal, and keep the copies that it never applied."""

import contextlib
import json
import os
import time

from sandbox.changes import history, keep
from sandbox.changes.journal import Journal, read_journal
from sandbox.changes.outbox import NEW, OUTBOX
from sandbox.changes.transaction import Transaction
from sandbox.host import files
from sandbox.host.errors import SbxError, describe
from sandbox.host.flush import flush
from sandbox.host.identity import owner_of
from sandbox.host.lean import Any
from sandbox.host.rundir import COPIES
from sandbox.host.state import NOTES, live_directory, workspace_directory
from sandbox.host.text import printable, say, some_of

_MOST_NAMED = 20
_ORPHAN_LASTS = 30 * 86400


def finish_journals(workspace: str) -> None:
    """Under the workspace's lock, any journal for that workspace is of a change that was cut short."""
    for directory in files.paths_in(live_directory()):
        try:
            journal = read_journal(directory)
        except ValueError:
            say(
                f"cannot finish an interrupted run: {directory}/journal is damaged, or is another sbx "
                "version's. The files that it had yet to apply are beside it; remove the directory when you "
                "have seen them."
            )
            continue
        if journal and journal.is_of(workspace):
            _finish(directory, journal.moved_to(workspace))
        elif journal and not journal.is_of(journal.workspace):
            with contextlib.suppress(OSError):  # nothing is lost, and the next run tries again
                _keep_orphan(directory, journal)


def _finish(directory: str, journal: Journal) -> None:
    run_id, workspace = journal.run_id, journal.workspace
    before = _stamps(journal)
    try:
        conflicts, done = Transaction(directory, journal).commit(resumed=True)
    except OSError as error:
        raise SbxError(
            f"the changes of run {run_id} are only partly applied: {describe(error)}",
            f"Make room on the disk, or mend it. The next run here goes on from {printable(directory)}.",
        ) from None
    if not history.is_held(place := history.place_of(workspace, run_id)):
        with contextlib.suppress(OSError, SbxError):  # it had no undo, or `sbx undo` will name the fault
            if os.path.getsize(place + history.ALIVE):
                history.record_of(workspace, run_id, {path for path, _ in _stamps(journal) - before})
    rolled_back = journal.all_or_nothing and bool(conflicts)
    say(
        f"{'rolled back' if rolled_back else 'finished applying'} the changes of the interrupted run {run_id}"
    )
    for conflict in conflicts[:_MOST_NAMED]:
        say(str(conflict))
    if len(conflicts) > _MOST_NAMED:
        say(f"{len(conflicts) - _MOST_NAMED} more files were not applied; they are in {journal.kept}")
    note = {
        "run_id": run_id,
        "outcome": "rolled-back" if rolled_back else "finished",
        "applied": [files.relative_to(edit.path, workspace) for edit in done],
        "not_applied": [files.relative_to(conflict.path, workspace) for conflict in conflicts],
        "kept": journal.kept if any(conflict.kept for conflict in conflicts) else None,
    }
    with contextlib.suppress(OSError):
        leave_note(workspace_directory(workspace), note)
        os.unlink(f"{directory}/{COPIES}")


def _stamps(journal: Journal) -> set[tuple[str, tuple[int, int]]]:
    """What is now at the paths that a journal may write, so that its work can be told from the user's."""
    found = set()
    for path in journal.found:
        with contextlib.suppress(OSError):
            if status := files.status_of(path):
                found.add((path, (status.st_ino, status.st_ctime_ns)))
    return found


def _keep_orphan(directory: str, journal: Journal) -> None:
    """Its workspace is gone. The journal stays for a while, as the workspace may only have been renamed."""
    told = f"{directory}/orphaned"
    if os.path.exists(told):
        if os.stat(told).st_mtime < time.time() - _ORPHAN_LASTS:
            os.unlink(f"{directory}/journal")
        return
    place = keep.unused(f"{os.path.dirname(journal.kept)}/kept/unapplied")
    for number, edit in enumerate(journal.edits):
        source = f"{directory}/{NEW if journal.all_or_nothing else OUTBOX}/{number}"
        if os.path.lexists(source):
            files.copy_file(source, keep.place_in(place, edit.path, journal.workspace))
    say(
        f"run {journal.run_id} was cut short while applying, and its workspace is no longer at "
        f"{journal.workspace}; the files that it had yet to apply are kept in {place}"
    )
    files.write_atomically(told, b"")


def keep_copies(directory: str) -> None:
    """Keep the files that a dead run wrote to its copies. Raises OSError if some are still only there."""
    try:
        with open(f"{directory}/{COPIES}", "rb") as file:
            began, fields = os.fstat(file.fileno()).st_ctime_ns, os.fsdecode(file.read()).split("\0")
    except FileNotFoundError:
        return
    if len(fields) < 4:
        return  # cut short before its command began
    run_id, workspace, records, *marked = fields
    owner = owner_of(records)
    now_at = owner.path if owner else workspace
    kept = f"{records}/runs/{run_id}/kept/unapplied"
    missed: list[str] = []
    skipped = {path[1:] for path in marked if path.startswith("-")}
    for top in (path[1:] for path in marked if path.startswith("+")):
        for source, path, status in keep.files_beneath(f"{directory}/root{top}", top, missed, skipped):
            host = os.path.join(now_at, files.relative_to(path, workspace))
            if status.st_ctime_ns >= began and not files.same_content(source, host):
                keep.keep_file(source, keep.place_in(kept, path, workspace))
    if found := list(keep.files_beneath(kept, "", [])):  # with those of a sweep that was itself cut short
        flush({place for source, _, _ in found for place in (source, os.path.dirname(source))})
        names = sorted(path[1:] for _, path, _ in found)
        message = f"run {run_id} ended before it applied {some_of(names)}; its versions are kept in {kept}"
        leave_note(
            records, {"run_id": run_id, "outcome": "kept", "not_applied": names, "kept": kept}, message
        )
    if missed:
        say(f"run {run_id} left files too deep to keep, or unreadable: {some_of(missed, 3)[:500]}")
    os.unlink(f"{directory}/{COPIES}")


def leave_note(records: str, entry: dict[str, Any], message: str | None = None) -> None:
    os.makedirs(f"{records}/{NOTES}", 0o700, exist_ok=True)
    note = json.dumps({"entry": entry, "message": message}).encode()
    files.write_atomically(f"{records}/{NOTES}/{entry['run_id']}-{entry['outcome']}.json", note)
    owner = owner_of(records)
    if message and not (owner and os.path.isdir(owner.path)):  # no next run may ever come there
        say(message)
