"""After any change, the remembered Plan is the one that the planner would make, or it is dropped.

`scripts/oracle --remembered N` runs N seeds. No sandbox starts, so it covers every backend on any system.
"""

import contextlib
import json
import os
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

from sandbox.host import disk
from sandbox.host.errors import SbxError
from sandbox.plan import planner, remembered, search
from sandbox.plan.model import Host, Request
from sandbox.policy.load import load_policy

HOSTS = [
    Host(keeper_mounts=True, overlays=True),
    Host(landlock_abi=3),
    Host(overlays_workspace=True),
    Host("landlock"),
    Host("seatbelt", "darwin"),
]
TASKS = [
    {"read_scope": ["src/**"], "write_scope": ["out/**"], "env": ["APP_*", "ONE", "APP_A=stated"]},
    {"read_scope": ["**", "!**/*.key"], "write_scope": ["src/**", "notes.txt"], "secrets": ["TOKEN"]},
    {"read_scope": ["**", "!src/a"], "write_scope": ["**"], "in_place": True},
    {"read_scope": ["**"], "write_scope": ["src/**"], "git": "write", "programs": ["tool", "$TOOLS/*"]},
    {"read_scope": ["**", "~/data/**"], "scratch": ["**"], "git": "read"},
    {"read_scope": ["src/**", "old notes"], "writes": "staged", "write_scope": ["*/b/"]},
    {"read_scope": ["**"], "write_scope": ["out/**"], "extends": ["preset:claude-code"]},
    {
        "read_scope": ["src/**"],
        "external_side_effect": "allowed",
        "network": ["db.example.com:5432"],
        "sockets": ["$SOCKET"],
        "devices": ["/dev/null"],
        "credentials": [{"env": "TOKEN", "host": "api.example.com:443"}],
    },
]
TREE = {
    "ws/src/a/x.txt": "x",
    "ws/src/b/y.key": "y",
    "ws/out/log": "",
    "ws/notes.txt": "",
    "ws/old notes": "",
    "ws/package.json": '{"workspaces": ["src/*"]}',
    "ws/.npmrc": "registry=x\n",
    "ws/node_modules/p/index.js": "",
    "ws/.git/HEAD": "ref: refs/heads/main\n",
    "ws/.git/index": "",
    "ws/.git/objects/info/packs": "",
    "home/data/d": "",
    "home/.claude/settings.json": "{}",
    "late/tool": "#!/bin/sh\n",
}
PLACES = [
    *TREE,
    *("ws/src", "ws/src/a", "ws/out", "ws/out/new", "ws/src/a/.env", "ws/.env", "ws/src/a/z.key", "ws/.git"),
    *("ws/src/a/package.json", "ws/.claude", "ws/.git/config", "ws/.git/objects/info/alternates", "ws/hooks"),
    *("ws/out/sbx.yaml", "ws/pyproject.toml", "ws/.gitmodules", "home/.gitconfig", "home/data", "early/tool"),
    *("home/.cargo/registry", "home/git/config", "home/socket", "home/more"),
]
TEXTS = [
    "",
    "#!/usr/bin/env python3\n",
    "[core]\nhooksPath = hooks\n",
    "[include]\npath = ~/more\n",
    "_authToken=abc\n",
    '{"workspaces": ["out"], "model": "m"}',
    "../../../home/data\n",
    "x" * (disk.LARGE + 1),
]
VARIABLES = "APP_A APP_B ONE TOKEN LC_TIME TZ PWD TOOLS SOCKET CARGO_HOME XDG_CONFIG_HOME GIT_CONFIG_GLOBAL"
VARIABLES += " CLAUDE_CONFIG_DIR ANTHROPIC_API_KEY UNRELATED"
CHANGES = "write write write replace mkdir remove link fifo rename chmod chown"
CHANGES += " set set unset search-path home policy include host request"


