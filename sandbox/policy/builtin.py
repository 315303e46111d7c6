"""The task that runs where there is no policy, and the flags that adjust it."""

import os
import pwd
import stat
from collections.abc import Iterator, Mapping, Sequence

from sandbox.host import digest
from sandbox.host.disk import resolve
from sandbox.host.errors import SbxError
from sandbox.host.files import ancestors, is_within, relative_to
from sandbox.host.lean import Any, NamedTuple
from sandbox.host.secrets import is_secret_name
from sandbox.host.state import home, state_root
from sandbox.host.text import printable
from sandbox.policy.access import GUARD, Rules
from sandbox.policy.load import check_workspace, included_by, policy_from_document
from sandbox.policy.model import BUILT_IN, POLICY_NAMES, RUNS_LATER, Entry, Envelope, LiteralPath, Policy
from sandbox.policy.presets import PREFIX, check_preset
from sandbox.policy.scopes import Scopes

_HOMES = ("/home", "/Users")
_SYSTEM = ("/root", "/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/run", "/sys", "/usr", "/var")
# Like RUNS_LATER, which cannot grow without breaking released policies.
AGENT_SETTINGS = (
    *(".agents", ".gemini", ".opencode", "opencode.json", "opencode.jsonc"),
    *(".aider.conf.yml", ".aider.model.settings.yml", ".pi", ".omp"),
)
_FLAG_OF = {"network": "--net", "env": "--env", "secrets": "--env"}


class Flags(NamedTuple):
    read: Sequence[str] = ()
    write: Sequence[str] = ()
    read_only: bool = False
    net: Sequence[str] = ()
    env: Sequence[str] = ()
    preset: str | None = None


def project_of(start: str) -> str:
    """The top of the repository that `start` lies in, or else `start`."""
    top = _repository_of(start)
    if not top or _is_too_wide(top) or os.stat(top).st_mode & stat.S_ISVTX:  # anyone can make /tmp/.git
        return start
    return top if os.geteuid() == 0 or os.lstat(f"{top}/.git").st_uid in (0, os.geteuid()) else start


def builtin_policy(
    workspace: str,
    flags: Flags,
    toolchains: Sequence[str],
    dependencies: frozenset[str],
    moved: Mapping[str, str],
) -> Policy:
    """`dependencies` names the directories that hold installed packages.

    `moved` maps a vendor's host to the user's own gateway, which then gets that vendor's keys.
    """
    if _is_too_wide(workspace):
        raise SbxError(
            f"with no policy, sbx does not run in {workspace}: it holds far more than one project",
            "Change to a project's directory, or make a directory for this and work there.",
        )
    check_workspace(workspace)
    reads = [_path(text, "--read", workspace) for text in flags.read]
    writes = [_path(text, "--write", workspace) for text in flags.write]
    marker = f"{workspace}/.git"
    commits = marker in writes
    writes = [path for path in writes if path != marker]

    if flags.preset and flags.env:  # the preset's key already goes in, as a stand-in
        keys = _parsed(workspace, flags._replace(env=()), toolchains).task(flags.preset).secret_names
        flags = flags._replace(env=[name for name in flags.env if name not in keys])
    policy = _parsed(workspace, flags, toolchains)
    (envelope,) = policy.tasks.values()
    git = "write" if commits else envelope.git if envelope.git and not flags.read_only else "read"
    top = _repository_of(workspace)
    has_git = top == workspace or (top is None and git == "write")  # never one above, as of dotfiles
    inherited = [e for e in envelope.write_scope if not flags.read_only or e.text.startswith(("!", "/", "~"))]
    envelope = envelope._replace(
        read_scope=(*envelope.read_scope, *(_entry(path, workspace, envelope) for path in reads)),
        write_scope=(*inherited, *(_entry(path, workspace, envelope) for path in writes)),
        git=git if has_git else None,
        credentials=tuple(
            each._replace(host=moved.get(each.host, each.host)) for each in envelope.credentials
        ),
    )
    # Undo would not restore packages. A preset's agent installs them all the same.
    trees = [*writes, *(() if flags.read_only else [workspace])]
    guarded = {path for tree in trees for path in _guarded(tree, dependencies, packages=not flags.preset)}
    guarded.update(_included_in(trees, workspace, guarded))
    guarded.update(f"{workspace}/{name}" for name in AGENT_SETTINGS if trees)
    guarded.difference_update(f"{workspace}/{name}" for name in RUNS_LATER)  # every task has those
    sha256 = digest.sha256(ascii(envelope).encode()).hexdigest()
    policy = policy.with_task(envelope)._replace(sha256=sha256, guarded=tuple(sorted(guarded)))
    if writes:
        _check_writable(writes, Rules(Scopes(policy).rules(envelope)))
    return policy


def _check_writable(paths: Sequence[str], rules: Rules) -> None:
    """A flag that cannot take effect is refused now, and not when the command is half done."""
    for path in paths:
        blocker = rules.cursor(os.path.realpath(path)).write_blocker
        if blocker and blocker.effect != GUARD:
            why = f"the preset has '{blocker.text}'" if blocker.line else blocker.text
            raise SbxError(f"--write cannot grant {path}: {why}", "Leave it out, and change that yourself.")


