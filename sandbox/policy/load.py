"""Find the policy that governs a directory, and decide whether it can be trusted."""

import os
import stat

from sandbox.host import lean_contextlib as contextlib
from sandbox.host.cache import code_beside, holds_token, recall, store
from sandbox.host.disk import Disk, resolve
from sandbox.host.errors import SbxError, describe
from sandbox.host.files import ancestors, closing, is_within, relative_to
from sandbox.host.lean import TYPE_CHECKING, Any
from sandbox.host.state import home, state_root
from sandbox.host.text import printable
from sandbox.policy.include import LARGEST_FILE, File, Reader, digest_of, gather
from sandbox.policy.model import (
    POLICY_NAMES,
    Command,
    Credential,
    Entry,
    Envelope,
    Limits,
    Plugin,
    Policy,
    locate_line,
)
from sandbox.policy.presets import preset_files

if TYPE_CHECKING:
    from sandbox.policy.scopes import Scopes

_AGENT_SETTINGS = (".claude", ".codex")


def load_policy(
    path: str | os.PathLike[str] | None = None,
    *,
    workspace: str | os.PathLike[str] | None = None,
    sha256: str | None = None,
) -> Policy:
    """The policy at `path`, or the nearest one at or above the workspace or the current directory."""
    start = os.path.realpath(workspace) if workspace else current_directory()
    if not os.path.isdir(start):
        raise SbxError(f"the workspace {start} is not a directory", "Correct --workspace.")
    if path:
        file, root = os.path.abspath(path), start
    else:
        file = find_policy(start)
        root = start if workspace else os.path.dirname(file)
    check_workspace(root)
    content = _read(file, check_owner=not path)
    files = gather(file, content, lambda included: _read(included, check_owner=not path))
    if sha256 is not None:
        _check_pin(files, sha256)
    if not path:
        _check_not_planted(files)
    policy = _policy(files, root)
    check_includes(policy)
    return policy


def read_file(path: str) -> bytes:
    return _read(path, check_owner=False)


def policy_from_bytes(content: bytes, path: str, workspace: str, read: Reader = read_file) -> Policy:
    """`read` gives the content of each file that it includes."""
    return _policy(gather(path, content, read), workspace)


def _policy(files: list[File], workspace: str, *, holds_secret: bool = False) -> Policy:
    sha256 = digest_of(files)
    presets = [(file, os.stat(file).st_ctime_ns) for file in preset_files().values()]
    numbering = [file.content is None for file in files]
    key = "policy", code_beside(__file__), presets, numbering, sha256
    if (data := recall(key)) is None:
        from sandbox.policy.parse import parse_policy  # brings PyYAML, which a warm start avoids

        data = parse_policy(files[0].path, files[0].content or b"", [file[:2] for file in files[1:]])
        if not (holds_secret or holds_token(data)):
            store(key, data)
    return Policy(
        files[0].path,
        workspace,
        sha256,
        tasks={task["task_class"]: _envelope(task) for task in data["tasks"]},
        owners=data["owners"],
        plugins={plugin["name"]: Plugin(**plugin) for plugin in data["plugins"]},
        included=tuple(Entry(file.path, file.line) for file in files[1:]),
        presets=data["presets"],
        default_task=data["default_task"],
        origins=data["origins"],
    )


def policy_from_document(document: dict[str, Any], path: str, workspace: str) -> Policy:
    """The policy that a file at `path` would be, if it held `document`."""
    import json
    import re

    # JSON is YAML, but for a few characters that YAML refuses, or takes for the end of a line.
    text = json.dumps(document, ensure_ascii=False)
    text = re.sub(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda char: ascii(char[0])[1:-1], text)
    # No file has these values, and any of them may be a secret.
    holds_secret = any("=" in entry for task in document["routing_policy"] for entry in task.get("env", ()))
    return _policy(gather(path, os.fsencode(text), read_file), workspace, holds_secret=holds_secret)


def current_digest(path: str) -> str:
    """What `Policy.sha256` would be, if the policy were loaded now."""
    return digest_of(gather(path, read_file(path), read_file))


def included_by(path: str) -> list[str]:
    """Each file that the policy at `path` includes, and the links on their way.

    A broken policy counts too, as far as it can be read: whoever repairs it chooses what it grants.
    """
    files: list[str] = []

    def read(file: str) -> bytes:
        files.append(file)
        return read_file(file) if os.path.isfile(file) else b""

    with contextlib.suppress(SbxError):
        files += [file.path for file in gather(path, read_file(path), read)[1:] if file.content is None]
    return [place for chain in map(resolve, files) for place in (chain.path, *chain.links)]


def _envelope(task: dict[str, Any]) -> Envelope:
    typed: dict[str, Any] = {
        key: tuple(map(Entry._make, task.get(key, ()))) for key in ("read_scope", "write_scope", "scratch")
    }
    typed["command_scope"] = tuple(map(Command._make, task.get("command_scope", ())))
    typed["credentials"] = tuple(Credential(**keys) for keys in task.get("credentials", ()))
    typed["limits"] = Limits(**task.get("limits", {}))
    return Envelope(**task | typed)


def current_directory() -> str:
    try:
        return os.getcwd()
    except OSError:
        raise SbxError("the current directory no longer exists", "Change to one that does.") from None


def find_policy(start: str) -> str:
    for directory in (start, *ancestors(start)):
        found = _policies_in(directory)
        if len(found) > 1:
            raise SbxError(f"{directory} has both sbx.yaml and sbx.yml", "Keep one of them.")
        if found:
            return found[0]
    raise SbxError(
        f"no sbx.yaml at or above {start}",
        "Run `sbx init` to write one, or name one with --policy. `sbx exec` with no --task needs none.",
    )


