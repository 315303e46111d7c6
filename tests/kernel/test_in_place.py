"""`in_place: true` on a real kernel."""

import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from harness import SECRET, ok, paused, processes_with, wait_for
from setups import SETUPS

WITH_MOUNTS = [setup for setup in SETUPS if setup.backend == "bwrap"]
TREE = {
    ".env": SECRET,
    "api/conf/.env.local": SECRET,
    "api/conf/app.json": "{}",
    "keys/a.pem": SECRET,
    "private/notes": SECRET,
    ".claude/settings.json": "{}",
    ".claude/.env": SECRET,
    ".envrc": "true",
    "web/deps.lock": "1",
    "dist/a.js": "",
    "lib/a.js": "",
    "src/a.js": "old",
    "config.js": "old",
    "package.json": "{}",
    "node_modules/pkg/index.js": "",
}
SCOPES = {"read_scope": ["**", "!private", "!**/*.pem"], "write_scope": ["**", "!**/*.lock"]}
ATTEMPTS = """
import errno, json, os, shutil, sys
def read(path): return open(path).read()
def write(path): open(path, "w").write("x")
def attempt(code):
    try: return eval(code)
    except OSError as error: return errno.errorcode[error.errno]
print(json.dumps({code: attempt(code) for code in json.loads(sys.argv[1])}))
"""


def attempts(project, expected, **options):
    result = project.exec("python3", "-c", ATTEMPTS, json.dumps(list(expected)), **options)
    assert result.stdout, result.stderr
    assert json.loads(result.stdout) == expected
    return result


def fill(project, **task):
    project.write(TREE)
    project.policy(**SCOPES | {"in_place": True} | task)


def save(path, text):
    """As an editor does."""
    draft = path.with_name("draft")
    draft.write_text(text)
    os.chown(draft, path.stat().st_uid, -1)
    draft.rename(path)


def receipt(project):
    latest = max(
        project.state.glob("workspaces/*/runs/*/receipt.json"), key=lambda path: path.stat().st_mtime_ns
    )
    return json.loads(latest.read_text())["predicate"]


def conversation(project):
    """A shell inside, and a function that has it run one line."""
    sbx = project.spawn("exec", "-t", "t", "--", "sh", stdin=subprocess.PIPE)

    def ask(line):
        print(f'echo "$({line})"', file=sbx.stdin, flush=True)
        return sbx.stdout.readline().rstrip("\n")

    assert ask("echo ready") == "ready"
    return sbx, ask


def test_covers_and_pins(anywhere):
    project = anywhere
    fill(project)
    if "hidden-names" not in project.gives:
        result = attempts(project, {"read('config.js')": "old", "write('src/b.js')": None})
        assert "working on a copy, not in the real directory" in result.stderr
        assert "a part of it (.claude, .env, " in result.stderr
        assert (project / "src/b.js").exists() and "in_place" not in receipt(project)
        return
    before = project.listing()
    result = attempts(
        project,
        {
            "[read(p) for p in ('.env', 'api/conf/.env.local', 'keys/a.pem')]": ["", "", ""],
            "os.listdir('private')": [],
            "[read('.claude/' + name) for name in ('.env', 'settings.json')]": ["", "{}"],
            **{f"write('{path}')": "EROFS" for path in (".env", ".envrc", "sbx.yaml", "web/deps.lock")},
            "write('.claude/new')": "EROFS",
            "write('private/new')": "EROFS",
            "os.chmod('.env', 0o777)": "EROFS",
            "os.unlink('.env')": "EBUSY",
            "os.rmdir('private')": "EBUSY",
            "os.rename('config.js', '.env')": "EBUSY",
            "os.link('.env', 'copy')": "EXDEV",
            "os.link('sbx.yaml', 'copy')": "EXDEV",
            **{
                f"os.rename('{path}', 'moved')": "EBUSY"
                for path in (".env", "api", "api/conf", "keys", "web", ".claude", "sbx.yaml")
            },
            "shutil.rmtree('dist')": None,
            "os.rename('lib', 'lib2')": None,
            "os.rename('src/a.js', 'api/conf/a.js')": None,
            "os.rename('api/conf/app.json', 'app.json')": None,
        },
    )
    ok(result)
    gone = {"dist", "dist/a.js", "lib", "lib/a.js", "src/a.js", "api/conf/app.json"}
    new = {"lib2": None, "lib2/a.js": b"", "api/conf/a.js": b"old", "app.json": b"{}"}
    assert project.listing() == {name: data for name, data in before.items() if name not in gone} | new
    record = receipt(project)
    assert {"hidden-names", "lasting-covers", "guarded-names"}.isdisjoint(record["backend"]["guarantees"])
    assert {"path": "app.json", "kind": "added"} in record["changes"]

    project.policy(in_place=True, write_scope=["**", ".env", ".envrc"])
    ok(attempts(project, {"read('.env')": SECRET, "write('.envrc')": None, "os.rename('keys', 'k')": None}))


