"""`git: write`: everyday work reaches the real repository, and nothing of the host's is lost."""

import functools
import http.server
import json
import re
import shutil
import subprocess
import threading

import pytest
from harness import SECRET, free_port, ok, paused, wait_for
from repositories import FILES, host, prepare, repository, shell

DAYS_WORK = """set -e
echo one >> src/a.txt; git commit -qam one; git commit -q --amend -m "one, amended"
git switch -qc topic; echo topic > src/b.txt; git commit -qam topic; git tag -a v1 -m v1
git switch -q -; echo main > src/b.txt; git commit -qam main
git merge -q topic >/dev/null || { echo both > src/b.txt; git commit -qam merged; }
git switch -qc side main~2; echo side > src/c.txt; git add -A; git commit -qm side; git rebase -q main
git switch -q main; git cherry-pick side >/dev/null; git branch -qD topic
echo 1 >> src/c.txt; git stash -q; echo 2 >> src/c.txt; git stash -q
git mv src/a.txt src/moved.txt; echo soon > "src/[s]oon"; git add -N "src/[s]oon"
"""
STATE = """git for-each-ref refs/heads refs/tags refs/stash; git symbolic-ref HEAD; git ls-files -s -t
git stash list; git status --porcelain; git reflog -9 --format=%gs"""


def linked_worktree(project):
    host(project, "git init -qb main; git add -A; git commit -qm first; git switch -qc other")
    project.workspace.rename(project.root / "main")
    host(project, "git worktree add -q ../ws main", project.root / "main")


def submodule(project):
    host(project, "git init -qb main; git add -A; git commit -qm first")
    script = "git init -q; git submodule add -q ./ws ws; git submodule -q absorbgitdirs"
    host(project, script, project.root)
    assert (project / ".git").is_file()


def monorepo(project):
    project.write({"other/x.txt": "x\n", ".gitignore": "home\nstate\n"}, project.root)
    host(project, "git init -qb main; git add -A; git commit -qm first", project.root)


def packed(project):
    host(project, "git init -qb main; git add -A; git commit -qm first; git branch old; git gc -q")


@pytest.mark.parametrize("layout", [packed, linked_worktree, submodule, monorepo])
def test_a_days_work_ends_as_it_does_with_no_sandbox(on_each_backend, make_project, layout):
    project, twin = on_each_backend, make_project()
    for each in (project, twin):
        prepare(each)
        layout(each)
    ok(project.sh(DAYS_WORK))
    host(twin, DAYS_WORK)
    assert host(project, STATE) == host(twin, STATE)
    assert host(project, "git fsck --strict --no-dangling; git log -1 --format=%an") == "Ada"
    assert host(project, "git show HEAD:./.env.test") == SECRET


def test_a_merge_and_a_rebase_that_stopped_go_on_outside(project):
    repository(project)
    host(project, "git switch -qc topic; echo t > src/a.txt; git commit -qam t; git switch -q main")
    host(project, "echo m > src/a.txt; git commit -qam m")
    assert project.sh("git merge topic").returncode == 1
    assert host(project, "git status --porcelain; git merge --abort") == "UU src/a.txt"
    result = project.sh("git rebase topic")
    assert result.returncode == 1 and "sbx:" not in result.stderr
    ok(project.sh("echo both > src/a.txt; git add src"))
    host(project, "GIT_EDITOR=true git rebase --continue")
    assert host(project, "git log --format=%s main; git status --porcelain").split() == ["m", "t", "first"]


def test_hooks_run_inside_and_credentials_stay_outside(on_each_backend):
    project = repository(on_each_backend)
    host(project, f"git remote add origin https://ada:{SECRET}@example.com/x.git")
    host(project, f"git config http.extraHeader 'Authorization: {SECRET}'")
    project.write({".git/hooks/pre-commit": '#!/bin/sh\necho "$SBX_TASK" >> src/hooked\n'})
    script = f"git commit --allow-empty -mx; git remote -v; cat .git/config {project.workspace}/.git/config"
    output = project.sh(script).stdout
    assert "https://example.com/x.git" in output and SECRET not in output
    assert (project / "src/hooked").read_text() == "t\n"
    assert SECRET in host(project, "git remote -v")


