"""Add what a tool's settings grant to a policy. What the policy already has stays."""

import importlib
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sandbox.authoring.client_servers import Unusable, is_sbx, server_from
from sandbox.authoring.edit import Draft
from sandbox.authoring.importers.grants import Grants, LeftOut
from sandbox.authoring.importers.settings import Files, Settings
from sandbox.authoring.importers.wildcards import loosened, may_overlap
from sandbox.authoring.yaml_text import Value
from sandbox.host.errors import SbxError
from sandbox.host.files import is_within
from sandbox.host.text import printable
from sandbox.policy.access import is_hidden_name

SOURCES = ("claude-code", "codex", "sandbox-runtime", "hermes", "openclaw", "pi", "oh-my-pi")
MOST_SERVERS = 100
_DOWNLOADERS = ("npx", "uvx", "bunx", "pnpx", "pipx")


class FoundServer(NamedTuple):
    name: str
    entry: Settings
    enabled: bool = True
    tools: Sequence[str] | None = None  # None is every tool
    blocked_tools: Sequence[str] = ()


class Imported(NamedTuple):
    read: list[str]
    tasks: list[str]
    plugins: list[str]
    left_out: list[LeftOut]


def import_into(
    draft: Draft, source: str, workspace: str, *, file: str | None, migrate_secrets: bool
) -> Imported:
    files, grants = Files(file), Grants(workspace)
    module = importlib.import_module(f"sandbox.authoring.importers.{source.replace('-', '_')}")
    servers: list[FoundServer] = module.read(files, grants)
    if not files.found:
        raise SbxError(
            f"found no settings of {source}",
            "Name its file with --from. These were tried:"
            + "".join(f"\n  {printable(path)}" for path in files.tried),
        )
    if len(servers) > MOST_SERVERS:
        raise SbxError(f"the settings have more than {MOST_SERVERS} servers", "Import a part, with --from.")
    result = Imported(files.found, [], [], grants.left_out)

    def add_task(name: str, keys: Mapping[str, Value], comment: str) -> bool:
        task, present = {"task_class": name, **keys}, draft.tasks.get(name)
        if draft.is_included("tasks", name):
            grants.leave(f"the task {name}", "an included file has one of that name")
            return False
        if present is None:
            draft.add_task(task, [comment])
            result.tasks.append(name)
        elif present != task:
            grants.leave(f"the task {name}", "the policy has another of that name; rename it to import again")
        return present in (None, task)

    task = grants.task()
    if task:
        add_task(source, task, f"From the settings of {source}.")
    scope = task.get("read_scope", [])
    for server in servers:
        name = f"mcp-{server.name}"
        try:
            keys, plugin, needs = _plugin(server, grants, scope, migrate_secrets)
        except Unusable as reason:
            grants.leave(f"the server {server.name}", str(reason))
            continue
        present = (draft.data.get("plugins") or {}).get(server.name)
        if present == plugin:
            _add_secrets(draft, name, keys.get("secrets", []))
        elif present or draft.is_included("plugins", server.name):
            grants.leave(f"the server {server.name}", "the policy has another plugin of that name")
        elif add_task(name, keys, f"For the plugin {server.name}. Grant what it needs."):
            draft.set_plugin(server.name, plugin)
            result.plugins.append(server.name)
            grants.left_out += needs
    return result._replace(left_out=list(dict.fromkeys(grants.left_out)))


def _add_secrets(draft: Draft, task: str, names: list[str]) -> None:
    """For a server that was imported before, without --migrate-secrets."""
    kept = draft.entries(task, "secrets")
    if new := [name for name in names if name not in (*kept, *draft.entries(task, "env"))]:
        draft.set_task_key(task, "secrets", kept + new)


def _plugin(
    found: FoundServer, grants: Grants, scope: Value, migrate_secrets: bool
) -> tuple[dict[str, list[str]], dict[str, Value], list[LeftOut]]:
    """The keys of the server's task, the plugin, and what the user still has to supply."""
    if not found.enabled:
        raise Unusable("the source does not enable it")
    if not re.fullmatch(r"[^\s]([^\n]{0,200}[^\s])?", found.name) or not found.name.isprintable():
        raise Unusable("its name cannot be a task's")
    server = server_from(found.entry.data, grants.workspace)
    program = os.path.basename(server.command[0])
    if is_sbx(program):
        raise Unusable("it already runs under sbx")
    plugin: dict[str, Value] = {"task": f"mcp-{found.name}", "command": list(server.command)}
    needs = []

    def need(what: str, why: str) -> None:
        needs.append(LeftOut(f"{what} of the server {found.name}", why))

    if found.tools is not None:
        blocked = [loosened(tool) for tool in found.blocked_tools]
        tools = [tool.strip() for tool in found.tools if tool.strip()]
        plugin["tools"] = kept = [t for t in tools if not any(may_overlap(loosened(t), b) for b in blocked)]
        if lost := [tool for tool in tools if tool not in kept]:
            need(f"the tools {', '.join(lost)}", "they would also allow one that the source withholds")
        if not kept:
            raise Unusable("none of its tools is allowed")
    elif found.blocked_tools:
        raise Unusable("the source withholds some of its tools, and `tools` can only list the allowed ones")

    paths = [grants.absolute(word) for word in server.command[1:] if word and not set("*?{\\") & set(word)]
    paths = [path for path in paths if os.path.exists(path)]
    inside = [
        path
        for path in paths
        if is_within(path, grants.workspace) and not any(map(is_hidden_name, path.split("/")))
    ]
    exclusions = [e for e in scope if isinstance(e, str) and e[0] == "!"] if isinstance(scope, list) else []
    keys = {
        "read_scope": [*map(grants.entry, inside), *exclusions] if inside else [],
        "env": list(server.env),
        "secrets": list(server.secrets) if migrate_secrets else [],
    }
    if server.env:
        need(f"the values of {', '.join(server.env)}", "only names are copied; set them where sbx starts")
    if server.secrets:
        why = "set them where sbx starts" if migrate_secrets else "--migrate-secrets adds their names"
        need(f"the secrets {', '.join(server.secrets)}", f"values are never copied; {why}")
    if program in _DOWNLOADERS:
        need("the download", f"{program} has no network here; install the server, and name its program")
    need(
        "the writes, hosts and outside paths", f"the source does not list them; add them to {plugin['task']}"
    )
    return {key: value for key, value in keys.items() if value}, plugin, needs