class World:
    def __init__(self, root, seed):
        self.root, self.dice = Path(root), random.Random(seed)
        for name, text in TREE.items():
            self.write(self.root / name, text)
        os.environ |= {"HOME": f"{root}/home", "PATH": f"{root}/early:{root}/late:/usr/bin:/bin"}
        self.task, self.host = TASKS[seed % len(TASKS)], HOSTS[seed % len(HOSTS)]
        self.request = Request("t", f"{root}/ws", ("tool",))
        self.included = {"task_class": "base"}
        self.write_policy()

    def write(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)

    def write_policy(self):
        task = self.task | {"task_class": "t", "command_scope": "*"}
        task["extends"] = ["base", *task.get("extends", ())]
        self.write(self.root / "base.yaml", json.dumps({"routing_policy": [self.included]}))
        document = {"include": ["../base.yaml"], "routing_policy": [task]}
        self.write(self.root / "ws/sbx.yaml", json.dumps(document))

    def inputs(self):
        return load_policy(self.root / "ws/sbx.yaml", workspace=self.root / "ws"), self.request, self.host

    def change(self):
        """Returns what it did."""
        dice, root = self.dice, self.root
        path, other = root / dice.choice(PLACES), root / dice.choice(PLACES)
        name = dice.choice(VARIABLES.split())
        kind = dice.choice(CHANGES.split())
        with contextlib.suppress(OSError):
            if kind in ("remove", "link", "fifo") and os.path.lexists(path):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            if kind == "write" and not path.is_fifo():
                self.write(path, dice.choice(TEXTS))
            elif kind == "replace" and path.is_file():
                os.replace(shutil.copy2(path, root / "new"), path)
            elif kind == "mkdir":
                path.mkdir(parents=True)
            elif kind == "link":
                path.symlink_to(other)
            elif kind == "fifo":
                os.mkfifo(path)
            elif kind == "rename":
                path.rename(other)
            elif kind == "chmod":
                path.chmod(dice.choice([0o755, 0o700, 0o2755, 0o644 if path.is_file() else 0o311]))
            elif kind == "chown":
                os.lchown(path, dice.choice([0, 65534]), -1)
        if kind == "set":
            os.environ[name] = dice.choice(["", f"{root}/home", f"{root}/late", str(path)])
        elif kind == "unset":
            os.environ.pop(name, None)
        elif kind == "search-path":
            os.environ["PATH"] = ":".join(dice.sample(os.environ["PATH"].split(":"), 4))
        elif kind == "home":
            os.environ["HOME"] = f"{root}/{dice.choice(['home', 'late'])}"
        elif kind == "policy":
            self.task = dice.choice(TASKS)
        elif kind == "include":
            self.included = {"task_class": "base", "read_scope": [dice.choice(["!src/a/**", "out/**"])]}
        elif kind == "host":
            self.host = dice.choice(HOSTS)
        elif kind == "request":
            cwd = f"{root}/{dice.choice(['ws', 'ws/src'])}"
            self.request = self.request._replace(cwd=cwd, stage=dice.random() < 0.3)
        if kind in ("policy", "include"):
            self.write_policy()
        return f"{kind} {path} {other} {name}"


@contextlib.contextmanager
def world_of(seed):
    """Every ctime counts as settled at once, which is the harder case, unless the seed is odd."""
    with contextlib.ExitStack() as stack:
        root = os.path.realpath(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(mock.patch.dict(os.environ, {"SBX_STATE_DIR": f"{root}/state"}, clear=True))
        stack.enter_context(mock.patch.object(search, "MOST_NAMES_LISTED", 18))
        stack.enter_context(mock.patch.object(disk, "has_settled", lambda ctime: seed % 2 == 0))
        yield World(root, seed)


def tick(world):
    """Wait for the file system's clock, as `has_settled` would have."""
    clock, times = world.root / "clock", set()
    while len(times) < 2:
        clock.touch()
        times.add(clock.stat().st_ctime_ns)


def planned(world):
    """The Plan that a launch would get, or the refusal; and whether the planner was spared."""
    with mock.patch.object(planner, "make_plan", wraps=planner.make_plan) as make_plan:
        try:
            return remembered.plan_for(*world.inputs()), not make_plan.called
        except SbxError as error:
            return error.cause, False


def differences(world, plan):
    try:
        fresh = planner.make_plan(*world.inputs())
    except SbxError as error:
        return [error.cause]
    # A repr shows the types too. The directories above the world change whenever other programs run.
    steady = (
        it._replace(
            nodes=[n if n.path.startswith(f"{world.root}/") else n._replace(status=None) for n in it.nodes]
        )
        for it in (plan, fresh)
    )
    return [name for name, a, b in zip(plan._fields, *steady, strict=True) if repr(a) != repr(b)]


def check(seed, steps):
    """Raises AssertionError for a stale Plan. Returns how many were remembered, and how many made anew."""
    outcomes, history = Counter(), []
    with world_of(seed) as world:
        planned(world)
        for _ in range(steps):
            tick(world)
            history.append(world.change())
            plan, was_remembered = planned(world)
            outcomes["remembered" if was_remembered else "made anew"] += 1
            stale = was_remembered and differences(world, plan)
            assert not stale, f"seed {seed}: stale {stale} after\n" + "\n".join(history)
    return outcomes


def main(seeds):
    print(dict(sum((check(seed, 40) for seed in seeds), Counter())))
