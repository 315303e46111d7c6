"""Put sbx's hook into Claude Code's settings, and take it out again."""

import os
import shlex
from collections.abc import Sequence
from typing import Any

from sandbox.agents.clients.originals import Originals
from sandbox.agents.clients.settings import Settings
from sandbox.authoring.claude_settings import settings_files
from sandbox.authoring.client_files import read_text
from sandbox.authoring.client_servers import is_sbx
from sandbox.authoring.importers.settings import Files, merged
from sandbox.host.errors import SbxError
from sandbox.host.text import printable

_KEYS = ("hooks", "PreToolUse")


def install(path: str, project: str, argv: Sequence[str], *, dry_run: bool) -> str:
    """Returns the diff. An earlier hook of sbx's in that file is replaced."""
    file = Settings(path)
    _refuse_conflicts(path, project)
    originals = Originals()
    # Inside a sandbox sbx cannot start, and need not. The variable alone proves nothing, so the kernel must
    # also withhold the program, and a file of the state directory, which no task may read.
    witness = shlex.quote(originals.path)
    confined = f'{{ [ $? -gt 125 ] && [ -n "$SBX_RUN_ID" ] && ! true < {witness}; }} 2>/dev/null'
    # The client lets a call go ahead after any other status, and by default after a timeout.
    hook = {"type": "command", "command": f"{shlex.join(argv)} || {confined} || exit 2", "onFailure": "block"}
    group = {"matcher": "*", "hooks": [hook]}
    ours = _places(file)
    if len(ours) == 1 and _groups(file)[ours[0][0]] == group:
        return ""
    note = originals.get(path, _KEYS) if ours else _bare_parts(file)
    _remove(file, ours)
    file.append(_KEYS, group)
    if not dry_run:
        originals.keep(path, _KEYS, note or {})
        originals.save()
        file.save()
    return file.diff()


def uninstall(path: str, *, dry_run: bool) -> str:
    file = Settings(path)
    if not (ours := _places(file)):
        return ""
    _remove(file, ours)
    originals = Originals()
    note = originals.get(path, _KEYS) or {}
    if not _groups(file) and _KEYS[1] in note:
        file.remove(_KEYS)
    if not file.servers(_KEYS[:1]) and _KEYS[0] in note:
        file.remove(_KEYS[:1])
    if not dry_run:
        file.save()
        if "file" in note and (read_text(path) or "").strip() == "{}":
            os.unlink(path)
    return file.diff()


def _bare_parts(file: Settings) -> dict[str, str | None]:
    """What `install` is about to create, and `uninstall` may therefore remove."""
    absent = {
        "file": not os.path.lexists(file.path),
        _KEYS[0]: _KEYS[0] not in file.servers(()),
        _KEYS[1]: _KEYS[1] not in file.servers(_KEYS[:1]),
    }
    return {name: None for name in absent if absent[name]}


def _refuse_conflicts(path: str, project: str) -> None:
    files, paths = Files(None), settings_files(project)
    managed = files.main(*paths.managed)
    layers = [*files.main(*paths.user, *paths.project, *paths.local), *managed]
    for key, among in (("disableAllHooks", layers), ("allowManagedHooksOnly", managed)):
        if merged(among).get(key, bool) and path not in paths.managed:
            source = next(layer.path for layer in reversed(among) if layer.data.get(key))
            raise SbxError(
                f"{source} sets {key}, so Claude Code would not run the hook",
                "Remove that setting, or confine the whole agent: `sbx exec --preset claude-code -- claude`.",
            )
    for other in (layer.path for layer in layers if os.path.realpath(layer.path) != os.path.realpath(path)):
        if _places(Settings(other)):  # of two rewrites, either may win
            raise SbxError(
                f"{other} has a hook of sbx already",
                f"Replace it by adding --config {printable(shlex.quote(other))}, or uninstall it first.",
            )


def _groups(file: Settings) -> list[Any]:
    groups = file.servers(_KEYS[:1]).get(_KEYS[1], [])
    if not isinstance(groups, list):
        raise SbxError(f"{file.path}: hooks.PreToolUse must be a list", "Correct it, and try again.")
    return groups


def _places(file: Settings) -> list[tuple[int, int]]:
    """The group and the position in it of each hook of sbx's."""
    return [
        (number, position)
        for number, group in enumerate(_groups(file))
        if isinstance(group, dict) and isinstance(group.get("hooks"), list)
        for position, hook in enumerate(group["hooks"])
        if isinstance(hook, dict) and _is_ours(hook)
    ]


def _is_ours(hook: dict[str, Any]) -> bool:
    try:
        words = [hook["command"], *hook["args"]] if "args" in hook else shlex.split(hook["command"])
        return is_sbx(words[0]) and words[1:3] == ["hook", "claude-code"]
    except (LookupError, ValueError, TypeError, AttributeError):
        return False


def _remove(file: Settings, places: list[tuple[int, int]]) -> None:
    for number, position in reversed(places):
        is_alone = len(_groups(file)[number]["hooks"]) == 1
        file.remove_item((*_KEYS, number) if is_alone else (*_KEYS, number, "hooks", position))
