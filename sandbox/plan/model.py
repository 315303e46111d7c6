"""The Plan: everything that one sandbox is given. It is plain data, and nothing changes it once made."""

import os
import stat
import sys

from sandbox.git.repository import Repository
from sandbox.host.disk import Fact, Stamped
from sandbox.host.files import Status, is_within
from sandbox.host.lean import Iterable, Iterator, NamedTuple
from sandbox.policy.access import NONE, WRITE, Cursor, Rule, Rules
from sandbox.policy.model import BUILT_IN, Credential, Envelope, locate_line

BWRAP, LANDLOCK, SEATBELT = "bwrap", "landlock", "seatbelt"

# Where the command finds the files.
MOUNTED = "mounted"  # rebuilt and mounted at their own paths
COPIED = "copied"  # the workspace as a private copy at another path, the rest in place
IN_PLACE = "in-place"  # rules on the real tree

# What a node is.
WHOLE = "whole"  # the host's own directory or file, with one access throughout
SPLIT = "split"  # a directory rebuilt in the skeleton, holding only the nodes beneath it
LAYERED = "layered"  # a read-only WHOLE directory that also holds the nodes beneath it
COPY = "copy"  # a file or link copied into the skeleton
# Only where the layout has covers, beneath a WHOLE directory:
COVER = "cover"  # an empty, read-only file or directory, mounted over what is hidden
PARENT = "parent"  # a real directory on the way to a mount; if writable, it is pinned to its name
HELD = "held"  # a link that may not change, mounted on itself

# What a service is.
DIRECT = "direct"  # a host and port of `network`, for clients that know of no proxy
SOCKET, PORT, DEVICE = "socket", "port", "device"

DEEPEST = 200  # directories, in a path that is rebuilt
PRIVATE_DIRECTORIES = ("/tmp", "/var/tmp", "/dev/shm")

# A run's own directories have no path until it starts. In a Plan, a path in one begins with its name.
SKELETON, HOME, TMP = "$SKELETON", "$HOME", "$TMPDIR"
GIT = "$GIT"
MEMORY = "$MEMORY"  # a root that the keeper makes, which spares the disk some twenty names

# What sbx itself mounts in a run.
OWN = "/sbx-run"
PRIVATE_HOME = f"{OWN}/home"
COVERS = f"{OWN}/covers"  # an empty `file` and `directory`, for what must be covered again
# Where the backend mounts what is not the host's.
OWN_DIRECTORIES = ("/proc", "/dev", OWN)
PRIVATE, POINTER, INDEX = f"{GIT}/private", f"{GIT}/pointer", f"{GIT}/index"
MIRROR, PRIVATE_INSIDE = f"{GIT}/mirror", f"{OWN}/git"


class Request(NamedTuple):
    task: str
    cwd: str
    programs: tuple[str, ...] = ()  # the first word of each command
    stage: bool = False
    snapshot: bool = False  # for an approval
    in_place: bool = False  # the flag, for a backend without mounts; the key is the envelope's
    is_plugin: bool = False
    is_helper: bool = False  # the programs are sbx's own: they get no network, limit or toolchain
    projects: tuple[str, ...] | None = None  # of a session alone: other directories that commands may run in


class Host(NamedTuple):
    """What a backend's probe found. The default stands in where a report needs only the rules."""

    backend: str = BWRAP
    system: str = sys.platform
    program: str = ""  # bubblewrap
    landlock_abi: int = 9
    keeper_mounts: bool = False  # the keeper can make the mounts; otherwise bubblewrap does
    overlays: bool = False
    overlays_workspace: bool = False  # a writable one, of this workspace, with its top layer in the state
    why_unsupervised: str | None = None
    why_no_redirects: str | None = None  # under bubblewrap, which needs a supervisor for nothing else
    shares_loopback: bool = False  # Seatbelt was asked to open the host's


class Layout(NamedTuple):
    placement: str = MOUNTED
    staged: bool = False  # the writes are all or nothing, so no directory is live
    snapshot: bool = False  # the scopes in the workspace are copied, even where they could be bound
    layers: bool = False  # the backend can mount LAYERED nodes
    covers: bool = False  # `in_place` by mounts: a directory stays WHOLE, with mounts over its exceptions
    covers_sockets: bool = False  # among them the host's sockets, since Landlock cannot refuse them here
    throwaway: bool = False  # the workspace is scratch, so its write directories are copies too
    overlay: bool = False  # and if it is large, the host's tree shows through the skeleton