def with_submodules(project, *paths):
    project.write({"x": "x\n"}, project.root / "lib")
    host(project, "git init -q; git add x; git commit -qm of-the-submodule", project.root / "lib")
    for path in paths:
        host(project, f"git -c protocol.file.allow=always submodule add -q {project.root}/lib {path}")
    host(project, "git commit -qm submodules")


def test_a_reader_gets_the_settings_without_their_credentials(on_each_backend):
    project = repository(on_each_backend, git="read", in_place=True)
    with_submodules(project, "libs/one")
    host(project, f"git remote add origin https://ada:{SECRET}@example.com/x.git")
    for place in (".", "libs/one"):
        host(project, f"git -C {place} config http.https://example.com/.extraHeader 'Basic {SECRET}'")
    host(project, f"git config sendemail.smtppass {SECRET}; git config review.apikey {SECRET}")
    search = f"grep -Rsh {SECRET} .git/ {project.workspace}/.git/config"
    result = project.sh(f"git status -s; git remote get-url origin; git -C libs/one ls-files; {search}")
    assert result.stdout == "https://example.com/x.git\nx\n" and "warning" not in result.stderr
    prepare(project, git=None, read_scope=["**", ".git"])
    assert SECRET in ok(project.sh("git remote -v"))


def test_git_passes_over_submodules_and_nested_repositories(on_each_backend):
    project = repository(on_each_backend, in_place=True, toolchains=["git", "go"])
    with_submodules(project, "libs/one", "vendor/two")
    host(project, f"git clone -q {project.root}/lib nested")
    script = """set -e; git clean -qfd; git switch -qc topic; echo 1 >> src/a.txt; git add -A; git commit -qm1
    echo 2 >> src/a.txt; git stash -q; git switch -q main; git merge -q topic; git stash pop -q
    git commit -qam two; git reset -q HEAD~; git status -s
    git submodule update --init --recursive; git submodule status libs/one"""
    commit = host(project, "git rev-parse HEAD", project / "libs/one")
    assert ok(project.sh(script)) == f" M src/a.txt\n?? nested/\n {commit} libs/one ()\n"
    assert host(project, "git diff --name-only HEAD~; git ls-files -t libs") == "src/a.txt\nH libs/one"
    assert (project / "nested/x").exists()


@pytest.mark.parametrize("in_place", [False, True])
def test_git_spares_the_files_of_a_nested_clone(project, in_place):
    repository(project, in_place=in_place)
    project.write({"nested/x": "vendored"})
    host(project, "git switch -qc old; git add nested; git commit -qm vendored; git switch -q main")
    host(project, "git init -q nested; printf unsaved > nested/x")
    script = "git -C . add -A && git clean -fdx && git stash -aq && ! git switch old && ! git -C nested add x"
    result = project.sh(script)
    assert not result.returncode and "would be overwritten" in result.stderr, result.stderr
    assert (
        "sbx-hides-nested-repositories" in result.stderr and (project / "nested/x").read_text() == "unsaved"
    )
    if not in_place:
        ok(project.sh("rm -r nested"))
        assert [path.name for path in (project / "nested").iterdir()] == [".git"]


PLANT = 'git update-index --add --cacheinfo "100644,$(echo evil | git hash-object -w --stdin),{}"'


