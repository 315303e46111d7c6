"""A policy after validation. Everything here is immutable, and cheap to import."""

import os

from sandbox.host.errors import SbxError
from sandbox.host.lean import NamedTuple, Sequence
from sandbox.host.text import did_you_mean, printable, some_of

Argv = tuple[str, ...]
POLICY_NAMES = ("sbx.yaml", "sbx.yml")
# What an editor, an agent or CI would later run outside the sandbox.
RUNS_LATER = (
    ".mcp.json",
    ".claude",
    ".codex",
    ".cursor",
    ".vscode",
    ".envrc",
    ".husky",
    ".github/workflows",
)
BUILT_IN = "built-in"  # in the place of a path, for the policy that no file holds

# A policy numbers the lines of all its files as one: those of its file n start after n * LINES_PER_FILE.
# So a line of the policy file is itself, and any other needs `locate_line` before it is shown.
LINES_PER_FILE = 10_000_000


def locate_line(files: Sequence[str], line: int) -> tuple[str, int]:
    index, number = divmod(line, LINES_PER_FILE)
    return files[index], number


class Entry(NamedTuple):
    """One path entry of a scope, as written. A resource's name is already replaced by its paths."""

    text: str
    line: int

    @property
    def may_be_absolute(self) -> bool:
        return self.text[0] in "/~{"


class LiteralPath(Entry):
    """An absolute path from a flag, in which no character is a wildcard. No policy file can spell one."""


class Command(NamedTuple):
    """One entry of `command_scope`. Each word is the literal pieces between its wildcards."""

    text: str
    line: int
    words: tuple[tuple[str, ...], ...]


class Limits(NamedTuple):
    timeout: float | None = None  # seconds
    memory: int | None = None  # bytes
    processes: int | None = None


class Credential(NamedTuple):
    """A variable whose value stays outside the run, and goes to one host."""

    env: str
    host: str
    header: str | None = None  # besides the usual ones
    optional: bool = False  # left out where the variable is unset; no key of a policy sets this

    @property
    def text(self) -> str:
        return f"{self.env} for {self.host}" + (f" in {self.header}" if self.header else "")


class Envelope(NamedTuple):
    """What one task may do. The fields are named after the policy's keys."""

    task_class: str
    line: int
    agent_role: str | None = None
    read_scope: tuple[Entry, ...] = ()
    write_scope: tuple[Entry, ...] = ()
    command_scope: tuple[Command, ...] = ()
    external_side_effect: str = "denied"
    approval_owner: str | None = None
    evidence: tuple[str, ...] = ()
    toolchains: tuple[str, ...] | None = None  # None is `auto`
    scratch: tuple[Entry, ...] = ()
    env: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    network: tuple[str, ...] = ()
    credentials: tuple[Credential, ...] = ()
    sockets: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()
    devices: tuple[str, ...] = ()
    programs: tuple[str, ...] | None = None  # None leaves children free
    writes: str = "live"
    undo: bool = False
    git: str | None = None  # read or write
    in_place: bool = False
    keep_home: bool = False
    limits: Limits = Limits()
    require: tuple[str, ...] = ()
    manual: tuple[str, ...] = ()
    delegates: tuple[str, ...] = ()
    worker: tuple[str, ...] = ()
    extends: tuple[str, ...] = ()  # what they give is already in the other fields

    @property
    def hosts(self) -> tuple[str, ...]:
        """`network`, and the host that each credential grants."""
        granted = dict.fromkeys(each.host for each in self.credentials if each.host not in self.network)
        return (*self.network, *granted)

    @property
    def secret_names(self) -> tuple[str, ...]:
        """The variables whose values no record may hold."""
        return (*self.secrets, *(credential.env for credential in self.credentials))

    @property
    def unset_secrets(self) -> list[str]:
        return [name for name in self.secrets if name.isidentifier() and name not in os.environ]

    @property
    def has_proxy(self) -> bool:
        """A task that is `allowed` for the sake of its sockets reaches no host."""
        return self.needs_approval or (self.external_side_effect == "allowed" and bool(self.hosts))

    @property
    def needs_approval(self) -> bool:
        return self.external_side_effect == "approval-required"


class Plugin(NamedTuple):
    name: str
    line: int
    task: str
    command: tuple[str, ...]
    tools: tuple[str, ...] | None = None  # None allows every tool
    allow: tuple[str, ...] = ()  # of "sampling" and "elicitation"


class Policy(NamedTuple):
    """A validated sbx.yaml, and the workspace that it governs."""

    path: str
    workspace: str
    sha256: str
    tasks: dict[str, Envelope]
    owners: dict[str, tuple[str, ...]]
    plugins: dict[str, Plugin]
    included: tuple[Entry, ...] = ()  # each file's path, with the line that includes it
    presets: tuple[str, ...] = ()  # the files of those that it extends
    default_task: str | None = None  # for `policy.trust.chosen_task` alone to act on
    # With `include` or `extends`: for each task, the line of each (key, entry) and of each (key, "").
    origins: dict[str, dict[tuple[str, str], int]] | None = None
    guarded: tuple[str, ...] = ()  # read-only unless an entry spells the path; only the built-in task has any

    @property
    def is_builtin(self) -> bool:
        return self.path == BUILT_IN

    @property
    def files(self) -> tuple[str, ...]:
        """The policy file and those that it includes: what the digest covers, and no task writes."""
        return (self.path, *(entry.text for entry in self.included))

    @property
    def sources(self) -> tuple[str, ...]:
        return (*self.files, *self.presets)

    def task(self, name: str) -> Envelope:
        if name in self.tasks:
            return self.tasks[name]
        hint = did_you_mean(name, self.tasks)
        raise SbxError(
            f"{self.path} has no task '{name}'", f"{hint}Its tasks are: {some_of(self.tasks, 30)}."
        )

    def with_task(self, envelope: Envelope) -> "Policy":
        return self._replace(tasks=self.tasks | {envelope.task_class: envelope})

    def at(self, line: int) -> str:
        return "the built-in task" if self.is_builtin else printable("{}:{}".format(*self.locate(line)))

    def locate(self, line: int) -> tuple[str, int]:
        return locate_line(self.sources, line)
