"""What a backend is: a module that probes this host, and carries a Plan out. It decides nothing."""

import os
import sys

from sandbox.host.lean import Any, Callable, NamedTuple, Protocol, Sequence
from sandbox.plan.model import GIT, HOME, SKELETON, TMP, Host, Plan
from sandbox.policy.model import Policy

INSIDE = f"{os.path.dirname(os.path.realpath(__file__))}/inside"
VERSION = "{}.{}".format(*sys.version_info)


def _own_interpreter() -> str:
    """For a venv of copies Python only guesses, and its guess `python3` may be another version."""
    guess = getattr(sys, "_base_executable", sys.executable)
    found, exact = os.path.realpath(guess), f"{os.path.dirname(guess)}/python{VERSION}"
    if VERSION in os.path.basename(found) or not os.path.exists(exact):
        return found
    return os.path.realpath(exact)


BASE_PYTHON = _own_interpreter()


class Places(NamedTuple):
    """One sandbox's directories on the host."""

    directory: str  # holds the others, and whatever else a backend needs
    skeleton: str  # stands for `/`: a rebuilt path P is at skeleton + P
    home: str
    tmp: str  # where /tmp is not private

    def locate(self, path: str) -> str:
        """A path of the Plan, which may begin with the name of one of these."""
        first, slash, rest = path.partition("/")
        own = {SKELETON: self.skeleton, HOME: self.home, TMP: self.tmp, GIT: f"{self.directory}/git"}
        return (own[first] if first else "") + slash + rest


class Launch(NamedTuple):
    """How to start a keeper (inside/keeper.py), and what to tell it."""

    argv: list[str]
    setup: dict[str, Any]  # the backend's part of the keeper's first message
    home: str  # HOME and TMPDIR, as the command sees them
    tmp: str
    variables: tuple[tuple[str, str], ...] = ()  # others that name the run's places; a task's own win
    translate: Callable[[str], str] = str  # for each argument, and the value of each of the task's variables
    mounts_at_start: bool = False  # so `argv` is this sandbox's alone


class Backend(Protocol):
    def probe(self, policy: Policy | None) -> Host:
        """Raises SbxError, with the cause and the fix, unless the backend really starts here."""

    def forget(self, host: Host) -> None:
        """A start failed, so what was learned of this host must be learned again."""

    def prepare(self, plan: Plan, places: Places) -> Launch:
        """Called once for each sandbox, when its skeleton is built."""

    def profile(self, plan: Plan, places: Places) -> str:
        """What `prepare` would give the kernel, as text in which names are `printable`. Creates nothing."""


def inside_program(module: str, *, python: Sequence[str] = (), directory: str = INSIDE) -> list[str]:
    """The argv that runs a module of inside/. For the keeper, see keeper_code.py."""
    start = f"import sys; sys.path.append(sys.argv.pop(1)); from inside.{module} import main; main()"
    return [*bare_python(python), "-c", start, os.path.dirname(directory)]


def bare_python(python: Sequence[str] = ()) -> list[str]:
    """An interpreter that imports nothing from the environment."""
    return [*(python or _base_python()), "-I", "-S", "-X", "utf8"]


def _base_python() -> list[str]:
    """Some builds find their libpython only by LD_LIBRARY_PATH. Its own directories alone are passed on."""
    own = [os.path.realpath(f"{sys.base_prefix}/{name}") for name in ("lib", "lib64")]
    given = filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    kept = ":".join(path for path in map(os.path.realpath, given) if path in own)
    return ["/usr/bin/env", f"LD_LIBRARY_PATH={kept}", BASE_PYTHON] if kept else [BASE_PYTHON]
