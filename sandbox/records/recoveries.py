"""Put on record what was done about a dead run, and say what has not been said."""

import os

from sandbox.host import lean_contextlib as contextlib
from sandbox.host.files import read_small
from sandbox.host.state import NOTES, locked, workspace_directory
from sandbox.host.text import say


def record_recoveries(workspace: str) -> None:
    """Any run may have left the notes, in whichever workspace it swept."""
    notes = f"{workspace_directory(workspace)}/{NOTES}"
    if not os.path.isdir(notes) or not os.listdir(notes):
        return
    import json

    from sandbox.records import audit

    with locked(notes):
        for name in sorted(name for name in os.listdir(notes) if name.endswith(".json")):
            with contextlib.suppress(ValueError, LookupError, TypeError):  # torn by a power cut
                note = json.loads(read_small(f"{notes}/{name}", os.path.getsize(f"{notes}/{name}")) or b"")
                if note["message"]:
                    say(note["message"])
                audit.append(workspace, "recovery", note["entry"])
            os.unlink(f"{notes}/{name}")
