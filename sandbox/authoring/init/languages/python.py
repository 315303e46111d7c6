"""pytest, unittest and Django, in a virtual environment or through uv, Poetry or tox."""

import os
import shlex

from sandbox.authoring.init.project import Commands, Found, Project, install_first
from sandbox.toolchains.globbing import existing

TESTS = r"(.*/)?(test_[^/]*|[^/]*_tests?|tests?)\.py"
_ENVIRONMENTS = (".venv", "venv", "env", ".conda", ".pixi/envs/default")
_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "setup.py")
_DJANGO_PORT = 8000


def python(project: Project) -> Found:
    environment = next((name for name in _ENVIRONMENTS if project.has(f"{name}/bin/python")), None)
    manager = "uv" if project.has("uv.lock") else None
    if not manager and (project.has("poetry.lock") or "[tool.poetry" in project.text("pyproject.toml")):
        manager = "poetry"
    start = f"{manager}{project.option('--project' if manager == 'uv' else '-C')}"
    if manager == "uv" and (not environment or project.program("uv")):
        interpreter, pytest = "uv run python", "uv run pytest"
    elif environment:
        interpreter, pytest = f"{environment}/bin/python", f"{environment}/bin/python -m pytest"
    elif manager == "poetry" and project.program("poetry"):
        interpreter, pytest = "poetry run python", "poetry run pytest"
    else:
        # `-m` also finds a package that is not installed, but pipx's pytest has no python beside it.
        found = project.program("pytest")
        stands_alone = found and not os.path.exists(f"{os.path.dirname(found)}/python3")
        interpreter, pytest = "python3", "pytest" if stands_alone else "python3 -m pytest"

    checks = _tests(project, environment, interpreter, pytest)
    uses_ruff = project.has("ruff.toml", ".ruff.toml") or "[tool.ruff" in project.text("pyproject.toml")
    if uses_ruff and project.has(f"{environment}/bin/ruff"):
        checks.append("uv run ruff check" if pytest.startswith("uv ") else f"{environment}/bin/ruff check")
    spellings = ["*pytest", "*python* -m pytest", "*python* -m unittest"]
    spellings += ["*coverage run", "*python* -m coverage run"]
    # Their own options come before the program, as in `uv run --frozen pytest`.
    spellings += [f"{manager} run"] if manager else []
    uses_uv = "[tool.uv" in project.text("pyproject.toml") or project.program("uv")  # it needs no lock file
    spellings += ["uv run"] if uses_uv else []
    spellings += [f"*python* {path}" for path in project.files(r"(tests?/)?(run_?)?tests?\.py")]
    spellings += ["*tox", "*python* -m tox"] if project.has("tox.ini", "tox.toml", ".tox") else []
    spellings += ["*conda run", "*mamba run"] if project.has("environment.yml", "environment.yaml") else []
    server = [f"{interpreter} manage.py runserver"] if project.has("manage.py") else []
    spellings += ["*python* manage.py test"] if server else []

    install = Commands()
    if manager == "uv":
        install = Commands([f"{start} sync"], ["uv add", "uv lock", "uv pip"])
    elif manager and (environment or project.program("poetry")):
        install = Commands([f"{start} install"], ["poetry add", "poetry lock"])
    elif environment and (wanted := _requirements(project)):
        install = Commands(project.inside(f"{interpreter} -m pip install {wanted}"), ["*pip* install"])
    return Found(
        Commands(project.inside(*checks), spellings),
        install,
        dev=Commands(project.inside(*server), ["*python* manage.py runserver"]),
        ports=[_DJANGO_PORT] if server else (),
        notes=install_first(manager == "uv" and not environment),
    )


def _tests(project: Project, environment: str | None, interpreter: str, pytest: str) -> list[str]:
    files = project.files(TESTS)
    asks_for_pytest = "pytest" in project.text(
        *_SETTINGS, *project.files(r"requirements.*\.txt"), *files[:50]
    )
    asks_for_pytest = asks_for_pytest or bool(project.files(r"(.*/)?conftest\.py"))
    if not files and not (asks_for_pytest and project.files(r"test(s|ing)?/.*\.py")):
        return []
    if project.has("manage.py") and not asks_for_pytest:
        return [f"{interpreter} manage.py test"]
    root = os.path.join(project.survey.workspace, project.directory)
    made = [path.split("/")[-2] for path in existing(root, [".tox", "py*", "pyvenv.cfg"])]
    if made and interpreter == "python3" and project.program("tox"):  # tox cannot make more without a network
        return [f"tox -e {shlex.quote(','.join(made))}"]
    has_pytest = project.has(f"{environment}/bin/pytest") if environment else project.program("pytest")
    if not has_pytest and not asks_for_pytest and "unittest" in project.text(*files[:50]):
        # Discovery enters only packages, and would pass with no test at all.
        top = files[0].rpartition("/")[0].partition("/")[0]
        start = f" -s {shlex.quote(top)}" if top and not project.has(f"{top}/__init__.py") else ""
        return [f"{interpreter} -m unittest discover{start}"]
    is_passed_over = all(name.endswith(("tests.py", "/test.py")) or name == "test.py" for name in files)
    return [shlex.join([*pytest.split(), *files[:5]]) if is_passed_over else pytest]


def _requirements(project: Project) -> str:
    words = [f"-r {name}" for name in project.files(r"requirements([-_](dev|tests?))?\.txt")]
    is_package = project.has("setup.py") or "[project]" in project.text("pyproject.toml")
    return " ".join([*words, "-e ."] if is_package else words)
