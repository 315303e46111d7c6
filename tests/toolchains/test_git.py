import subprocess

import pytest
from harness import ok


def git(project, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@t.test"]
    command = ["git", *identity, *map(str, arguments)]
    subprocess.run(command, cwd=project.workspace, env=project.env, check=True, capture_output=True)


@pytest.fixture
def repository(project):
    project.use_tool("git")
    project.policy(command_scope="git *", read_scope=["src/**", ".git"])
    project.write({".gitignore": "*.log\n", ".gitattributes": "*.txt whitespace=tab-in-indent\n"})
    git(project, "init")
    git(project, "add", "src", "sbx.yaml")
    git(project, "commit", "-m", "first")
    return project


def test_git_reads_with_its_attributes_and_ignores_but_cannot_write(repository):
    repository.write({"src/a.txt": "\tindented\n", "src/debug.log": ""})
    assert ok(repository.exec("git", "status", "--short", "src")) == " M src/a.txt\n"
    assert "tab in indent" in repository.exec("git", "diff", "--check", "src").stdout
    assert "index.lock" in repository.exec("git", "add", "src").stderr


def test_the_profile_does_not_grant_the_repository(repository):
    repository.policy(command_scope="git *", read_scope="**")
    assert "not a git repository" in repository.exec("git", "log").stderr


def test_a_linked_worktree_finds_its_repository(repository):
    git(repository, "worktree", "add", repository.root / "linked")
    assert ok(repository.exec("git", "log", "--format=%s", cwd=repository.root / "linked")) == "first\n"
