import hashlib
import json
import os

import pytest
import yaml
from harness import REFERENCE_POLICY, ok

from sandbox import SbxError, load_policy

CLEAN = """\
routing_policy:
  - task_class: t
    read_scope:
      - src/**
    write_scope:
      - out/**
    command_scope:
      - "*"
"""
SPELLINGS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": "\ufeff" + CLEAN,
    "quotes": CLEAN.replace("src/**", "'src/**'").replace("task_class", '"task_class"'),
    "flow": "routing_policy: [{task_class: t, read_scope: src/**, write_scope: [out/], command_scope: '*'}]",
    "anchors": "routing_policy:\n- &base {task_class: b, read_scope: &r [src/**], command_scope: '*'}\n"
    "- {<<: *base, task_class: t, read_scope: *r, write_scope: out/}",
    "json": json.dumps(yaml.safe_load(CLEAN), indent="\t"),
    "dot-slash": CLEAN.replace("src/", "./src/").replace("out/", ".//out/"),
    "markers": "%YAML 1.1\n---\nversion: 1 # é\n" + CLEAN + "...\n",
}
TASK = "routing_policy:\n  - task_class: t\n    "
LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 8)}]\n" for n in range(12)
)
FAULTS = {
    "empty": ("", ":1: the file is empty"),
    "no indentation": (CLEAN.replace("    ", "").replace("  - ", "- "), ":3: unknown key 'read_scope'"),
    "misspelt": (CLEAN.replace("write_scope", "wirte_scope"), "Did you mean 'write_scope'"),
    "repeated": (CLEAN + "    read_scope: x\n", ":9: 'read_scope' is repeated"),
    "other task": (CLEAN.replace(": t\n", ": tt\n"), "has no task 't'"),
    "two tasks": (TASK.rstrip(" ") + "  - task_class: t", ":3: the task 't' is defined twice"),
    "tabs": (CLEAN.replace("    read", "\tread"), "not tabs"),
    "fence": (f"```yaml\n{CLEAN}```\n", "Markdown fence"),
    "no-break space": (CLEAN.replace(": t", ":\u00a0t"), "no-break spaces"),
    "bare star": (TASK + "read_scope: [**/*.ts]", "quote entries"),
    "bare exclusion": (TASK + "read_scope:\n      - !src/x", ":4: YAML reads `!src/x` as a tag"),
    "python tag": (TASK + "env: !!python/object/apply:os.getcwd []", "as a tag"),
    "dot dot": (TASK + "read_scope: ../x", ":3: '../x' in read_scope is not valid"),
    "shell operator": (TASK + "command_scope: a && b", "no shell runs it"),
    "open quote": (TASK + 'command_scope: "a \'b"', "never closed"),
    "hosts when denied": (TASK + "network: example.com", ":3: network lists hosts"),
    "allowed without hosts": (TASK + "external_side_effect: allowed", "needs a list of hosts"),
    "bad limit": (TASK + "limits: {memory: lots}", "2GiB"),
    "unknown delegate": (TASK + "delegates: tt", "Did you mean 't'"),
    "secret's value": (TASK + "secrets: TOKEN=hunter2", "the entry for 'TOKEN' in secrets"),
    "later version": ("version: 2\n" + CLEAN, "upgrade sbx"),
    "utf-16": (CLEAN.encode("utf-16"), "UTF-16"),
    "latin-1": (("# é\n" + CLEAN).encode("latin-1"), ":1: the file is not UTF-8"),
    "control character": (CLEAN + "# \x07", ":9:"),
    "too large": (CLEAN + "#" * 2**20, "larger than 1 MiB"),
    "aliases": (LAUGHS, "more than 100,000 values"),
    "own alias": ("routing_policy: &a [*a]", "has no anchor before it"),
    "nesting": ("routing_policy: " + "[" * 200_000, "nest"),
    "braces": (TASK + f"read_scope: '{'{a,b}' * 40}'", "more than 1024 patterns"),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings_mean_the_same(project, text):
    project.write({"sbx.yaml": text, "other": ""})
    assert ok(project.sh("ls . src; touch out/x && ! touch src/x")).split() == [
        ".:",
        "out",
        "src",
        "src:",
        "a.txt",
    ]


@pytest.mark.parametrize(("content", "message"), FAULTS.values(), ids=FAULTS)
def test_faults_are_named(project, content, message):
    project.write({"sbx.yaml": content})
    result = project.exec("echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert str(project / "sbx.yaml") in result.stderr
    assert message in result.stderr
    assert "hunter2" not in result.stderr


def test_non_ascii_scope_in_an_ascii_locale(project):
    project.write({"café/menu": "soup"})
    project.policy(read_scope="café/**")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for env in ({}, ascii_only):
        assert ok(project.exec("cat", "café/menu", env=env)) == "soup"


def test_missing_policy(project):
    (project / "sbx.yaml").unlink()
    result = project.exec("true")
    assert result.returncode == 125
    assert "sbx init" in result.stderr


def test_reference_policy_loads(in_process):
    in_process.write({"sbx.yaml": REFERENCE_POLICY})
    policy = load_policy()
    assert list(policy.tasks) == ["code-change", "verification", "release-docs", "social-asset", "publish"]
    assert policy.task("publish").external_side_effect == "approval-required"


def test_resources_and_limits(in_process):
    limits = {"timeout": "1h30m", "memory": "1.5GiB", "processes": 9}
    in_process.policy(
        read_scope=["the bundle"], limits=limits, top={"resources": {"the bundle": ["a/**", "b"]}}
    )
    task = load_policy().task("t")
    assert [entry.text for entry in task.read_scope] == ["a/**", "b"]
    assert task.limits == (5400, 3 << 29, 9)


def test_pinned_digest(project):
    digest = hashlib.sha256((project / "sbx.yaml").read_bytes()).hexdigest()
    ok(project.exec("true", flags=["--policy-sha256", digest]))
    project.policy(write_scope=["**"])
    assert project.exec("true", flags=["--policy-sha256", digest]).returncode == 125


def test_policy_that_a_task_could_have_written(project):
    project.write({"out/sbx.yaml": CLEAN, "src/sbx.yaml": CLEAN})
    ok(project.exec("true", cwd=project / "src"))
    result = project.exec("true", cwd=project / "out")
    assert result.returncode == 125
    assert "the task 't'" in result.stderr


def test_outside_policy_governs_the_current_directory(project):
    os.rename(project / "sbx.yaml", project.root / "policy.yaml")
    assert ok(project.exec("cat", "src/a.txt", flags=["--policy", project.root / "policy.yaml"])) == "alpha\n"


@pytest.mark.parametrize("place", ["/", "{home}", "{home}/.claude", "{home}/.codex"])
def test_refused_workspaces(in_process, place):
    workspace = place.format(home=in_process.home)
    os.makedirs(workspace, exist_ok=True)
    with pytest.raises(SbxError, match="cannot be a workspace"):
        load_policy(in_process / "sbx.yaml", workspace=workspace)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_policy(in_process, monkeypatch):
    os.chown(in_process / "sbx.yaml", 4242, -1)
    assert "t" in load_policy().tasks
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(SbxError, match="belongs to another user"):
        load_policy()