def test_history_is_no_way_round_the_write_scope(project):
    repository(project)
    script = f"""set -e
    git switch -qc fine; {PLANT.format("src/new")}; git commit -qm fine; git reset -q --hard
    git switch -qc policy; {PLANT.format("sbx.yaml")}; git commit -qm policy
    git update-ref refs/remotes/origin/forged HEAD; git tag tagged
    git branch merged "$(git commit-tree -p main -p fine -m evil-merge 'HEAD^{{tree}}')"
    git update-ref --create-reflog refs/stash HEAD; git update-ref refs/stash main
    git symbolic-ref HEAD refs/heads/fine; git read-tree fine; {PLANT.format(".envrc")}"""
    result = project.sh(script)
    assert result.returncode == 123, result.stderr
    assert "refs/heads/policy is set aside as refs/sbx/" in result.stderr and ".envrc" in result.stderr
    refs = host(project, "git for-each-ref --format='%(refname:lstrip=2)' refs/heads refs/tags refs/remotes")
    assert refs.split() == ["fine", "main"]
    assert host(project, "git stash list; git diff --cached; git fsck --no-dangling") == ""
    assert host(
        project, "git show $(git for-each-ref --format='%(refname)' 'refs/sbx/*/heads/policy'):sbx.yaml"
    )


def test_others_commits_may_change_what_the_task_may_not(project):
    repository(project, read_scope=["**", f"{project.root}/remote/**"])
    host(project, "git clone -q --bare . ../remote; git clone -q ../remote ../theirs")
    host(project, f"git remote add origin {project.root}/remote")
    host(project, "echo : >> .envrc; git commit -qam theirs; git push -q", project.root / "theirs")
    host(project, "git switch -qc local; mkdir .vscode; echo 1 > .vscode/x; git add -A; git commit -qm local")
    host(project, "git switch -q main")
    script = "echo 1 >> src/a.txt; git commit -qam mine; git fetch -q; git merge -q --no-edit origin/main"
    result = project.sh(f"set -e; {script}; git cherry-pick local")
    assert result.returncode == 0 and "not on the disk: .envrc, .vscode/x." in result.stderr, result.stderr
    assert host(project, "git show main:.envrc main:.vscode/x").split() == ["true", ":", "1"]
    assert (project / ".envrc").read_text() == "true\n"


def test_the_users_uncommitted_policy_may_be_committed(project):
    prepare(project)
    host(project, "git init -qb main")
    ok(project.sh("git add -A && git commit -qm first"))
    assert host(project, "git ls-files").split() == sorted({*FILES, "sbx.yaml"} - {".env.test"})


def test_a_commit_that_the_host_makes_meanwhile_is_never_lost(project):
    repository(project)
    sbx = paused(project, "echo 1 >> src/a.txt; git commit -qam run")
    host(project, "git commit -q --allow-empty -m host")
    _, said = sbx.communicate("")
    assert sbx.returncode == 123 and "the host changed it meanwhile" in said
    assert host(project, "git log --format=%s main; git diff --cached").split() == ["host", "first"]
    assert host(project, "git for-each-ref --format='%(subject)' refs/sbx") == "run"


def test_the_commits_of_a_killed_run_stay_reachable(project):
    sbx = paused(repository(project), "git commit -q --allow-empty -m run")
    sbx.kill()
    sbx.communicate()
    assert "is set aside as" in project.sh("true").stderr
    assert host(project, "git for-each-ref --format='%(subject)' refs/sbx; git fsck") == "run"


def test_staged_and_dry_runs_withhold_history(project):
    repository(project)
    script, refs = "echo 1 >> src/a.txt; git commit -qam run", "git for-each-ref; git count-objects"
    before = host(project, refs)
    ok(project.sh(script, flags=["--dry-run"]))
    assert project.sh(f"{script}; exit 3", flags=["--stage"]).returncode == 3
    assert host(project, refs) == before
    ok(project.sh(script, flags=["--stage"]))
    assert host(project, "git log -1 --format=%s; git status --porcelain") == "run"