@pytest.mark.parametrize("write_scope", [["**"], ["src/**"]])
def test_the_hosts_edits_arrive(project, write_scope):
    fill(project, write_scope=write_scope, toolchains=["node"])
    node = project.use_tool("node")
    watcher = """
        const fs = require("fs"), seen = new Set();
        for (const [directory, name] of [[".", "config.js"], ["src", "a.js"]])
            fs.watch(directory, (_, changed) => {
                const text = fs.readFileSync(`${directory}/${name}`, "utf8");
                if (changed == name && text == "new") seen.add(name);
                if (seen.size == 2) process.exit(0);
            });
        fs.mkdirSync("node_modules/.vite", {recursive: true});
        fs.writeFileSync("node_modules/.vite/x", "");
        console.log("ready");
        setTimeout(() => process.exit(1), 30000);
    """
    with project.spawn("exec", "-t", "t", "--", node, "-e", watcher) as sbx:
        assert sbx.stdout.readline() == "ready\n"
        for name in ("config.js", "src/a.js"):
            save(project / name, "new")
        assert sbx.wait() == 0
    assert not (project / "coverage").exists()
    assert (project / "node_modules/.vite").exists() == (write_scope == ["**"])


def test_sqlite_locks_are_shared(project):
    fill(project)
    code = "import sqlite3; sqlite3.connect('db', timeout=0).execute('create table t (a)')"
    database = sqlite3.connect(project / "db", isolation_level=None)
    database.execute("begin exclusive")
    assert "database is locked" in project.python(code).stderr
    database.close()
    ok(project.python(code))


@pytest.mark.parametrize("anywhere", WITH_MOUNTS[:2], ids=lambda setup: setup.name, indirect=True)
def test_a_guarded_name_that_the_host_removed_cannot_be_left_behind(anywhere):
    project = anywhere
    guarded = [".envrc", ".claude/settings.json", ".github/workflows/ci.yml"]
    fill(project)
    project.write(dict.fromkeys([*guarded, ".mcp.json"], "the user's"))
    sbx, ask = conversation(project)
    with sbx:
        assert "Read-only" in ask("touch .envrc 2>&1")
        (project / ".mcp.json").unlink()  # as git rewrites a file
        project.write({".mcp.json": "rewritten"})
        (project / ".envrc").unlink()
        shutil.rmtree(project / ".claude")
        (project / ".github").rename(project.root / "elsewhere")
        ask(f"sleep 1.5; mkdir -p .claude .github/workflows; touch {' '.join(guarded)} 2>&1 | wc -l")
        _, said = sbx.communicate()
    assert sbx.returncode == 123 and "created during the run" in said
    assert not [path for path in guarded if (project / path).exists()]
    assert (project / ".mcp.json").read_text() == "rewritten"


@pytest.mark.parametrize("anywhere", WITH_MOUNTS[:2], ids=lambda setup: setup.name, indirect=True)
def test_what_the_host_replaces_is_covered_again_and_a_changed_policy_needs_trust(anywhere):
    project = anywhere
    fill(project)
    sbx, ask = conversation(project)
    with sbx:
        for _ in range(2):
            save(project / ".env", SECRET)
            wait_for(lambda: ask("cat .env") == "")
        shutil.rmtree(project / "api")
        project.write({"api/conf/.env.local": SECRET})
        wait_for(lambda: ask("cat api/conf/.env.local") == "")
        for pinned in ("api", "api/conf"):
            os.chown(project / pinned, project.workspace.stat().st_uid, -1)
            wait_for(lambda at=pinned: "busy" in ask(f"rmdir {at} 2>&1"))
            assert "busy" in ask(f"mv {pinned} moved 2>&1")
        assert ask("touch api/conf/a && ln api/conf/a b && echo one mount") == "one mount"
        assert "denied" in ask("ls /sbx-run/covers/closed/pins 2>&1")
        save(project / "sbx.yaml", (project / "sbx.yaml").read_text() + "\n")
        wait_for(lambda: "Read-only" in ask("touch sbx.yaml 2>&1"))
        assert project.exec("true").returncode == 125
        _, said = sbx.communicate()
    assert sbx.returncode == 0 and "replaced during the run" in said
    assert receipt(project)["in_place"]["replaced"] == [".env", "api/conf/.env.local", "sbx.yaml"]
    assert (project / ".env").read_text() == SECRET

    refused = project.exec("true")
    assert refused.returncode == 125 and "sbx trust" in refused.stderr
    assert project.sbx("trust").returncode == 125  # nobody to ask
    assert "!**/*.lock" in ok(project.sbx("trust", "--yes"))
    ok(project.exec("true"))
    project.policy()  # an edit between runs needs no trust
    ok(project.exec("true"))