def _policies_in(directory: str) -> list[str]:
    return [path for name in POLICY_NAMES if os.path.lexists(path := os.path.join(directory, name))]


def check_workspace(workspace: str) -> None:
    settings = [os.path.realpath(f"{home()}/{name}") for name in _AGENT_SETTINGS]
    if workspace in ("/", home(), *settings) or is_within(workspace, state_root()):
        raise SbxError(
            f"{workspace} cannot be a workspace: it holds far more than one project",
            "Run sbx in a project's directory, or name one with --workspace.",
        )


def _read(path: str, *, check_owner: bool) -> bytes:
    try:
        with closing(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as descriptor:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise SbxError(f"the policy {path} is not a regular file", "Name an sbx.yaml file.")
            with open(descriptor, "rb", closefd=False) as file:
                content = file.read(LARGEST_FILE + 1)
        owners = {status.st_uid, os.lstat(path).st_uid}
    except OSError as error:
        raise SbxError(
            f"cannot read the policy {describe(error)}", "Check its path and permissions."
        ) from None
    if check_owner and os.geteuid() != 0 and (strangers := owners - {0, os.geteuid()}):
        raise SbxError(
            f"{path} belongs to another user (uid {strangers.pop()})",
            "If you trust it, name the policy with --policy, or change its owner.",
        )
    return content


def _included_at(files: list[File], file: File) -> str:
    return "{}:{}".format(*locate_line([each.path for each in files], file.line))


def _check_pin(files: list[File], pinned: str) -> None:
    if (actual := digest_of(files)) != pinned.strip().lower():
        covered = [
            "\n  " + printable(f"{_included_at(files, file)} includes {file.path}") for file in files[1:]
        ]
        raise SbxError(
            f"{files[0].path} has the SHA-256 {actual}, not the pinned {pinned}",
            "Review the change to the policy, then update --policy-sha256."
            + "".join([" The digest covers each included file too:", *covered] if covered else []),
        )


def _scopes_of(policy: Policy) -> "Scopes":
    from sandbox.policy.scopes import Scopes  # a policy that stands alone does without

    return Scopes(policy)


def _writer(scopes: "Scopes", file: str) -> tuple[str, str] | None:
    """A task that could write `file` or a link on the way to it, and which of those."""
    chain = resolve(file)
    return next(
        ((task, path) for path in (chain.path, *chain.links) if (task := scopes.writer_of(path))), None
    )


def check_includes(policy: Policy) -> None:
    """A run could not write an included file anyway, but a scope that says it could is a mistake."""
    if not policy.included:
        return
    scopes = _scopes_of(policy._replace(included=()))
    for file, line in policy.included:
        if found := _writer(scopes, file):
            task, path = found
            raise SbxError(
                f"{policy.at(line)}: the included {file} is refused: "
                f"the task '{task}' ({policy.at(policy.tasks[task].line)}) can write it",
                f'Add "!{printable(relative_to(path, policy.workspace))}" to that write_scope, '
                "or move the file.",
            )


def includes_written_by(policy: Policy, task: str) -> list[str]:
    """The included files, and the links on their way, that one task's write scope reaches."""
    scopes = _scopes_of(policy._replace(included=(), tasks={task: policy.tasks[task]}))
    chains = map(resolve, policy.files[1:])
    return [path for chain in chains for path in (chain.path, *chain.links) if scopes.writer_of(path)]


def _check_not_planted(files: list[File]) -> None:
    """A task of a policy further up could have written one of these, to widen its next run."""
    own = files[0].path
    outers: dict[str, Scopes] = {}
    for file in files:
        where = f"{_included_at(files, file)}: " if file.line else ""
        # An included file has no part in the search, so policies of its own may lie around it.
        places = (own, file.path, os.path.realpath(file.path)) if file.line else (own,)
        directories = dict.fromkeys(directory for place in places for directory in ancestors(place))
        for path in (path for directory in directories for path in _policies_in(directory) if path != own):
            try:
                if path not in outers:
                    outers[path] = _scopes_of(policy_from_bytes(read_file(path), path, os.path.dirname(path)))
            except SbxError as error:
                raise SbxError(
                    f"{where}cannot tell whether a task could have written {file.path}: {error.cause}",
                    "Repair that policy, or name this one with --policy.",
                ) from None
            if found := _writer(outers[path], file.path):
                raise SbxError(
                    f"{where}{file.path} is refused: the task '{found[0]}' of {path} can write it",
                    "Exclude it from that write_scope, or choose a policy with --policy and --workspace.",
                )


def undefined_resources(policy: Policy, envelope: Envelope, disk: Disk | None = None) -> list[Entry]:
    """Entries that read as a resource's name, but name neither a resource nor a file."""
    return [
        entry
        for entry in (*envelope.read_scope, *envelope.write_scope, *envelope.scratch)
        if " " in entry.text
        and not set("/*?{") & set(entry.text)
        and not (disk or Disk()).kind(f"{policy.workspace}/{entry.text.removeprefix('!')}")
    ]


def check_resources(policy: Policy, envelope: Envelope, disk: Disk | None = None) -> None:
    for entry in undefined_resources(policy, envelope, disk):
        name = entry.text.removeprefix("!")
        raise SbxError(
            f"{policy.at(entry.line)}: '{name}' names neither a resource nor a file",
            f'Define it at the top level: resources: {{"{name}": ["path/**"]}}.\n'
            f'For a new file, write "./{name}".',
        )
