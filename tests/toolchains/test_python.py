import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import SECRET, SYSTEM_PATH, ok, unavailable

PROJECT = {
    "pyproject.toml": '[project]\nname = "p"\nversion = "1"\n'
    '[tool.pytest.ini_options]\naddopts = "--junitxml=out/report.xml"\nfilterwarnings = ["error"]\n',
    "src/test_it.py": "def test_it(tmp_path):\n    (tmp_path / 'x').write_text('x')\n",
}
FAILING_FIXTURE = "import pytest\n@pytest.fixture(autouse=True)\ndef broken():\n    raise OSError\n"


def install_python(prefix):
    """The system's Python, as an install of its own at `prefix`."""
    system = shutil.which("python3", path=SYSTEM_PATH) or unavailable("the system has no python3")
    where = "import json, os, sys; print(json.dumps([sys.executable, os.path.dirname(os.__file__)]))"
    program, library = map(Path, json.loads(subprocess.check_output([system, "-c", where])))
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib" / library.name).mkdir(parents=True)
    for entry in library.iterdir():
        if entry.name == "os.py":  # what marks an install
            shutil.copy(entry, prefix / "lib" / library.name)
        else:
            (prefix / "lib" / library.name / entry.name).symlink_to(entry)
    return shutil.copy(program, prefix / "bin/python3")


def make_venv(project, base):
    subprocess.run([base, "-m", "venv", "--without-pip", project / ".venv"], check=True)


def add_pytest(project):
    packages = next(project.workspace.glob(".venv/lib/*/site-packages"))
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py"):
        source = Path(importlib.util.find_spec(name).origin)
        if source.name == "__init__.py":
            shutil.copytree(source.parent, packages / name)
        else:
            shutil.copy(source, packages)
    for metadata in Path(pytest.__file__).parent.parent.glob("pluggy-*.dist-info"):
        shutil.copytree(metadata, packages / metadata.name)
    script = f"#!{project / '.venv/bin/python'}\nimport pytest\nraise SystemExit(pytest.main())\n"
    project.write({".venv/bin/pytest": script} | PROJECT)


@pytest.mark.parametrize("command", [".venv/bin/pytest", "uv run --offline pytest"])
def test_pytest_in_a_venv_whose_base_is_in_the_home_directory(project, command):
    if command.startswith("uv"):
        project.env["PATH"] += f":{os.path.dirname(sys.executable)}"
        shutil.which("uv", path=project.env["PATH"]) or unavailable("uv is not installed")
    make_venv(project, install_python(project.home / ".local/share/uv/python/cpython"))
    add_pytest(project)
    project.policy(command_scope=command)
    assert "1 passed" in ok(project.exec(*command.split()))
    assert 'tests="1"' in (project / "out/report.xml").read_text()  # so pyproject.toml was read
    project.write({"conftest.py": FAILING_FIXTURE})
    assert "1 error" in project.exec(*command.split()).stdout
    assert not list(project.workspace.glob("src/__pycache__"))


def test_a_tool_from_pip_install_user(project):
    python = shutil.which("python3", path=SYSTEM_PATH) or unavailable("the system has no python3")
    where = [python, "-c", "import site; print(site.getuserbase()); print(site.getusersitepackages())"]
    base, packages = map(Path, subprocess.check_output(where, env=project.env, text=True).splitlines())
    project.write({"greeter.py": "print('hello')\n"}, base=packages)
    project.write({"bin/greet": f"#!{python}\nimport greeter\n", "share/notes": SECRET}, base=base)
    project.env["PATH"] = f"{base}/bin:{project.env['PATH']}"
    assert ok(project.exec("greet")) == "hello\n"
    project.policy(command_scope="greet")
    assert project.sbx("why", "--task", "t", "--read", packages / "greeter.py").returncode == 0
    assert project.sbx("why", "--task", "t", "--read", base / "share/notes").returncode == 1


def test_a_pyenv_shim_picks_the_projects_version(project):
    root = project.home / ".pyenv"
    for version in ("default", "pinned"):
        install_python(root / "versions" / version)
    chooser = f"version=$(cat .python-version 2>/dev/null || cat {root}/version)"
    files = {
        "version": "default\n",
        "shims/python3": f'#!/usr/bin/env bash\nexec {root}/libexec/pyenv python3 "$@"\n',
        "libexec/pyenv": f'#!/usr/bin/env bash\n{chooser}\nexec {root}/versions/$version/bin/"$@"\n',
    }
    project.write(files, base=root)
    project.write({".python-version": "pinned\n"})
    project.env["PATH"] = f"{root}/shims:{project.env['PATH']}"
    project.policy(command_scope="python3 *")
    assert ok(project.python("import sys; print(sys.prefix)")) == f"{root}/versions/pinned\n"


@pytest.mark.parametrize("route", ["link", "shebang"])
@pytest.mark.parametrize(("place", "granted"), [("private/python", False), (".pyenv/versions/3", True)])
def test_the_workspace_selects_only_what_is_under_an_install_root(project, route, place, granted):
    prefix = project.home / place
    python = install_python(prefix)
    project.write({"lib/notes": SECRET}, base=prefix)
    project.policy(toolchains="python")
    if route == "link":
        make_venv(project, python)
        result = project.exec("cat", prefix / "lib/notes")
    else:
        project.write({"src/tool": f"#!{python}\nprint(open('{prefix}/lib/notes').read())\n"})
        result = project.exec("src/tool")
    assert (result.returncode == 0, SECRET in result.stdout) == (granted, granted)