def test_links_that_are_guarded_stay(project):
    fill(project)
    project.write({"settings/env": SECRET, "settings/mcp.json": "{}"})
    (project / ".env.test").symlink_to("settings/env")
    (project / ".mcp.json").symlink_to("settings/mcp.json")
    expected = {"read('.env.test')": "", "read('.mcp.json')": "{}", "write('.mcp.json')": "EROFS"}
    expected |= {f"os.rename('{name}', 'x')": "EBUSY" for name in (".env.test", ".mcp.json", "settings")}
    ok(attempts(project, expected))


CREATES = """
    mkdir -p .vscode deep/er/.git hooks/workflows closed
    echo run > .vscode/tasks.json; echo run > deep/er/.git/config
    echo run | tee src/sbx.yaml sbx.yml src/.env src/b.lock closed/.env kept.js >/dev/null
    ln -s hooks .github; chmod 0 closed; chmod 500 deep/er; mv examples samples
"""
CREATED = [
    ".github",
    ".vscode",
    "closed/.env",
    "deep/er/.git",
    "sbx.yml",
    "src/.env",
    "src/b.lock",
    "src/sbx.yaml",
]


@pytest.mark.parametrize("state_elsewhere", [False, True])
def test_forbidden_names_that_a_run_creates_are_moved_to_its_records(project, state_elsewhere):
    fill(project, undo=True)
    project.write({"examples/sbx.yaml": "routing_policy: []"})
    before = project.listing()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        if state_elsewhere:
            project.state = Path(elsewhere)
            project.env["SBX_STATE_DIR"] = elsewhere
        result = project.sh(CREATES)
        assert result.returncode == 123, result.stderr
        moved = {item["path"]: Path(item["kept"]) for item in receipt(project)["in_place"]["moved"]}
        assert sorted(moved) == CREATED and all(name in result.stderr for name in CREATED)
        assert not any(os.path.lexists(project / name) for name in CREATED)
        assert (moved[".vscode"] / "tasks.json").read_text() == moved["src/.env"].read_text() == "run\n"
        assert (project / "kept.js").exists() and (project / "samples/sbx.yaml").exists()
        diff = ok(project.sbx("log", receipt(project)["run_id"], "--diff"))
        assert "kept.js" in diff and SECRET not in diff
        project.sbx("undo")
        assert project.listing() == before


def test_a_guarded_parent_that_sbx_makes_for_a_grant_stays_guarded(project):
    grants = [".claude/plans/**", ".env/x/**", ".github/workflows/made/**"]
    project.policy(in_place=True, write_scope=["**", *grants])
    inside = [f"{grant.removesuffix('**')}a" for grant in grants]
    beside = [".claude/settings.json", ".env/b", ".github/workflows/ci.yml"]
    expected = {f"write('{path}')": None for path in inside} | {f"write('{p}')": "EROFS" for p in beside}
    ok(attempts(project, expected | {"os.rename('.github', 'g')": "EBUSY"}))
    assert [(project / path).exists() for path in inside + beside] == [True] * 3 + [False] * 3


def test_the_next_run_moves_what_a_killed_one_created(project):
    fill(project)
    before = project.listing()
    with paused(project, "mkdir .cursor; echo run > .cursor/mcp.json; : marker-of-in-place") as sbx:
        sbx.kill()
    wait_for(lambda: not processes_with("marker-of-in-place"))
    assert project.listing().keys() - before.keys() == {".cursor", ".cursor/mcp.json"}
    time.sleep(3.2)
    project.write({"src/.env": "the user's"})
    result = project.exec("true")
    assert result.returncode == 0 and ".cursor" in result.stderr and "src/.env" in result.stderr
    assert project.listing() == before | {"src/.env": b"the user's"}
    assert (
        next(project.state.glob("workspaces/*/runs/*/kept/created/.cursor/mcp.json")).read_text() == "run\n"
    )