class Node(NamedTuple):
    path: str
    kind: str
    access: str
    rule: Rule | None  # the one that decides the access
    status: Status | None  # the host's; None where the host has nothing yet
    in_scope: bool = False  # the task's own scopes, and not only an addition, make it readable
    writable: bool = False  # a SPLIT directory that accepts changes
    private: bool = False  # one of PRIVATE_DIRECTORIES: writable, and what is left in it is dropped
    cause: Rule | None = None  # why a directory is SPLIT, unless the layout alone is why
    whiteouts: tuple[str, ...] | None = None  # in an overlay, it shows the host's names too, but for these

    @property
    def is_directory(self) -> bool:
        return self.status is None or stat.S_ISDIR(self.status.st_mode)

    def shows(self, path: str) -> bool:
        """Whether what the host has at `path` is seen, if this is the nearest node above it."""
        if self.whiteouts is None:
            return self.kind in (WHOLE, LAYERED)
        return path[len(self.path) + 1 :].partition("/")[0] not in self.whiteouts

    @property
    def is_live(self) -> bool:
        """Whether the command writes the host's own directory or file."""
        return self.kind == WHOLE and self.access == WRITE

    @property
    def is_socket(self) -> bool:
        return self.status is not None and stat.S_ISSOCK(self.status.st_mode)

    @property
    def is_link(self) -> bool:
        return self.status is not None and stat.S_ISLNK(self.status.st_mode)


def node_of(path: str, kind: str, cursor: Cursor, status: Status | None) -> Node:
    return Node(path, kind, cursor.access, cursor.rule, status, cursor.granted_by_policy)


def guarded_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    """Those without whose mount the command would get more than the rules allow."""
    real: dict[str, Node] = {}
    for node in nodes:
        outer = real.get(os.path.dirname(node.path)) if node.kind != PARENT else None
        if outer and (outer.access == WRITE or node.access == NONE or node.kind in (COVER, COPY)):
            yield node
        if node.kind in (WHOLE, PARENT):
            real[node.path] = node


class Walk(NamedTuple):
    """The directories that one search entered, without those that an earlier one had been through."""

    root: str
    stamps: tuple[Stamped, ...]
    sizes: tuple[int, ...]  # how many names each has
    outlines: tuple[str | None, ...]  # the names in each that matter; None if it cannot be listed


class Search(NamedTuple):
    """What was examined beneath the directories that are used whole."""

    patterns: tuple[str, ...] = ()  # looked for, besides hidden names and special files
    roots: tuple[str, ...] = ()
    found: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # not entered, unless it is a root too
    walks: tuple[Walk, ...] = ()
    counted: tuple[str, ...] = ()  # it mattered whether these hold many names
    owner: tuple[int, int] | None = None  # what is not this user's and group's was found too


class Mount(NamedTuple):
    source: str
    target: str
    writable: bool
    identity: tuple[int, int] | None = None  # the device and inode that the planner saw
    layered: bool = False  # an overlay: what the skeleton has at the target, above what the host has there


class PathRule(NamedTuple):
    """Landlock's rights on everything at and beneath a path."""

    path: str
    rights: int


class CallRule(NamedTuple):
    """One rule of a seccomp filter."""

    call: str
    errno: int  # 0 hands the call to the supervisor
    conditions: tuple[tuple[int, str, int, int], ...] = ()  # an argument, a comparison, and its operands


class Variable(NamedTuple):
    name: str
    value: str | None  # None passes the caller's on, so no secret is in a Plan
    source: str


class Endpoint(NamedTuple):
    """A way out of the run."""

    kind: str  # "proxy"
    hosts: tuple[str, ...]  # none listed is any public host
    credentials: tuple[Credential, ...] = ()  # names only; the proxy sets their variables to stand-ins


class Service(NamedTuple):
    """An endpoint besides the proxy."""

    kind: str
    entry: str
    target: str  # the host, or the real path of the socket or the device
    port: int = 0  # of a name, 0 is any
    addresses: tuple[str, ...] = ()  # what the run knows it by
    why_not: str | None = None  # it is not given


class Services(NamedTuple):
    """A task's services, and what they add to its rules and variables."""

    services: tuple[Service, ...] = ()
    rules: tuple[Rule, ...] = ()
    variables: tuple[Variable, ...] = ()