def test_undo_puts_back_refs_head_and_the_index(project):
    repository(project, undo=True)
    state = STATE.rpartition(";")[0]
    before = host(project, state)
    ok(project.sh(DAYS_WORK + "git switch -qc last"))
    after = host(project, state)
    ok(project.sbx("undo", "--yes"))
    assert host(project, state) == before
    ok(project.sbx("undo", "--yes"))
    assert host(project, state) == after

    ok(project.sh("git commit -qm run"))
    host(project, "git commit -q --allow-empty -m host")
    result = project.sbx("undo", "--yes", "--json")
    assert result.returncode == 1 and "refs/heads/last" in json.loads(result.stdout)["left"][0]["path"]
    assert host(project, "git log -1 --format=%s") == "host"


def test_an_object_cannot_be_forged_or_destroyed(on_each_backend):
    project = repository(on_each_backend)
    script = """place() { echo .git/objects/$(echo $1 | cut -c1-2)/$(echo $1 | cut -c3-); }
    evil=$(echo evil | git hash-object -w --stdin); wanted=$(echo later | git hash-object --stdin)
    mkdir -p $(dirname $(place $wanted)); cp $(place $evil) $(place $wanted)
    rm -rf $(cat .git/objects/info/alternates)/* 2>/dev/null; git tag x"""
    project.sh(script)
    assert shell(project, "git cat-file -e $(echo later | git hash-object --stdin)").returncode == 1
    assert host(project, "git fsck --no-dangling; git show HEAD:src/a.txt") == "alpha"


@pytest.mark.parametrize(
    "grant", [{"git": "read", "in_place": True}, {"git": None, "read_scope": ["**", ".git"]}]
)
def test_git_sees_the_truth(on_each_backend, grant):
    project = repository(on_each_backend, **grant)
    project.write({"lib/x": "x\n", "lib/.env": "A=1\n"})
    host(project, "git init -q; git add x .env; git commit -qm of-the-submodule", project / "lib")
    host(project, "git submodule add -q ./lib lib; git submodule -q absorbgitdirs; git commit -qm lib")
    assert ok(project.sh("git diff --exit-code && git status --porcelain && cat .git/HEAD"))[:4] == "ref:"
    project.write({"lib/x": "edited\n"})
    output = ok(project.sh("git status --porcelain; git -C lib log --format=%s; ! git tag x 2>/dev/null"))
    assert output == " M lib\nof-the-submodule\n"


@pytest.mark.parametrize(
    ("layout", "grant"),
    [
        (packed, {"git": "read", "in_place": True}),
        (packed, {"git": None, "read_scope": ["**", ".git"]}),
        (linked_worktree, {"git": "read"}),
    ],
)
def test_a_reader_follows_the_host_and_still_passes_over_hidden_files(project, layout, grant):
    prepare(project, **grant)
    layout(project)
    sbx = project.spawn("exec", "-t", "t", "--", "sh", stdin=subprocess.PIPE)

    def inside():
        script = "git branch --show-current; git log -1 --format=%s; git status -s; git tag x 2>/dev/null"
        print(f"echo $({script} && echo tagged)", file=sbx.stdin, flush=True)
        seen = sbx.stdout.readline().strip()
        assert not re.search(r"[DM] \.env\.test", seen)
        return seen

    assert inside() == "main first"
    host(project, "git switch -qc host; echo 1 >> src/a.txt; git commit -qam outside; git pack-refs --all")
    host(project, "echo 2 >> src/b.txt; git add src")
    wait_for(lambda: inside() == "host outside M src/b.txt")
    sbx.communicate("")
    assert sbx.returncode == 0


def test_a_monorepos_git_can_be_read_from_a_package(on_each_backend):
    project = on_each_backend
    prepare(project, git=None, read_scope=["**", f"{project.root}/.git"])
    monorepo(project)
    assert ok(project.sh("echo 1 >> src/a.txt; git status --porcelain")) == " M ws/src/a.txt\n"