def test_a_large_tree_is_not_listed_and_takes_no_setuid_file(project):
    fill(project)
    for number in range(10_001):
        os.link(project / "config.js", project / f"lib/{number}")
    expected = {"os.chmod('config.js', 0o4755)": "EPERM", "os.open('new', os.O_CREAT, 0o4755)": "EPERM"}
    expected["os.chmod('config.js', 0o2755)"] = "EPERM"
    result = attempts(project, expected | {"os.chmod('config.js', 0o755)": None, "write('lib/.env')": None})
    assert result.returncode == 123 and not receipt(project)["in_place"]["changes_listed"]
    project.workspace.chmod(0o2775)
    ok(project.sh("mkdir shared && chmod g+w shared"))


def test_a_remembered_search_sees_every_change(project):
    fill(project, undo=True)
    project.write({f"src/{number}/deep/a": "old" for number in range(110)})
    for _ in range(2):
        time.sleep(0.06)
        ok(project.exec("true"))
    project.write({"src/7/deep/.env": SECRET, "src/8/deep/a": "the host's"})
    time.sleep(0.06)
    assert ok(project.sh("cat src/7/deep/.env")) == ""
    before = project.listing()
    result = project.sh("cat src/7/deep/.env; echo new | tee src/8/deep/a src/9/deep/.env >/dev/null")
    assert (result.returncode, result.stdout) == (123, "") and "src/9/deep/.env" in result.stderr
    assert receipt(project)["changes"] == [{"path": "src/8/deep/a", "kind": "modified"}]
    ok(project.sbx("undo"))
    assert project.listing() == before


def test_the_run_ends_if_covering_again_fails(project):
    fill(project)
    sbx, _ = conversation(project)
    with sbx:
        next(project.state.glob("live/*/covers/file")).unlink()
        save(project / ".env", SECRET)
        assert sbx.wait(timeout=30) != 0
        assert "cannot be covered" in sbx.stderr.read()
    assert (project / ".env").read_text() == SECRET


def test_staging_uses_copies_and_a_write_pattern_is_an_error(project):
    fill(project)
    before = project.listing()
    ok(project.sh("rm -r dist; test ! -e .env", flags=["--dry-run"]))
    assert project.sh("rm -r dist; exit 3", flags=["--stage"]).returncode == 3
    assert project.listing() == before
    for task, cause in (
        ({"write_scope": ["src/*.js"]}, "write pattern 'src/*.js'"),
        ({"require": ["hidden-names"]}, "in_place covers a hidden file"),
    ):
        project.policy(in_place=True, **task)
        result = project.exec("true")
        assert result.returncode == 125 and cause in result.stderr


def test_landlock_works_in_place_where_that_gives_all_of_the_policy(project):
    fill(project, read_scope=["src/**"], write_scope=["lib/**"], toolchains=[])
    result = project.sh("pwd; echo x > lib/.env", flags=["--backend", "landlock"])
    assert (result.stdout, result.returncode) == (f"{project.workspace}\n", 123), result.stderr
    assert not (project / "lib/.env").exists()


def test_check_and_trace_name_the_key(project):
    project.use_tool("strace")
    for in_place in (False, True):
        fill(project, in_place=in_place, read_scope=[], write_scope=["**"])
        assert ("in_place: true" in project.sbx("check").stdout) != in_place
        for code in ("os.rename('dist', 'old')", "os.rename('src/a.js', 'lib/b.js')"):
            result = project.python(f"import os; {code}", flags=["--trace"])
            assert ("in_place: true" in result.stderr, result.returncode) == (not in_place, int(not in_place))
    assert "it holds api/conf/.env.local" in project.exec("mv", "api", "moved", flags=["--trace"]).stderr


def test_a_link_that_an_absolute_grant_already_named_stays(project):
    project.write({"builds/latest/file": ""})
    (project / "current").symlink_to("builds/latest")
    project.policy(write_scope=["**", f"{project.workspace}/current/**"], in_place=True)
    ok(project.exec("true"))
    assert os.readlink(project / "current") == "builds/latest"
    assert project.exec("ln", "-sfn", "src", "current").returncode == 123
    assert not (project / "current").is_symlink()
