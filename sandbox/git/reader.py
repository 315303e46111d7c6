"""What a run that only reads the repository is shown: an index that passes over the files that are hidden."""

import contextlib
import os
import stat

from sandbox.git import hostile, unseen
from sandbox.git.repository import Repository
from sandbox.git.state import IN_PROGRESS, RealRepository
from sandbox.host import files
from sandbox.host.errors import SbxError
from sandbox.policy.access import Rules


class Reader:
    """`room` is an unused path."""

    def __init__(self, program: str, place: Repository, rules: Rules, room: str) -> None:
        self._program, self._place, self._rules, self._room = program, place, rules, room
        self._real: RealRepository | None = None
        self._copied: dict[str, object] = {}

    def copy_index(self, path: str) -> bool:
        """Whether any tracked file is hidden."""
        files.copy_file(f"{self._place.directory}/index", path)
        with contextlib.suppress(SbxError):  # git inside will say what is wrong with the repository
            self._real = self._real or RealRepository(self._program, self._place, self._room)
            index = self._real.index_at(path)
            hidden = unseen.tracked_where(
                unseen.listing(index), self._place.top, self._rules, unseen.is_unseen
            )
            unseen.skip(index, hidden)
            return bool(hidden)
        return False

    def mirror(self, copy: str) -> None:
        """Bring up to date a copy of the git directory's own files. The run cannot write there."""
        real, draft = self._place.directory, f"{self._room}.draft"
        found = {name: files.status_of(f"{real}/{name}") for name in os.listdir(real)}
        found.update(entry for name in IN_PROGRESS if name in found for entry in hostile.walk(real, name))
        marks = {
            name: files.signature(status)
            for name, status in found.items()
            if status and not name.endswith(".lock")
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        }
        for name in [name for name in self._copied if name not in marks]:
            hostile.write(f"{copy}/{name}", None)
            del self._copied[name]
        for name in set(IN_PROGRESS) - set(found):
            if os.path.isdir(f"{copy}/{name}"):
                files.remove_tree(f"{copy}/{name}")
        # The index takes longest, and may need a shared index beside it.
        for name in sorted(marks, key="index".__eq__):
            if marks[name] != self._copied.get(name):
                hostile.write(draft, None)
                with contextlib.suppress(*files.ABSENT, PermissionError):
                    self.copy_index(draft) if name == "index" else files.copy_file(f"{real}/{name}", draft)
                    with files.parent_of(f"{copy}/{name}", create=True) as (parent, base):
                        os.rename(draft, base, dst_dir_fd=parent)
                    self._copied[name] = marks[name]
