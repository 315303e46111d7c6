"""Installed outside the checkout, with no network, sbx runs the main job, the built-in task and a preset."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from harness import ROOT, SECRET, ok, probe, unavailable

from sandbox import __version__

WHEELS = ROOT / ".tools/wheels"
UV = [f"{sys.prefix}/bin/uv", "--offline", "--no-config"]
OFFLINE = ["--no-index", "--find-links", WHEELS]
STAND_IN_AGENT = """#!/bin/sh
cat ~/.claude/CLAUDE.md .env
echo "key=$ANTHROPIC_API_KEY"
echo edited > src/a.txt
"""


def run(project, *argv):
    ok(subprocess.run(argv, env=project.env, cwd=project.root, capture_output=True, text=True))


@pytest.fixture
def clone(project):
    if not any(WHEELS.glob("hatchling-*")):
        unavailable("scripts/setup has not fetched the wheels")
    clone = project.root / "clone"
    for name in ("sandbox", "profiles"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    git = ["git", "-C", clone, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "sbx"]):
        run(project, *git, *arguments)
    return clone


def main_job(project, **env):
    return ok(project.exec("pnpm", "test", task="verification", env={"NO_COLOR": "1", **env}))


def check_the_built_in_task(project):
    shown = ok(project.sbx("exec", "--", "sh", "-c", "cat src/a.txt .env; rm -r src"))
    assert shown == "alpha\n" and not (project / "src").exists()
    ok(project.sbx("undo", "--yes"))
    assert (project / "src/a.txt").read_text() == "alpha\n"
    assert ok(project.sbx("exec", "--read", ".env", "--", "cat", ".env")) == SECRET


def check_a_preset(project):
    """With a key set, so that the proxy and its dependencies are needed too."""
    project.write({"bin/claude": STAND_IN_AGENT, ".claude/CLAUDE.md": "Be brief.\n"}, project.home)
    env = {"PATH": f"{project.home}/bin:{project.env['PATH']}", "ANTHROPIC_API_KEY": SECRET}
    shown = ok(project.sbx("exec", "--preset", "claude-code", "--", "claude", env=env))
    assert re.fullmatch(r"Be brief\.\nkey=\S+\n", shown) and SECRET not in shown
    assert (project / "src/a.txt").read_text() == "edited\n"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_sbx_works(project, clone, source):
    environment = project.root / "venv"
    run(project, *UV, "venv", "--python", sys.executable, environment)
    if source == "wheel":  # by way of the sdist
        run(project, *UV, "build", *OFFLINE, "--python", sys.executable, "--out-dir", "dist", clone)
        run(
            project,
            *UV,
            "pip",
            "install",
            *OFFLINE,
            "--python",
            environment,
            *project.root.glob("dist/*.whl"),
        )
    else:
        pip = [sys.executable, "-m", "pip", "--isolated", "--python", environment]
        run(project, *pip, "install", "--no-compile", *OFFLINE, f"git+file://{clone}")
    shutil.rmtree(clone)

    project.program = str(environment / "bin" / ("sbx" if source == "wheel" else "sbx-sandbox"))
    assert ok(project.sbx("--version")) == f"sbx {__version__}\n"

    (project / "sbx.yaml").unlink()
    project.write({".env": SECRET})
    check_the_built_in_task(project)
    check_a_preset(project)

    project.use_example("shop")
    assert "3 passed" in main_job(project)


@pytest.mark.parametrize("version", ["3.11", "3.15"] if sys.platform == "linux" else [])
def test_main_job_from_a_conda_python(project, clone, version):
    """These are built for glibc 2.17, so their `os` lacks calls, and they lie outside /usr."""
    prefix = ROOT / f".tools/python-{version}"
    if not prefix.is_dir():
        unavailable("scripts/setup installs these Pythons with micromamba")
    install = [UV[0], "--no-config", "tool", "install", *OFFLINE, "--python", prefix / "bin/python"]
    run(project, *install, f"git+file://{clone}")
    shutil.rmtree(clone)
    project.program = str(project.home / ".local/bin/sbx")

    # Without Landlock the keeper's files can be read, so nothing else of the prefix may come with them.
    library = f"lib/python{version}"
    names = [f"{library}/os.py", "conda-meta/history", f"{library}/site-packages/pip/__init__.py"]
    assert all((prefix / name).is_file() for name in names)
    steps = [["read", f"/sbx-run/python/{name}"] for name in names]
    assert probe(project, steps, env={"SBX_LANDLOCK_ABI": "0"})[0] == ["ok", "ENOENT", "ENOENT"]

    # With Landlock they cannot, so a session must have loaded all that it needs of them.
    session = ok(project.sbx("session", "start", "-t", "t", "--owner", str(os.getpid()))).strip()
    try:
        assert ok(project.sbx("exec", "--session", session, "--", "cat", "src/a.txt")) == "alpha\n"
    finally:
        project.sbx("session", "stop", session)

    project.use_example("shop")
    for backend in ("bwrap", "landlock"):
        assert "3 passed" in main_job(project, SBX_BACKEND=backend)
