"""Under `git: write`, an empty repository stands in for each hidden `.git` beneath the top.

Without one, git takes a nested clone's files for strays that it may clean away, and a submodule for broken.
"""

import os
from collections.abc import Callable

from sandbox.git.layout import git_directory
from sandbox.git.program import Git, GitFailed, make_repository
from sandbox.git.state import HEAD, SYMBOLIC, RealRepository
from sandbox.host import files
from sandbox.host.disk import Disk

# git refuses to work in such a repository, and prints the extension's name.
_REFUSING = [("core.repositoryformatversion", "1"), ("extensions.sbx-hides-nested-repositories", "true")]


class StandIns:
    """`private` is the private git directory, which the command finds at `seen_at`.

    `room_for` gives the empty file or directory that the command is shown for a `.git`, if it can have one.
    """

    def __init__(
        self, real: RealRepository, private: str, seen_at: str, room_for: Callable[[str], str | None]
    ) -> None:
        self._real, self._private, self.seen_at, self._room_for = real, private, seen_at, room_for
        self._made = 0

    def for_clone(self, place: str) -> bool:
        """Returns whether there was room for one."""
        return self._show(f"{self._real.place.top}/{place}/.git", _REFUSING, {})

    def for_submodule(self, place: str) -> None:
        """It knows which commit is checked out, which is all that `git submodule status` and `update` ask."""
        top = f"{self._real.place.top}/{place}"
        if not (directory := git_directory(top, Disk())):
            return
        head = os.fsdecode(files.read_small(f"{directory}/{HEAD}") or b"")
        if head.startswith(SYMBOLIC):
            try:
                head = Git(self._real.git.program, directory)("rev-parse", "--verify", HEAD)
            except GitFailed:
                return
        self._show(f"{top}/.git", self._real.format, {HEAD: os.fsencode(head)})

    def _show(self, marker: str, settings: list[tuple[str, str]], contents: dict[str, bytes]) -> bool:
        if not (room := self._room_for(marker)):
            return False
        if os.path.isdir(room):
            make_repository(room, settings, contents)
            return True
        self._made += 1
        make_repository(f"{self._private}/stand-ins/{self._made}", settings, contents)
        with open(room, "wb") as file:
            file.write(os.fsencode(f"gitdir: {self.seen_at}/stand-ins/{self._made}\n"))
        return True
