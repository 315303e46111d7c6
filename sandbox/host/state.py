"""Where sbx keeps what is its own: the state directory and its installation."""

import fcntl
import os
import sys

from sandbox.host import lean_contextlib as contextlib
from sandbox.host.errors import SbxError, describe
from sandbox.host.files import closing
from sandbox.host.identity import records_name
from sandbox.host.lean import Iterator, cache

PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
IS_INSTALLED = os.path.basename(os.path.dirname(PACKAGE)) in ("site-packages", "dist-packages")
# A wheel carries profiles/ inside the package; a checkout has it beside.
PROFILES = (
    f"{PACKAGE}/profiles" if os.path.isdir(f"{PACKAGE}/profiles") else f"{os.path.dirname(PACKAGE)}/profiles"
)
NOTES = "recovered"  # among a workspace's records: what its next run has yet to say and log of dead runs


def home() -> str:
    path = os.path.expanduser("~")
    return os.path.realpath(path) if os.path.isabs(path) else "/"


def state_root() -> str:
    """The state directory's real path. It need not exist yet."""
    return _resolved(named_state_roots()[0])


def named_state_roots() -> tuple[str, ...]:
    """Where this sbx looks for it, links and all, and then where one without its variables would."""
    if roots := _named_by(*map(os.environ.get, ("SBX_STATE_DIR", "XDG_STATE_HOME", "HOME"))):
        return roots
    raise SbxError("there is no home directory to keep sbx's state in", "Set HOME or SBX_STATE_DIR.")


@cache
def _named_by(named: str | None, base: str | None, home: str | None) -> tuple[str, ...]:
    places = (
        named and os.path.abspath(named),
        base and f"{base}/sbx",
        os.path.expanduser("~/.local/state/sbx"),
    )
    return tuple(os.path.abspath(place) for place in places if place and os.path.isabs(place))


@cache
def _resolved(path: str) -> str:
    """Once in a process, so that all of a run's records and rules mean one place."""
    return os.path.realpath(path)


def state_directory(*names: str) -> str:
    """A directory beneath the state directory, created if it is missing."""
    root = state_root()
    path = os.path.join(root, *names)
    if not os.path.isdir(path):
        with writing_state():
            os.makedirs(root, 0o700, exist_ok=True)
            os.makedirs(path, 0o700, exist_ok=True)
    return path


def live_directory() -> str:
    """Where running sandboxes lie. Whatever is found there without a lock is removed."""
    if os.path.islink(path := f"{state_root()}/live"):
        raise SbxError(
            f"{path} is a link, but running sandboxes must lie in the state directory itself",
            "Remove the link. To use another disk, set SBX_STATE_DIR.",
        )
    return state_directory("live")


def workspace_directory(workspace: str, *names: str) -> str:
    """Where one workspace's records live. They are found again after it is moved or renamed."""
    with writing_state():
        name = records_name(state_directory("workspaces"), workspace)
    return state_directory("workspaces", name, *names)


def run_records(workspace: str, run_id: str) -> str:
    """Where one run's receipt, evidence and kept files live."""
    return workspace_directory(workspace, "runs", run_id)


@contextlib.contextmanager
def writing_state() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SbxError(
            f"cannot write to the state directory {state_root()} ({describe(error)})",
            "Make room there, or set SBX_STATE_DIR to a directory that you can write.",
        ) from None


@contextlib.contextmanager
def locked(directory: str, *, shared: bool = False) -> Iterator[None]:
    """Hold a lock on a directory of sbx's own. The kernel releases it if sbx dies."""
    with closing(os.open(directory, os.O_RDONLY | os.O_DIRECTORY)) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def is_locked(path: str) -> bool:
    try:
        with closing(os.open(path, os.O_RDONLY)) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def versions_root() -> str:
    """Where `sbx self update` installs. No variable moves it, so every sbx protects the same place."""
    return f"{home()}/.local/share/sbx"


def workspace_lock(workspace: str, *, shared: bool = False) -> "contextlib.AbstractContextManager[None]":
    """Held while a change is applied to the workspace."""
    return locked(workspace_directory(workspace, "apply-lock"), shared=shared)


def installation() -> set[str]:
    """The paths whose content decides what the next `sbx` does."""
    root = versions_root()
    versions = {root}
    for link in (f"{root}/sbx", f"{root}/previous"):
        if os.path.islink(link):  # it may lead to a first install elsewhere
            prefix = os.path.dirname(os.path.dirname(os.path.realpath(link)))
            versions.add(prefix if os.path.exists(f"{prefix}/pyvenv.cfg") else link)
    paths = {PACKAGE, PROFILES, sys.executable, os.path.dirname(os.__file__)}
    if sys.prefix != sys.base_prefix:
        paths.add(sys.prefix)
    if IS_INSTALLED:
        paths.add(os.path.dirname(PACKAGE))
    if sys.argv and os.path.basename(sys.argv[0]) in ("sbx", "sbx-sandbox"):
        paths.add(sys.argv[0])
    return {*map(_resolved, paths), *map(os.path.realpath, versions)}
