"""Edit a policy's text. Comments, order, style, line ends and a BOM stay as they are.

Every edit is parsed again: the result must be a valid policy that differs by that edit alone.
"""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import yaml

from sandbox.authoring.client_files import read_text
from sandbox.authoring.spelling import pattern_entry
from sandbox.authoring.user_files import BOM, save, unified_diff
from sandbox.authoring.yaml_text import Value, YamlText, block_lines, with_key
from sandbox.host.errors import SbxError
from sandbox.host.state import home
from sandbox.host.text import printable
from sandbox.policy.document import Node, read_document
from sandbox.policy.include import File, digest_of, gather
from sandbox.policy.load import check_includes, includes_written_by, policy_from_bytes, read_file
from sandbox.policy.model import Policy
from sandbox.policy.trust import record_own_edit

_TASKS = "routing_policy"


class Draft:
    """A policy's text, with the edits made so far. Nothing is written before `save`."""

    def __init__(self, path: str, original: str | None, workspace: str | None = None) -> None:
        """`original` is None for a policy that does not exist yet; `add_task` starts it."""
        self.path = path
        self.workspace = workspace or os.path.dirname(path)
        self.original = original
        self.text = original or ""

    @classmethod
    def open(cls, path: str, workspace: str | None = None) -> "Draft":
        draft = cls(path, read_text(path), workspace)
        if draft.original is not None:
            check_includes(draft._load(draft.original))
        return draft

    def _load(self, text: str) -> Policy:
        return policy_from_bytes(text.encode(), self.path, self.workspace)

    @property
    def data(self) -> dict[str, Any]:
        """The policy as written: dictionaries, lists and strings, with aliases resolved."""
        return dict(_plain(read_document(self.path, self.text.encode()))) if self.text else {}

    @property
    def tasks(self) -> dict[str, dict[str, Any]]:
        return {task["task_class"]: task for task in _listed(self.data.get(_TASKS))}

    def is_included(self, kind: Literal["tasks", "plugins"], name: str) -> bool:
        """Whether an included file defines that name."""
        own = self.tasks if kind == "tasks" else self.data.get(kind) or {}
        return "include" in self.data and name not in own and name in getattr(self._load(self.text), kind)

    def entries(self, task: str, key: str) -> list[str]:
        """A key that takes a list, as written: one string stands for a list of one."""
        return _listed(self.tasks.get(task, {}).get(key))

    def set_task_key(self, task: str, key: str, value: Value) -> None:
        """In a list, the entries that stay keep their comments."""
        if task not in self.tasks:
            refuse_included_task(self._load(self.text), task)
        self._set_task_key(task, key, value)
        self._spare_included(task)

    def _spare_included(self, task: str) -> None:
        """A policy does not load while a task can write a file that it includes."""
        policy = self._load(self.text)
        if paths := includes_written_by(policy, task):
            exclusions = dict.fromkeys(f"!{pattern_entry(path, self.workspace, home())}" for path in paths)
            self._set_task_key(task, "write_scope", [*self.entries(task, "write_scope"), *exclusions])

    def _set_task_key(self, task: str, key: str, value: Value) -> None:
        data, index = self.data, list(self.tasks).index(task)
        keys = _listed(data[_TASKS])[index]
        old, keys[key] = keys.get(key), value
        place = (_TASKS, index) if isinstance(data[_TASKS], list) else (_TASKS,)
        self._change(data, lambda text: with_key(text, place, key, old, value))

    def add_task(self, task: Mapping[str, Value], comments: Sequence[str] = ()) -> None:
        name = str(task["task_class"])
        if self.is_included("tasks", name):
            policy = self._load(self.text)
            raise SbxError(
                f"{policy.at(policy.tasks[name].line)}: an included file has the task '{name}' already",
                "Rename it there, or take that file out of `include`.",
            )
        data, notes = self.data, [printable(comment) for comment in comments]
        data[_TASKS] = [*_listed(data.get(_TASKS)), task]

        def edit(text: str) -> str:
            if not text:
                lines = [*(f"# {note}" for note in notes), *block_lines(None, task, 2)]
                return f"{_TASKS}:\n" + "".join(f"  {line}\n" for line in lines)
            if not self.tasks:  # all are in included files
                return with_key(text, (), _TASKS, None, [task])
            document = YamlText(text)
            return document.append(document.find((_TASKS,)), None, task, notes)

        self._change(data, edit)
        self._spare_included(name)

    def set_plugin(self, name: str, plugin: Mapping[str, Value]) -> None:
        """Add the plugin, or replace the one of that name."""
        data = self.data
        others = data.get("plugins") or {}
        data["plugins"] = plugins = others | {name: plugin}
        if others:
            self._change(data, lambda text: with_key(text, ("plugins",), name, None, plugin))
        else:
            self._change(data, lambda text: with_key(text, (), "plugins", None, plugins))

    def diff(self) -> str:
        return unified_diff(self.original or "", self.text, os.path.basename(self.path))

    def save(self) -> None:
        if self.text == self.original:
            return
        if read_text(self.path) != self.original:
            raise SbxError(f"{self.path} changed meanwhile, so it was left alone", "Run the command again.")
        check_includes(self._load(self.text))
        # One reading for both digests, so that a change to an included file never passes for this edit.
        included = gather(self.path, self.text.encode(), read_file)[1:]
        old, new = (
            digest_of([File(self.path, text.encode()), *included])
            for text in (self.original or "", self.text)
        )
        save(self.path, self.text)
        record_own_edit(os.path.abspath(self.path), old, new)
        self.original = self.text

    def _change(self, expected: dict[str, Any], edit: Callable[[str], str]) -> None:
        body = self.text.removeprefix(BOM)
        with contextlib.suppress(yaml.YAMLError, LookupError):
            text = self.text.removesuffix(body) + edit(body)
            try:
                found = _plain(read_document(self.path, text.encode()))
            except SbxError:
                found = None
            if found == _as_written(expected):
                self._load(text)
                self.text = text
                return
        raise SbxError(
            f"cannot edit {self.path} without changing something else in it",
            "Write out what this part shares through an anchor (&name, *name), and make routing_policy"
            " a list; or edit the file yourself.",
        )


def refuse_included_task(policy: Policy, task: str) -> None:
    """Other policies may include the same file, so sbx edits only the policy file."""
    if task in policy.tasks and policy.locate(line := policy.tasks[task].line)[0] != policy.path:
        raise SbxError(
            f"{policy.at(line)}: the task '{task}' is in an included file, which sbx does not edit",
            f"Add a task to {printable(policy.path)} with `extends: {task}`, and name that one.",
        )


def _plain(node: Node) -> Any:
    if node.is_list:
        return [_plain(item) for item in node.items()]
    if isinstance(node.raw, yaml.MappingNode):
        return {key: _plain(value) for key, value in node.mapping("the policy").items()}
    return None if node.is_null else node.text("a value")


def _as_written(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_written(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_written(item) for item in value]
    return None if value is None else str(value)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
