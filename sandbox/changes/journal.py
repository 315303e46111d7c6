"""The journal of one apply: a JSON file in its run's directory, from which any later sbx can finish it."""

import contextlib
import json
import os

from sandbox.changes.documents import mover
from sandbox.changes.edits import Edit
from sandbox.host import files
from sandbox.host.flush import flush, flush_open
from sandbox.host.identity import identity_of
from sandbox.host.lean import Any, NamedTuple
from sandbox.host.state import live_directory

VERSION = 2


class Journal(NamedTuple):
    workspace: str
    identity: str
    run_id: str
    kept: str  # the directory for what cannot be applied
    all_or_nothing: bool
    edits: list[Edit]  # in the order of their paths. The outbox numbers its files alike
    refused: dict[str, str]  # the conflicts that were found beforehand
    found: dict[str, tuple[int, int]]  # the host's mode and mtime at and above the edits; mode 0 for nothing
    times: dict[str, int]  # the mtimes that directories are to have afterwards

    def is_of(self, workspace: str) -> bool:
        identity = identity_of(workspace)
        if workspace != self.workspace:
            return bool(identity) and identity == self.identity != identity_of(self.workspace)
        if not (identity and self.identity):
            return os.path.isdir(workspace)
        return identity.split("-")[1:] == self.identity.split("-")[1:]  # a restart may renumber the disks

    def moved_to(self, workspace: str) -> "Journal":
        move = mover(self.workspace, workspace)
        return self._replace(
            workspace=workspace,
            edits=[edit._replace(path=move(edit.path)) for edit in self.edits],
            refused={move(path): reason for path, reason in self.refused.items()},
            found={move(path): status for path, status in self.found.items()},
            times={move(path): time for path, time in self.times.items()},
        )


def write_journal(directory: str, journal: Journal) -> None:
    with (
        files.closing(os.open(directory, os.O_RDONLY | os.O_DIRECTORY)) as parent,
        files.replacing("journal", parent, 0o600) as file,
    ):
        files.write_all(file, json.dumps({"version": VERSION, **journal._asdict()}).encode())
        flush_open(file)
    flush([directory, os.path.dirname(directory)])


def read_journal(directory: str) -> Journal | None:
    """None if there is none. Raises ValueError if it is damaged, or of an unknown version."""
    try:
        with open(f"{directory}/journal", "rb") as file:
            data = file.read()
        return _checked(json.loads(data) if data.startswith(b"{") else _of_first_release(data))
    except files.ABSENT:
        return None
    except (OSError, EOFError, TypeError, LookupError, AttributeError, RecursionError, MemoryError) as error:
        raise ValueError from error


def is_pending(run_id: str) -> bool:
    """Whether a run has changes that a later one is still to apply."""
    for directory in files.paths_in(live_directory()):
        with contextlib.suppress(ValueError):
            if (journal := read_journal(directory)) and journal.run_id == run_id:
                return True
    return False


def _of_first_release(data: bytes) -> dict[str, Any]:
    import marshal

    version, workspace, run_id, kept, edits = marshal.loads(data)
    if version != 1:
        raise ValueError
    found = {path: (before[0], before[3]) if before else (0, 0) for path, before, _ in edits}
    return {"version": VERSION, **Journal(workspace, "", run_id, kept, False, edits, {}, found, {})._asdict()}


def _checked(fields: dict[str, Any]) -> Journal:
    version = fields.pop("version")
    journal = Journal(**fields)
    edits = [Edit(path, before and tuple(before), mode) for path, before, mode in fields["edits"]]
    paths = [journal.workspace, journal.kept, *(edit.path for edit in edits), *journal.found, *journal.times]
    texts = [journal.identity, journal.run_id, *journal.refused.values()]
    modes = [*(edit.mode for edit in edits), *(mode for mode, _ in journal.found.values())]
    modes += (edit.before[0] for edit in edits if edit.before)
    times = [*journal.times.values(), *(time for _, time in journal.found.values())]
    if not (
        version == VERSION
        and all(path.startswith("/") and b"\0" not in os.fsencode(path) for path in paths)
        and all(isinstance(text, str) for text in texts)
        and journal.run_id.replace("-", "").isalnum()
        and all(isinstance(mode, int) and 0 <= mode < 1 << 16 for mode in modes)
        and all(isinstance(time, int) and abs(time) < 1 << 80 for time in times)
        and all(
            edit.path in journal.found and (edit.before is None or len(edit.before) == 5) for edit in edits
        )
    ):
        raise ValueError
    return journal._replace(edits=edits)
