"""Find the projects in a workspace, and the commands of each."""

import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sandbox.authoring.init.languages import javascript, managed, native, python, scripting
from sandbox.authoring.init.project import Commands, Found, Project
from sandbox.authoring.survey import Survey, is_test

_NOT_A_PROJECT = {"docs", "doc", "examples", "example", "samples", "vendor", "third_party", "templates"}
_DEEPEST_PROJECT = 2


class _Kind(NamedTuple):
    toolchain: str
    manifest: str  # a regular expression for its name
    find: Callable[[Project], Found]
    is_fallback: bool = False  # beside another tool it usually repeats that one's work, or is driven by it


_KINDS = (
    _Kind("node", r"package\.json", javascript.node),
    _Kind("python", r"pyproject\.toml|setup\.(py|cfg)|(pytest|tox)\.ini|manage\.py", python.python),
    _Kind("rust", r"Cargo\.toml", native.rust),
    _Kind("go", r"go\.mod", native.go),
    _Kind("java", r"pom\.xml", managed.maven),
    _Kind("ruby", r"Gemfile|Rakefile|.*\.gemspec", scripting.ruby),
    _Kind("php", r"composer\.json|phpunit\.xml(\.dist)?", scripting.php),
    _Kind("perl", r"(Makefile|Build)\.PL|cpanfile|dist\.ini", scripting.perl),
    _Kind("dotnet", r".*\.(slnx?|(cs|fs|vb)proj)", managed.dotnet),
    _Kind("java", r"(build|settings)\.gradle(\.kts)?", managed.gradle, True),
    _Kind("java", r"build\.xml", managed.ant, True),
    _Kind("deno", r"deno\.jsonc?", javascript.deno, True),
    _Kind("c", r"configure(\.ac)?", native.autotools, True),
    _Kind("c", r"CMakeLists\.txt", native.cmake, True),
    _Kind("c", r"meson\.build", native.meson, True),
    _Kind("swift", r"Package\.swift", native.swift, True),
    _Kind("c", r"(GNUm|M|m)akefile", native.make, True),
)


def find_projects(survey: Survey) -> Iterator[tuple[Project, Found]]:
    tested: set[str] = set()
    built: set[str] = set()
    for kind in _KINDS:
        for directory in _directories(survey, kind):
            is_wrapper = kind.find is native.make and not directory and tested
            if kind.is_fallback and (is_wrapper or {"", directory} & tested):
                continue
            project = Project(survey, kind.toolchain, directory)
            found = kind.find(project)
            if kind.is_fallback and {"", directory} & built:
                found = found._replace(build=Commands())
            tested.update([directory] if found.checks.run else ())
            built.update([directory] if found.build.run else ())
            yield project, found
    root = Project(survey, "c", "")  # whose toolchain has the usual build programs
    if not tested and (found := scripting.shell(root)).checks.run:
        yield root, found
    elif not tested and "just test" in native.just_checks(root):
        yield root, Found(Commands(["just test"]))


def find_wrappers(survey: Survey) -> list[str]:
    """The targets, recipes and scripts through which people start the checks of another tool."""
    root = Project(survey, "c", "")
    scripts = scripting.shell(root).checks
    return [*native.make_checks(root), *native.just_checks(root), *scripts.run, *scripts.spellings]


def _directories(survey: Survey, kind: _Kind) -> list[str]:
    """The outermost that have the manifest."""
    manifest = re.compile(kind.manifest)
    directories = {
        directory
        for directory, name in map(os.path.split, survey.own_files)
        if manifest.fullmatch(name)
        and directory.count("/") < _DEEPEST_PROJECT
        and (kind.toolchain == "dotnet" or not is_test(f"{directory}/"))
        and _NOT_A_PROJECT.isdisjoint(directory.split("/"))
    }
    root = Project(survey, kind.toolchain, "")
    if kind.find is native.make and root.has("Makefile"):  # git ignores a generated one
        directories.add("")
    if kind.toolchain == "python" and not directories and _has_loose_python_tests(root):
        directories.add("")
    return [name for name in sorted(directories) if not name or not {"", os.path.dirname(name)} & directories]


def _has_loose_python_tests(root: Project) -> bool:
    """With no manifest of Python's. In another language's project they are its own tool's business."""
    others = (kind.manifest for kind in _KINDS if kind.find not in (native.make, javascript.node))
    return bool(root.files(python.TESTS)) and not root.files(
        "|".join(f"(?!.*/)(?:{form})" for form in others)
    )
