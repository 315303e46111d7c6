"""Bring edits to the host under the workspace's lock. A run with none imports nothing of how that is done."""

import os

from sandbox.changes.edits import Edit
from sandbox.changes.outcome import Applied as Applied
from sandbox.changes.outcome import Conflict as Conflict
from sandbox.host import files
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.errors import SbxError
from sandbox.host.identity import identity_of
from sandbox.host.rundir import is_unfinished
from sandbox.host.state import run_records, workspace_lock


def apply_edits(
    edits: list[Edit], source_root: str, directory: str, workspace: str, run_id: str, *, all_or_nothing: bool
) -> Applied:
    """The new version of a path is at `source_root + path`. `directory` is a RunDirectory's.

    Each edit is then done, a conflict or postponed. Raises OSError only if what was not applied could not be
    kept either, and is still in `source_root`.
    """
    if not edits:
        return Applied([], [], {}, set())
    from sandbox.changes import keep, outbox
    from sandbox.changes.conflicts import Checks
    from sandbox.changes.journal import Journal, write_journal
    from sandbox.changes.recovery import finish_journals
    from sandbox.changes.transaction import Transaction

    edits = sorted(edits, key=lambda edit: edit.path)
    kept = keep.unused(f"{run_records(workspace, run_id)}/kept")
    with workspace_lock(workspace):
        try:
            finish_journals(workspace)
        except (OSError, SbxError) as error:
            return Applied(keep.keep_edits(edits, source_root, kept, workspace, _cause(error)), [], {}, set())
        try:
            ready, copied = outbox.fill_outbox(edits, source_root, directory)
            checks = Checks(ready, exact=True)
            refused = {
                edit.path: reason
                for number, edit in enumerate(ready)
                if (reason := checks.conflict(edit, f"{directory}/{outbox.OUTBOX}/{number}"))
            }
            journal = Journal(
                workspace, identity_of(workspace), run_id, kept, all_or_nothing, ready, refused, {}, {}
            )
            if refused and all_or_nothing:
                others = "another file of this all-or-nothing run has a conflict"
                return Applied(Transaction(directory, journal).keep_all(others, outbox.OUTBOX), [], {}, set())
            journal = outbox.survey(journal, source_root)
            outbox.secure(journal, directory)
            write_journal(directory, journal)
        except OSError as error:
            if is_unfinished(directory):
                os.unlink(f"{directory}/journal")
            outbox.empty_outbox(directory)  # makes room
            return Applied(keep.keep_edits(edits, source_root, kept, workspace, _cause(error)), [], {}, set())
        transaction = Transaction(directory, journal)
        try:
            conflicts, done = transaction.commit()
        except OSError as error:
            conflicts, done = transaction.so_far(f"{error.strerror}, so it is left to the next run here")
        if not is_unfinished(directory):
            with contextlib.suppress(OSError):
                outbox.empty_outbox(directory)  # first, since removing a file's other name moves its ctime
        signatures = {}
        for path in (edit.path for edit in done if edit.has_content):
            with contextlib.suppress(OSError):
                host = files.status_of(path)
                if host and files.signature(host)[2:4] == copied[path][2:4]:  # no host edit in between
                    signatures[path] = (copied[path], files.signature(host))
    return Applied(
        conflicts, done, signatures, {edit.path for edit in edits}.difference(edit.path for edit in ready)
    )


def _cause(error: OSError | SbxError) -> str:
    return f"it could not be prepared ({error.strerror})" if isinstance(error, OSError) else error.cause
