"""Landlock and seccomp for the command's process."""

import _stat as stat
import errno
import fcntl
import posix as os

from . import kernel, mounts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .supervisor import Supervisor


class Confinement:
    """Prepared in the keeper, so that a failure comes before `go`. Entered before the command runs."""

    def __init__(self, setup: "dict[str, Any]") -> None:
        kernel.forbid_tracing()
        if "view" in setup:
            mounts.fill_dev(setup["console"])
            mounts.enter(*setup["view"])
        for path, device, inode in setup["identities"]:
            status = os.lstat(path)
            if (status.st_dev, status.st_ino) != (device, inode):
                raise OSError(errno.ESTALE, "it was replaced while the sandbox was being made", path)
        self._filters: list[bytes] = [setup["seccomp"], *setup.get("more_filters", ())]
        self._on_host: bool = not setup["is_init"]
        self._has_later_streams = "session" in setup and not self._on_host
        self._uses_landlock: bool = self._on_host or setup["landlock"] is not None
        if self._uses_landlock:
            self._make_ruleset(setup["landlock"])
        self.supervisor: Supervisor | None = None
        if "supervisor" in setup:
            from . import supervisor

            self.supervisor = supervisor.Supervisor(setup["supervisor"], is_session="session" in setup)
        for mount in setup.get("seal", ()):
            if os.access(mount, os.F_OK):
                kernel.make_read_only(mount)
        if self._on_host:
            kernel.adopt_orphans()
        self.has_token = "view" in setup  # only a keeper that mounts is sure to have it
        kernel.drop_capabilities(keep_token=self.has_token)  # last: opening a path or a module may need them

    def allow_streams(self, streams: list[int]) -> None:
        if not self._uses_landlock:
            if any(stat.S_ISDIR(os.fstat(descriptor).st_mode) for descriptor in streams):
                cause = "a standard stream is a directory, which would lead out of the mounts"
                raise OSError(errno.EISDIR, cause)
            return
        for descriptor in streams:
            self._allow_stream(descriptor)
        # The host's /dev/null and /dev/pts. Only a stream that a command is given leads to either.
        for descriptor in streams[1:] if self._has_later_streams else ():
            kernel.allow_beneath(
                self._ruleset, descriptor, self._rights["device"] & self._rights["for_files"]
            )

    def enter(self) -> None:
        if self._uses_landlock:
            kernel.restrict_self(self._ruleset)
        else:
            kernel.forbid_new_privileges()
        for program in self._filters:
            kernel.load_filter(program)
        if self.supervisor:
            self.supervisor.enter()

    def _make_ruleset(self, landlock: "dict[str, Any]") -> None:
        self._rights: dict[str, int] = landlock["rights"]
        self._ruleset = kernel.create_ruleset(self._rights["handled"], 0, self._rights["scoped"])
        for path, rights in landlock["rules"]:
            self._allow_path(path, rights)

    def _allow_path(self, path: str, rights: int) -> None:
        try:
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return
        mode = os.fstat(descriptor).st_mode
        rights &= -1 if stat.S_ISDIR(mode) else self._rights["for_files"]
        # On the host, a directory on the way could have become a link since the Plan was made.
        moved = self._on_host and os.readlink(f"/proc/self/fd/{descriptor}") != path
        if rights and not moved and not stat.S_ISLNK(mode):
            kernel.allow_beneath(self._ruleset, descriptor, rights)
        os.close(descriptor)

    def _allow_stream(self, descriptor: int) -> None:
        """/dev/stdout opens the stream's file anew, which must be allowed for no more than it is open for."""
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISREG(mode) and not os.isatty(descriptor):
            return
        direction = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
        unwanted = {os.O_RDONLY: self._rights["rewrite"], os.O_WRONLY: self._rights["read"]}.get(direction, 0)
        try:
            kernel.allow_beneath(
                self._ruleset, descriptor, self._rights["device"] & self._rights["for_files"] & ~unwanted
            )
        except OSError as error:
            if error.errno != errno.EBADFD:  # a memfd takes no rule, and needs none
                raise
