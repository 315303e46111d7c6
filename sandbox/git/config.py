"""git's settings, read without running git. Every include is followed, whatever its condition."""

import os
from collections.abc import Iterable, Iterator

from sandbox.git.layout import common_directory, git_directory, working_tree
from sandbox.host.disk import Disk

_MOST_FILES = 100
# Those of githooks(5) that git runs in a working tree.
_HOOKS = """
    applypatch-msg commit-msg fsmonitor-watchman post-applypatch post-checkout post-commit post-index-change
    post-merge post-receive post-rewrite post-update pre-applypatch pre-auto-gc pre-commit pre-merge-commit
    pre-push pre-rebase pre-receive prepare-commit-msg proc-receive push-to-checkout reference-transaction
    sendemail-validate update
"""
# A section's head, a key with its value, or a comment. The syntax is that of git-config(1).
_ITEM = r"""(?sx)
    \[\s*(?P<section>[\w.-]+)(?:\s+"(?:\\.|[^"\\\n])*")?\s*\]
  | (?P<key>[A-Za-z][\w-]*)[ \t]*(?:=[ \t]*(?P<value>(?:\\.|"(?:\\.|[^"\\\n])*"|[^"\\\n\#;])*))?
  | [\#;][^\n]*
"""
_ESCAPES = {"n": "\n", "t": "\t", "b": "\b", "\n": ""}


def users_settings(home: str, disk: Disk) -> list[str]:
    folder = disk.variable("XDG_CONFIG_HOME") or f"{home}/.config"
    return [f"{home}/.gitconfig", f"{folder}/git/config"]


def included_by(paths: Iterable[str], disk: Disk) -> list[str]:
    """The files that these settings include, at any depth. They need not exist."""
    found = list(paths)
    given = len(found)
    for path in found:
        for section, key, value in _paths_in(path, disk):
            included = os.path.join(os.path.dirname(path), value)
            is_include = section in ("include", "includeif") and key == "path"
            if is_include and included not in found and len(found) < _MOST_FILES:
                found.append(included)
    return found[given:]


def trusted_places(workspace: str, home: str, disk: Disk) -> Iterator[tuple[str, str]]:
    """Where git on the host takes hooks or further settings from, each with the setting that says so."""
    top = working_tree(workspace, disk)
    directory = top and git_directory(top, disk)
    if not top or not directory:
        return
    named = filter(None, map(disk.variable, ("GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL")))
    own = [f"{common_directory(directory, disk)}/config", f"{directory}/config.worktree"]
    settings = ["/etc/gitconfig", *map(disk.absolute, named), *users_settings(home, disk), *own]
    included = included_by(settings, disk)
    yield from ((path, "include.path") for path in included)
    for path in (*settings, *included):
        for section, key, value in _paths_in(path, disk):
            if (section, key) == ("core", "hookspath"):
                hooks = os.path.join(top, value)
                is_root = disk.resolve(hooks).path == workspace  # which cannot be guarded whole
                places = [f"{hooks}/{name}" for name in _HOOKS.split()] if is_root else [hooks]
                yield from ((place, "core.hooksPath") for place in places)


def without_secrets(content: bytes) -> bytes:
    """A file of settings, less its logins in URLs, its HTTP headers and its passwords."""
    import re

    from sandbox.git.settings import without_credentials
    from sandbox.host.secrets import is_secret_in_git

    def kept(item: re.Match[str]) -> str:
        is_free_text = (item["key"] or "helper").lower() == "helper"  # a comment, or a script
        words = item[0] if is_free_text else item["key"]
        return "" if not item["section"] and is_secret_in_git(words) else item[0]

    plain = os.fsdecode(content).replace("\r\n", "\n")
    scrubbed = without_credentials(re.sub(_ITEM, kept, plain))
    return content if scrubbed == plain else os.fsencode(scrubbed)


def _paths_in(path: str, disk: Disk) -> Iterator[tuple[str, str, str]]:
    """The section, key and value of each setting that names a path."""
    content = disk.content(disk.resolve(path).path) or b""
    if b"path" not in content.lower():  # spares most launches the compiling of the expression
        return
    import re

    section = ""
    for item in re.finditer(_ITEM, os.fsdecode(content).replace("\r\n", "\n")):
        section = (item["section"] or section).lower()
        if item["value"] and item["key"].lower().endswith("path") and "\0" not in item["value"]:
            value = re.sub(
                r'(?s)\\(.)|"', lambda it: _ESCAPES.get(it[1], it[1] or ""), item["value"].rstrip()
            )
            yield section, item["key"].lower(), disk.with_home(value)