class GitView(NamedTuple):
    """The repository, of which the run is shown a private directory or index."""

    place: Repository
    program: str  # git, for sbx's own use
    writes: bool
    is_directory: bool  # whether `.git` is one
    stores: tuple[str, ...]  # of the real objects, which a run that `writes` reads
    submodules: tuple[Repository, ...] = ()  # of which a reader gets a private index too


class Plan(NamedTuple):
    policy_files: tuple[str, ...]  # the policy file, then those that it includes
    presets: tuple[str, ...]
    policy_sha256: str
    workspace: str
    envelope: Envelope
    request: Request
    host: Host
    home: str  # the real one
    rules: Rules
    toolchains: tuple[str, ...]
    agents: tuple[str, ...]  # the presets that the task extends, as `extends` names them
    arguments: tuple[tuple[str, tuple[str, ...]], ...]  # an entry program, and what goes before its own
    programs: tuple[tuple[str, str], ...]  # a command's first word, and the file to execute
    executables: tuple[str, ...] | None  # what `programs` leaves executable; None for everything
    variables: tuple[Variable, ...]  # without HOME, TMPDIR and SBX_RUN_ID, which belong to a run
    redirects: tuple[tuple[str, str], ...]  # a variable, and a name in the private HOME
    home_files: tuple[tuple[str, str], ...]  # a name in the private HOME, and its text
    endpoints: tuple[Endpoint, ...]
    layout: Layout
    new_directories: tuple[str, ...]  # made on the host, once every gate has passed
    nodes: tuple[Node, ...]  # each directory before what is in it
    python_path: tuple[str, ...] = ()  # copied sources that an editable install names by their real path
    shim_directories: tuple[str, ...] = ()  # whose scripts, once copied, must name the copy
    services: tuple[Service, ...] = ()
    mounts: tuple[Mount, ...] = ()
    in_memory: tuple[str, ...] = ()  # the nodes that are made in MEMORY alone, and not in the skeleton
    path_rules: tuple[PathRule, ...] = ()
    filters: tuple[tuple[CallRule, ...], ...] = ()
    narrowed: tuple[tuple[str, str], ...] = ()  # how, and where, path rules give less than the policy
    guarantees: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    search: Search = Search()
    earlier_search: Search = Search()  # for a layout that was tried first, and ruled out
    facts: tuple[Fact, ...] = ()
    git: GitView | None = None
    lists_changes: bool = True  # not in a large real tree, unless undo or evidence needs it

    @property
    def cwd(self) -> str:
        return self.request.cwd

    @property
    def environment(self) -> dict[str, str]:
        return {name: os.environ[name] if value is None else value for name, value, _ in self.variables}

    def given(self, *kinds: str) -> list[Service]:
        return [service for service in self.services if service.kind in kinds and not service.why_not]

    @property
    def stand_in_addresses(self) -> dict[str, str]:
        """Each name that the run's /etc/hosts gains, and its address there."""
        return {
            service.target: service.addresses[0]
            for service in self.given(DIRECT)
            if service.target not in ("localhost", *service.addresses)
        }

    @property
    def is_real_tree(self) -> bool:
        """Whether the key `in_place` took effect."""
        return self.layout.covers or (self.envelope.in_place and self.layout.placement == IN_PLACE)

    @property
    def whiteouts(self) -> list[str]:
        """The paths of the host's that the workspace's overlay leaves out."""
        return [f"{node.path}/{name}" for node in self.nodes for name in node.whiteouts or ()]

    @property
    def is_overlaid(self) -> bool:
        return self.layout.overlay and any(node.whiteouts is not None for node in self.nodes)

    @property
    def has_private_tmp(self) -> bool:
        return any(node.path == "/tmp" and node.private for node in self.nodes)

    @property
    def keeps_home(self) -> bool:
        """sbx's own programs never get it: they would obey the settings that a command left there."""
        return self.envelope.keep_home and not self.request.is_helper

    def program(self, name: str) -> str:
        return dict(self.programs)[name]

    @property
    def policy_path(self) -> str:
        return self.policy_files[0]

    @property
    def is_builtin(self) -> bool:
        return self.policy_path == BUILT_IN

    def at(self, line: int) -> str:
        return "the built-in task" if self.is_builtin else "{}:{}".format(*self.locate(line))

    def locate(self, line: int) -> tuple[str, int]:
        return locate_line((*self.policy_files, *self.presets), line)

    def is_rebuilt(self, path: str) -> bool:
        """Whether the command finds `path` in the skeleton rather than on the host."""
        placement = self.layout.placement
        return placement == MOUNTED or (placement == COPIED and is_within(path, self.workspace))
