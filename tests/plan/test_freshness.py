"""No stale or damaged cache changes what is granted."""

import errno
import os
import random
import shutil
import time
from pathlib import Path

from harness import SECRET, ok

from sandbox.enforce.seccomp import compile_filter
from sandbox.plan.model import CallRule


def can_read(project, path, **options):
    result = project.exec("cat", path, **options)
    assert result.returncode in (0, 1), result.stderr
    return result.returncode == 0


def test_policy_edit_that_keeps_size_and_time(project):
    project.write({"lib/a.txt": ""})
    assert can_read(project, "src/a.txt")
    policy = project / "sbx.yaml"
    before = policy.stat()
    policy.write_text(policy.read_text().replace("src/", "lib/"))
    os.utime(policy, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not can_read(project, "src/a.txt")
    assert can_read(project, "lib/a.txt")


def test_new_secret_deep_in_a_remembered_tree(project):
    project.write({f"src/d{index % 40}/e/{index}": "" for index in range(1500)})
    time.sleep(0.1)  # a listing is remembered only once its directory has been still for a moment
    assert can_read(project, "src/d7/e/7")
    assert any(b"d7/e" in entry.read_bytes() for entry in (project.state / "cache").iterdir())
    before = (project / "src/d7/e").stat()
    project.write({"src/d7/e/.env": SECRET})
    os.utime(project / "src/d7/e", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not can_read(project, "src/d7/e/.env")
    assert can_read(project, "src/d7/e/7")


def test_path_is_searched_afresh(project):
    project.write({f"{name}/tool": f"#!/bin/sh\necho {name}" for name in ("one", "two")}, project.root)
    for name in ("one", "two"):
        assert (
            ok(project.exec("tool", env={"PATH": f"{project.root}/{name}:{project.env['PATH']}"}))
            == f"{name}\n"
        )


def use_a_copy_of_sbx(project, public_sbx):
    copy = project.root / "install"
    shutil.copytree(Path(public_sbx).parent.parent, copy, symlinks=True)
    program = copy / "bin/sbx"
    program.write_text(f"#!{copy}/bin/python\n" + program.read_text().partition("\n")[2])
    project.program = str(program)
    return copy


def test_a_keeper_runs_the_code_that_is_installed_now(project, public_sbx):
    keeper = next(use_a_copy_of_sbx(project, public_sbx).glob("lib/*/site-packages/sandbox/*/*/keeper.py"))
    for _ in range(2):
        ok(project.exec("true"))
    newer = keeper.read_text().replace('"exited", reaper.status', '"exited", reaper.status + 7')
    keeper.write_text(newer)
    assert project.exec("true").returncode == 7


def test_toolchain_edit(project, public_sbx):
    copy = use_a_copy_of_sbx(project, public_sbx)
    project.write({"Makefile": "", "notes.txt": ""})
    profile = next(copy.glob("lib/*/site-packages/sandbox/profiles/toolchains/c.yaml"))
    for granted in (True, False):
        profile.write_text(f"{{manifests: [Makefile], reads: [{'notes.txt' if granted else 'other.txt'}]}}")
        assert can_read(project, "notes.txt") == granted


def test_options_are_remembered_with_their_variables(project):
    project.policy({"task_class": "other", "command_scope": "*"})
    for task in ("t", "other", "t"):
        assert ok(project.sbx("exec", "--", "printenv", "SBX_TASK", env={"SBX_TASK": task})) == f"{task}\n"


def test_damaged_and_swapped_entries(project):
    project.write({"secret.txt": SECRET})
    project.policy(read_scope=["**"])
    assert can_read(project, "secret.txt")
    project.policy()
    dice = random.Random(0)
    damages = [
        lambda contents, own: own[: len(own) // 2],
        lambda contents, own: own.replace(b"src/**", b"./**/*"),
        lambda contents, own: dice.choice(contents),
        lambda contents, own: dice.randbytes(len(own)),
    ]
    for damage in damages:
        assert can_read(project, "src/a.txt")
        entries = {entry: entry.read_bytes() for entry in (project.state / "cache").iterdir()}
        for entry, content in entries.items():
            entry.write_bytes(damage(list(entries.values()), content))
        assert not can_read(project, "secret.txt")


def test_a_link_in_place_of_the_cache_is_not_followed(project):
    ok(project.exec("true"))
    (project.state / "cache").rename(project / "out/cache")
    (project.state / "cache").symlink_to(project / "out/cache")
    for entry in (project / "out/cache").iterdir():
        os.utime(entry, (0, 0))  # so that reading it would show
    with open(project / "out/cache/mine", "wb") as large:
        large.truncate(70 << 20)

    def entries():
        return {entry.name: entry.stat().st_atime for entry in (project / "out/cache").iterdir()}

    before, result = entries(), project.exec("echo", "ran")
    assert (result.returncode, result.stdout) == (0, "ran\n") and result.stderr.count("cache is a link") == 1
    assert entries() == before


def test_warm_exec_imports_neither_click_nor_yaml(project):
    shutil.rmtree(project.state)

    def imported():
        lines = project.exec("true", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
        return {line.rpartition("|")[2].strip() for line in lines}

    heavy = {"click", "yaml", "subprocess", "pyseccomp"}
    assert heavy <= imported()
    assert not (heavy | {"psutil", "rich", "dataclasses", "ctypes.util"}) & imported()


def test_the_seccomp_program_follows_its_rules(in_process):
    refusing = [(CallRule(name, errno.EPERM),) for name in ("mkdirat", "unlinkat", "mkdirat")]
    first, second, again = (compile_filter(rules).program for rules in refusing)
    assert first == again != second


def test_a_run_cannot_swap_a_link_to_the_state_directory(project):
    project.write({"out/file": ""})
    project.state.mkdir(exist_ok=True)
    (project / "out/state").symlink_to(project.state)
    ok(project.exec("true"))
    project.env["SBX_STATE_DIR"] = str(project / "out/state")
    assert project.exec("sh", "-c", "rm out/file out/state && mkdir out/state").returncode
    assert (project / "out/state").is_symlink() and not (project / "out/file").exists()


def test_a_run_cannot_reach_the_state_directory_of_runs_without_the_variable(project):
    project.write(
        {".local/state/sbx/cache/entry": "as sbx left it", ".local/state/other/log": ""}, project.home
    )
    project.policy(write_scope=["~/.local/state/**"])
    places = project.home / ".local/state"
    ok(project.exec("sh", "-c", f"echo mine > {places}/other/log"))
    assert project.exec("sh", "-c", f"echo mine > {places}/sbx/cache/entry").returncode
    assert (places / "other/log").read_text() == "mine\n"
    assert (places / "sbx/cache/entry").read_text() == "as sbx left it"