def test_without_git_the_run_does_not_start(project):
    repository(project)
    (programs := project.root / "bin").mkdir()
    for name in ("bwrap", "true"):
        (programs / name).symlink_to(shutil.which(name))
    result = project.exec("true", env={"PATH": str(programs)})
    assert result.returncode == 125 and "`git: write` needs git" in result.stderr


def test_in_place_each_side_sees_the_others_commits_and_switches(project):
    repository(project, in_place=True)
    sbx = project.spawn("exec", "-t", "t", "--", "sh", stdin=subprocess.PIPE)

    def inside(script):
        print(f"echo $({script})", file=sbx.stdin, flush=True)
        return sbx.stdout.readline().strip()

    where = "git branch --show-current; git log -1 --format=%s; git status --porcelain"
    inside("git switch -qc run; echo 1 >> src/a.txt; git add -A; git commit -qm inside")
    wait_for(
        lambda: host(project, where.replace("git status", "git --no-optional-locks status")) == "run\ninside"
    )
    host(project, "git switch -qc host; echo 2 >> src/a.txt; git commit -qam outside; git branch -qD run")
    wait_for(lambda: inside(f"{where}; git branch --list run") == "host outside")
    inside("echo 3 >> src/a.txt; git commit -qam again; git switch -qc evil")
    inside("mkdir .vscode; echo evil > .vscode/tasks.json; git add --sparse .vscode; git commit -qm evil")
    _, said = sbx.communicate("")
    assert sbx.returncode == 123 and "refs/heads/evil is set aside" in said
    assert host(project, "git log --format=%s host").split() == ["again", "outside", "inside", "first"]
    assert host(project, "git fsck --no-dangling; git show host:.env.test") == SECRET


@pytest.mark.parametrize("layout", [linked_worktree, monorepo])
def test_a_days_work_in_place(project, layout):
    prepare(project, in_place=True)
    layout(project)
    ok(project.sh(DAYS_WORK))
    assert host(project, "git log -3 --format=%s; git fsck --no-dangling").split() == [
        "side",
        "merged",
        "main",
    ]
    left = host(project, "git status -s; git stash list | wc -l")
    assert left == "A src/[s]oon\nR  src/a.txt -> src/moved.txt\n2"


def test_check_why_and_trace_name_the_key(project):
    repository(project, git=None, write_scope=["src/**", ".git/**"])
    assert "add `git: write`" in project.sbx("check").stdout
    repository_is_read = project.sbx("why", "-t", "t", "--write", ".git/index")
    assert "git: write" in repository_is_read.stdout
    prepare(project, git="read")
    project.use_tool("strace")
    assert "git: write" in project.sh("git commit --allow-empty -m x", flags=["--trace"]).stderr
    assert "git" in ok(project.sbx("explain", "-t", "t"))


def test_a_fetch_from_a_listed_host(project):
    repository(project)
    host(project, "git clone -q . ../theirs; cd ../theirs; echo : >> .envrc; git commit -qam theirs")
    host(project, "git clone -q --bare ../theirs ../served; git -C ../served update-server-info")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=project.root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        prepare(project, external_side_effect="allowed", network=[address])
        host(project, f"git remote add origin http://{address}/served")
        host(project, f"git remote add unlisted http://localhost:{free_port()}/served")
        host(project, f"git remote add rewritten http://{address}/other")
        host(project, f"git config url.http://localhost:{free_port()}/.insteadOf http://{address}/other")
        result = project.sh("git pull -q origin main")
        server.shutdown()
    ok(result)
    assert host(project, "git log -1 --format=%s main; git fsck --no-dangling") == "theirs"
    asked = ok(project.sbx("log", "--kind", "ls-remote", "--json"))
    assert re.findall(r'"remote": ?"(\w+)"', asked) == ["origin"]