def _parsed(workspace: str, flags: Flags, toolchains: Sequence[str]) -> Policy:
    """All but the paths pass the parser, as a policy's task does."""
    if flags.preset is not None:
        check_preset(flags.preset)
    secrets = [name for name in flags.env if name.isidentifier() and is_secret_name(name)]
    task: dict[str, Any] = {
        "task_class": flags.preset or BUILT_IN,
        "read_scope": ["**"],
        "write_scope": ["**"],
        "command_scope": ["*"],
        "toolchains": list(toolchains),
        "env": [entry for entry in flags.env if entry not in secrets],
        "secrets": secrets,
        "network": list(flags.net),
        "in_place": True,
        "undo": True,
    }
    task |= {"external_side_effect": "allowed"} if flags.net else {}
    task |= {"extends": [PREFIX + flags.preset]} if flags.preset else {}
    try:
        return policy_from_document({"routing_policy": [task]}, BUILT_IN, workspace)
    except SbxError as error:
        cause, fix = error.cause.partition(": ")[2] or error.cause, error.fix
        for key, flag in _FLAG_OF.items():
            cause, fix = (text.replace(f" in {key}", f" in {flag}") for text in (cause, fix))
        raise SbxError(cause, fix.replace(" from env", " from --env")) from None


def _repository_of(start: str) -> str | None:
    return next((up for up in (start, *ancestors(start)) if os.path.lexists(f"{up}/.git")), None)


def _is_too_wide(directory: str) -> bool:
    """Whether it is a home, lies above one, or is the system's."""
    homes = [home(), *_HOMES]
    for uid in {os.geteuid(), os.stat(directory).st_uid}:
        try:
            homes.append(pwd.getpwuid(uid).pw_dir)
        except KeyError:
            continue
    return (
        any(is_within(os.path.realpath(path), directory) for path in homes if os.path.isabs(path))
        or directory in map(os.path.realpath, _SYSTEM)
        or os.path.dirname(directory) in map(os.path.realpath, _HOMES)
    )


def _path(text: str, flag: str, workspace: str) -> str:
    """Absolute. It ends in a slash if it is a directory to be made."""
    if not text:
        raise SbxError(f"{flag} was given an empty path", "Name a file or a directory.")
    given = os.path.join(os.getcwd(), text if os.path.lexists(text) else os.path.expanduser(text))
    real, links = resolve(given)
    for link in (link for link in links if is_within(link, workspace)):
        raise SbxError(
            f"{flag} {text} goes through the link {link}, which an earlier run could have made",
            f"If you mean {printable(real)}, name that.",
        )
    if is_within(real, state_root()):
        raise SbxError(f"{flag} {text} is in sbx's state directory, which no run reaches", "Leave it out.")
    if flag == "--read" and not os.path.exists(real):
        raise SbxError(f"--read {text} does not exist", "Name a file or a directory; * is no wildcard here.")
    if flag == "--write" and os.path.isdir(real) and _is_too_wide(real):
        raise SbxError(f"--write {text} holds far more than undo can save", "Name a directory in it.")
    path = real if ".." in given.split("/") else os.path.normpath(given)  # the command may use the same links
    return f"{path}/" if text.endswith("/") and not os.path.exists(real) else path


def _entry(path: str, workspace: str, envelope: Envelope) -> Entry:
    text = f"./{relative_to(path, workspace)}" if is_within(path, workspace) else path
    if any(char in text for char in "*?{") or text != text.strip():
        return LiteralPath(path, envelope.line)
    return Entry(text, envelope.line)


def _included_in(trees: Sequence[str], workspace: str, guarded: set[str]) -> list[str]:
    """The files in the writable trees that a policy in them, or around them, includes."""
    trees = [os.path.realpath(tree) for tree in trees]
    around = {up for place in (workspace, *trees) for up in (place, *ancestors(place))}
    policies = {f"{directory}/{name}" for directory in around for name in POLICY_NAMES}
    policies.update(path for path in guarded if os.path.basename(path) in POLICY_NAMES)
    files = (file for policy in policies for file in included_by(policy))
    return [file for file in files if any(is_within(file, tree) for tree in trees)]


def _guarded(tree: str, dependencies: frozenset[str], *, packages: bool) -> Iterator[str]:
    """In a writable tree: policies, installed packages, and the guarded names of each repository."""
    tree = os.path.realpath(tree)
    for directory, directories, names in os.walk(tree):
        yield from (f"{directory}/{name}" for name in POLICY_NAMES if name in names)
        if os.path.basename(directory) in dependencies or "pyvenv.cfg" in names:
            directories.clear()
            if packages and directory != tree:
                yield directory
        elif ".git" in directories or ".git" in names:
            directories[:] = [name for name in directories if name != ".git"]
            yield from (f"{directory}/{name}" for name in (*RUNS_LATER, *AGENT_SETTINGS))
