import json
import os
import random

import pytest
import yaml

from sandbox.authoring.edit import Draft
from sandbox.host.errors import SbxError

BLOCK = """\
# Règles 🙂
routing_policy:
  - task_class: one  # first
    read_scope:
      - src/**  # the code
      # about tests
      - tests/**
    write_scope: ["out/**"]  # reports
    env:
    manual: |
      a step

  # second
  - task_class: two
    read_scope: [
      "a",  # why a
      "b"  # why b
    ]
# the end
"""
DATA = yaml.safe_load(BLOCK)
STYLES = {
    "block": BLOCK,
    "windows": "\ufeff" + BLOCK.replace("\n", "\r\n"),
    "no final newline": BLOCK.removesuffix("\n# the end\n"),
    "indentless": yaml.safe_dump(DATA),
    "flow": yaml.safe_dump(DATA, default_flow_style=True),
    "json": json.dumps(DATA),
    "json with tabs": json.dumps(DATA, indent="\t"),
}
WORDS = ["src/**", "tests/**", "a", "b", "!x", "*.md", "true", "é 🙂", "a: #b", 'q"', "l\u2028s", "x" * 90]


@pytest.fixture(autouse=True)
def private_state(tmp_path, monkeypatch):
    monkeypatch.setenv("SBX_STATE_DIR", str(tmp_path / "state"))


def test_a_list_keeps_the_comments_of_the_entries_that_stay():
    draft = Draft("sbx.yaml", BLOCK)
    draft.set_task_key("one", "read_scope", ["src/**", "tests/**", "lib/**"])
    draft.set_task_key("one", "write_scope", ["dist/**"])
    draft.set_task_key("two", "read_scope", ["b", "c"])
    assert draft.text == (
        BLOCK.replace("- tests/**\n", '- tests/**\n      - "lib/**"\n')
        .replace("out/**", "dist/**")
        .replace('"a",  # why a\n      "b"  # why b', '"b",  # why b\n      c')
    )
    assert '+      - "lib/**"\n' in draft.diff()


@pytest.mark.parametrize("style", STYLES)
def test_adding_tasks_and_plugins_keeps_every_byte(style):
    draft = Draft("sbx.yaml", STYLES[style])
    draft.add_task({"task_class": "three", "limits": {"processes": 5}})
    for name in ("files", "my server"):
        draft.set_plugin(name, {"task": "three", "command": ["server", "."]})
    assert list(draft.data["plugins"]) == ["files", "my server"]
    assert list(draft.tasks) == ["one", "two", "three"]
    edited = iter(draft.text)
    assert all(char in edited for char in STYLES[style])  # in order, so text was only inserted


@pytest.mark.parametrize("style", STYLES)
def test_random_edits_give_the_value_and_keep_the_style(style):
    chance, draft = random.Random(style), Draft("sbx.yaml", STYLES[style])
    for _ in range(40):
        index, key = chance.randrange(2), chance.choice(["read_scope", "write_scope", "scratch", "manual"])
        value = chance.sample(WORDS, chance.randrange(5))
        draft.set_task_key(["one", "two"][index], key, value)
        load = json.loads if "json" in style else yaml.safe_load
        assert load(draft.text)["routing_policy"][index][key] == value
    if style == "windows":
        assert draft.text.startswith("\ufeff# R") and "\n" not in draft.text.replace("\r\n", "")
        assert all(comment in draft.text for comment in ("# first", "# second", "# the end"))


def test_an_edit_never_reaches_another_task_through_an_anchor():
    text = "routing_policy:\n- {task_class: a, read_scope: &r [x]}\n- {task_class: b, read_scope: *r}\n"
    draft = Draft("sbx.yaml", text)
    with pytest.raises(SbxError, match="anchor"):
        draft.set_task_key("a", "read_scope", ["x", "y"])
    assert draft.text == text
    draft.set_task_key("b", "read_scope", ["x", "y"])
    assert [task["read_scope"] for task in draft.tasks.values()] == [["x"], ["x", "y"]]


def test_an_invalid_result_is_refused():
    with pytest.raises(SbxError, match="task cannot be 'absent'"):
        Draft("sbx.yaml", BLOCK).set_plugin("p", {"task": "absent", "command": ["x"]})


def test_saving_keeps_the_mode_and_the_link_and_loses_no_other_edit(tmp_path):
    real, link = tmp_path / "real.yaml", tmp_path / "sbx.yaml"
    real.write_text(BLOCK)
    real.chmod(0o664)
    link.symlink_to(real)
    first, second = Draft.open(str(link)), Draft.open(str(link))
    first.set_task_key("one", "writes", "staged")
    second.set_task_key("two", "writes", "staged")
    first.save()
    with pytest.raises(SbxError, match="changed meanwhile"):
        second.save()
    assert link.is_symlink() and real.read_text() == first.text
    assert os.stat(real).st_mode & 0o777 == 0o664
