"""A Plan is plain data from a planner that changes nothing, and the folders keep their knowledge."""

import ast
import importlib.metadata
import json
import pickle
import re
import sys
import tomllib

import pytest
from harness import ROOT, SECRET

from sandbox.enforce.inside.metadata import CALLS
from sandbox.plan.foresight import foresee
from sandbox.plan.model import Host, Request
from sandbox.plan.planner import make_plan
from sandbox.plan.syscalls import METADATA_CALLS
from sandbox.policy.load import load_policy

SOURCES = sorted((ROOT / "sandbox").rglob("*.py"))


@pytest.mark.parametrize("host", [Host("bwrap"), Host("landlock"), Host("seatbelt", "darwin")], ids=str)
def test_a_plan_is_plain_data_without_secrets(in_process, monkeypatch, host):
    monkeypatch.setenv("TOKEN", SECRET)
    in_process.write({"package.json": "{}", ".npmrc": f"_authToken={SECRET}", "src/.env": SECRET})
    in_process.policy(secrets=["TOKEN"])
    before = in_process.listing()
    plan = make_plan(load_policy(), Request("t", str(in_process.workspace), ("true",)), host)

    assert in_process.listing() == before and plan.new_directories == (str(in_process / "out"),)
    assert plan.environment["TOKEN"] == SECRET and SECRET not in json.dumps(plan)
    again = pickle.loads(pickle.dumps(plan))
    assert again == plan and hash(again) == hash(plan)  # only what is immutable throughout has a hash
    assert again.rules.decide(str(in_process / "out/new")).access == "write"
    assert str(in_process / "src/.env") in plan.search.found
    assert {str(in_process / "src"), str(in_process.workspace)} <= {fact.path for fact in plan.facts}


def test_the_supervisor_knows_each_call_that_it_is_handed():
    assert set(METADATA_CALLS.split()) == set(CALLS)


def test_only_the_toolchains_know_node_modules():
    def knows(path):
        tree = ast.parse(path.read_text())
        prose = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}  # a command's help
        texts = (str(node.value) for node in set(ast.walk(tree)) - prose if isinstance(node, ast.Constant))
        # ~/.node_modules is another thing: one of the places in a home from which Node loads code.
        return any(re.search(r"(?<!\.)node_modules", text) for text in texts)

    knowing = {path.parent.name for path in SOURCES if "node_modules" in path.read_text() and knows(path)}
    assert knowing == {"toolchains"}


def test_there_is_one_glob_matcher():
    importing = (path for path in SOURCES if re.search(r"(import|from) (fnmatch|glob)\b", path.read_text()))
    # Claude Code's rules have gitignore's syntax, in which brackets are a class and not themselves.
    assert {f"{p.parent.name}/{p.name}" for p in importing} - {"claude/rules.py"} == {"policy/patterns.py"}


def test_a_session_foresees_the_programs_that_a_path_with_wildcards_names(in_process):
    programs = ["node_modules/.bin/a", "node_modules/.bin/.b", "bin/c1", "bin/d", "bin/in/c2", "[x]/e"]
    in_process.write(dict.fromkeys(programs, "#!/bin/sh\n"))
    for name in programs:
        (in_process / name).chmod(0o755)
    root = str(in_process.workspace)
    in_process.policy(command_scope=["*node_modules/.bin/* *", "./bin/c*", f"{root}/[x]/*", "absent/*"])
    policy = load_policy()
    names, _ = foresee(policy, policy.task("t"), root, sys.platform)
    assert names == ("node_modules/.bin/a", "./bin/c1", f"{root}/[x]/e")


def test_every_imported_package_is_declared():
    def canonical(name):
        return re.match(r"[\w-]+", name)[0].lower().replace("_", "-")

    imported = set()
    for node in (node for path in SOURCES for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.Import):
            imported.update(alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported.add(node.module.partition(".")[0])
    providers = importlib.metadata.packages_distributions()
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needed = {canonical(providers[name][0]) for name in imported - {"sandbox", *sys.stdlib_module_names}}
    assert needed == set(map(canonical, declared))