def test_an_old_flaw_passes_and_a_tree_that_holds_dot_git_does_not(project):
    repository(project)
    person = "a <a@example.com> 1 +051800"
    commit = f"printf 'tree %s\\nauthor {person}\\ncommitter {person}\\n\\nold\\n'"
    commit = "git branch {} $(" + commit + " {} | git hash-object -w -t commit --literally --stdin)"
    ok(project.sh(commit.format("old", "$(git write-tree)")))
    tree = "$(printf '040000 tree %s\\t.git\\n' $(git write-tree) | git mktree)"
    result = project.sh(commit.format("evil", tree))
    assert result.returncode == 123 and "hasDotgit" in result.stderr and "kept in" in result.stderr
    assert host(project, "git branch --format='%(refname:short)'").split() == ["main", "old"]


def test_a_file_in_the_index_cannot_push_out_a_hidden_one(project):
    project.write({"conf/.env": "A=1\n"})
    result = repository(project).sh(PLANT.format("conf").replace("--add", "--add --replace"))
    assert result.returncode == 123 and "conf/.env" in result.stderr
    assert host(project, "git diff --cached") == ""


@pytest.mark.parametrize("in_place", [False, True])
def test_a_switch_or_merge_spares_an_untracked_file(on_each_backend, in_place):
    project = repository(on_each_backend, in_place=in_place)
    host(project, "git switch -qc theirs; echo : >> .envrc; echo theirs | tee src/old 'src/n*w'; git add -A")
    host(project, "git commit -qm theirs; git switch -q main; echo mine > src/old")
    host(project, "git commit -q --allow-empty -m ours")
    script = """echo scrap | tee -a src/scrap >> src/a.txt
    ! git switch -q theirs && cat src/old && rm src/old || exit
    echo made > 'src/n*w'; ! git merge -q theirs && cat src/n?w && rm src/n?w && git merge -q theirs"""
    assert ok(project.sh(script)) == "mine\nmade\n"
    assert host(project, "git status -s; cat src/old") == "M .envrc\n M src/a.txt\n?? src/scrap\ntheirs"


IN_THE_WAY = {
    "a commit that no ref reaches": (
        "echo theirs > src/mine; git add -A; git commit -qm x; git rev-parse HEAD > ../tip",
        "git branch -qD theirs; git reflog expire --expire=now --all; mv ../tip tip"
        "; git commit -q --allow-empty -m ours; echo edited >> src/a.txt",
        "src/mine",
        "git merge -q $(cat tip)",
    ),
    "a renamed directory": (
        "echo theirs > src/mine; git add -A; git commit -qm x",
        "git mv src lib; git commit -qm moved",
        "lib/mine",
        "git merge -q theirs",
    ),
    "a directory that becomes a file": (
        "git rm -qr src; echo theirs > src; git add -A; git commit -qm x",
        "true",
        "src/mine",
        "git switch -q theirs",
    ),
}


@pytest.mark.parametrize("case", IN_THE_WAY)
def test_git_refuses_to_overwrite_a_file_that_is_in_no_branch(project, case):
    theirs, ours, path, command = IN_THE_WAY[case]
    repository(project, in_place=True)
    host(project, f"git remote add origin ../none; git switch -qc theirs; {theirs}; git switch -q main")
    host(project, f"{ours}; echo mine > {path}")
    result = project.sh(command)
    assert (project / path).read_text() == "mine\n"
    assert result.returncode == shell(project, command).returncode != 0 and "untracked" in result.stderr


def test_a_stash_of_an_unwritable_file_is_refused_whole(on_each_backend):
    project = repository(on_each_backend, in_place=True)
    host(project, "echo : | tee -a .envrc >> src/a.txt; git stash -q")
    script = """echo 1 >> src/b.txt; git stash -q && ! git stash pop -q 1 && git status -s &&
    git stash pop -q && git reset -q stash -- .envrc && git stash pop -q"""
    result = project.sh(script)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert "first run: git reset stash@{1} -- .envrc" in result.stderr
    assert host(project, "git status -s; git stash list") == "MM .envrc\n M src/a.txt\n M src/b.txt"
