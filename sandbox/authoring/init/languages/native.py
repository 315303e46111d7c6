"""Cargo, Go, SwiftPM, CMake, Meson, autotools, make and just."""

import re

from sandbox.authoring.init.project import Commands, Found, Project
from sandbox.authoring.init.registries import go_settings

# A configured tree holds absolute paths, which a private copy would not match.
_FRESH_TREE = "sbx-build"
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_JUSTFILES = ("justfile", "Justfile", ".justfile", "JUSTFILE")
_CHECK_TARGET = r"(unit[-_]?)?(tests?|check|spec|lint|cov|cover|coverage)([-_]\w+)?"
_TEST_OPTION = r"(?i)\boption\s*\(\s*(\w*(?:BUILD|ENABLE|WITH)_?(?:UNIT_?)?TEST(?:S|ING)?|[a-z\d]+_TESTS?)\s"


def rust(project: Project) -> Found:
    members = " --workspace" if project.members() else ""
    options = f"--offline{members}{project.option('--manifest-path', 'Cargo.toml')}"
    spellings = ["cargo test", "cargo t", "cargo nextest", "cargo check", "cargo clippy"]
    needs_packages = "dependencies" in project.text(*project.files(r"(.*/)?Cargo\.toml"))
    fetch = [f"cargo fetch{project.option('--manifest-path', 'Cargo.toml')}"] if needs_packages else []
    return Found(
        Commands([f"cargo test {options}"], spellings),
        Commands(fetch, ["cargo fetch", "cargo add", "cargo remove", "cargo update"]),
        Commands([f"cargo build {options}"], ["cargo build"]),
        fills_store=True,
    )


def go(project: Project) -> Found:
    start = f"go{project.option('-C')}"
    checks = Commands([f"{start} test ./...", f"{start} vet ./..."], ["go test", "go vet"])
    needs_packages = "require" in project.text("go.mod") and not project.has("vendor/modules.txt")
    download = [f"{start} mod download"] if needs_packages else []
    return Found(
        checks,
        Commands(download, ["go mod", "go get"]),
        Commands([f"{start} build ./..."], ["go build"]),
        fills_store=True,
        # Go would make its directories read-only, and `rm -r` or `git clean` would fail on the project.
        install_env=["GOFLAGS=-modcacherw", *map("=".join, go_settings().items())],
    )


def swift(project: Project) -> Found:
    # SwiftPM's own sandbox cannot start inside another.
    options = f"--disable-sandbox{project.option('--package-path')}"
    return Found(Commands([f"swift test {options}"]), build=Commands([f"swift build {options}"]))


def cmake(project: Project) -> Found:
    text = project.text(*project.files(r"(.*/)?CMakeLists\.txt|cmake/.*\.cmake"))
    build = [
        f"cmake -S {project.word()} -B {project.word('build')}",
        f"cmake --build {project.word('build')}",
    ]
    if not re.search(r"(?i)enable_testing|include\s*\(\s*CTest|add_test|discover_tests", text):
        return Found(build=Commands(build, ["cmake"]))
    switches = "".join(f" -D{name}=ON" for name in re.findall(_TEST_OPTION, project.text("CMakeLists.txt")))
    tree = project.word(_FRESH_TREE)
    checks = [
        f"cmake -S {project.word()} -B {tree}{switches}",
        f"cmake --build {tree}",
        f"ctest --test-dir {tree} --output-on-failure --no-tests=error",
    ]
    return Found(Commands(checks, ["cmake", "ctest", "make", "ninja"]), build=Commands(build, ["cmake"]))


def meson(project: Project) -> Found:
    def steps(tree: str, verb: str) -> list[str]:
        return [f"meson setup {project.word(tree)} {project.word()}", f"meson {verb} -C {project.word(tree)}"]

    has_tests = re.search(r"\btest\s*\(", project.text(*project.files(r"(.*/)?meson\.build")))
    checks = steps(_FRESH_TREE, "test") if has_tests else []
    return Found(
        Commands(checks, ["meson", "ninja"]), build=Commands(steps("build", "compile"), ["meson", "ninja"])
    )


def autotools(project: Project) -> Found:
    steps = [] if project.has("Makefile") else ["sh ./configure"]
    steps = steps if project.has("configure") else ["autoreconf -i", *steps]
    start = f"make{project.option('-C')}"
    test = _test_target(project, "Makefile.in", "Makefile") if not project.has("Makefile.am") else "check"
    spellings = ["make", "./configure", "autoreconf"]
    build = [*project.inside(*steps), start]
    return Found(
        Commands([*build, f"{start} {test}"] if test else [], spellings), build=Commands(build, spellings)
    )


def make(project: Project) -> Found:
    start, files = f"make{project.option('-C')}", _MAKEFILES
    names = (_test_target(project, *files), *({"lint"} & _targets(project, *files)))
    build = [start] if project.files(r".*\.(c|cc|cpp|cxx)") else []
    return Found(
        Commands([f"{start} {name}" for name in names if name], ["make"]), build=Commands(build, ["make"])
    )


def make_checks(project: Project) -> list[str]:
    targets = sorted(_targets(project, *_MAKEFILES))
    return [f"make {name}" for name in targets if re.fullmatch(_CHECK_TARGET, name)]


def just_checks(project: Project) -> list[str]:
    """A recipe's parameters come between its name and the colon."""
    recipes = re.findall(r"(?m)^@?([\w-]+)(?: [^:\n]*)?:(?!=)", project.text(*_JUSTFILES))
    return [f"just {name}" for name in sorted(set(recipes)) if re.fullmatch(_CHECK_TARGET, name)]


def _targets(project: Project, *files: str) -> set[str]:
    rules = re.findall(r"(?m)^([\w .-]+):(?!:?=)", project.text(*files, *project.files(r"[^/]*\.mk")))
    return {name for rule in rules for name in rule.split()}


def _test_target(project: Project, *files: str) -> str | None:
    targets = _targets(project, *files)
    return next((name for name in ("test", "check", "tests") if name in targets), None)
