import json
import os
import subprocess
import sys

import pytest
import yaml
from harness import SECRET, ok

from sandbox.authoring.init.starter import plan_starter
from sandbox.policy.commands import matches, split_words
from sandbox.policy.model import Command

CARGO = '[package]\nname = "adder"\nversion = "0.1.0"\nedition = "2021"\n'
PYTEST = {
    "pyproject.toml": '[project]\nname = "adder"\nversion = "1"\n',
    "adder/__init__.py": "def add(a, b):\n    return a + b\n",
    "tests/test_add.py": "from adder import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n",
}


@pytest.fixture
def new(project):
    (project / "sbx.yaml").unlink()
    (project / "src/a.txt").unlink()
    return project


def init_and_run(project):
    """The output of the checks, which leave the workspace as it was."""
    (project / "sbx.yaml").unlink(missing_ok=True)
    ok(project.sbx("init"))
    ok(project.sbx("check", "--strict"))
    before = sorted(os.listdir(project.workspace))
    result = project.sbx("run", "--task", "verification")
    ok(result)
    assert sorted(os.listdir(project.workspace)) == before
    return result.stdout + result.stderr


def test_a_pnpm_project(new):
    new.use_example("shop")
    output = init_and_run(new)
    assert all(text in output for text in ("passed", "tsc --noEmit", "eslint src tests"))


def test_a_pnpm_monorepo(new):
    new.use_example("monorepo")
    assert init_and_run(new).count("Test Files") == 2
    assert new.sbx("why", "--task", "code-change", "--write", "packages/cart/src/index.ts").returncode == 0
    assert new.sbx("why", "--task", "code-change", "--write", "sbx.yaml").returncode != 0


def test_a_pytest_project_passes_and_fails_with_its_tests(new):
    new.write(PYTEST)
    new.env["PATH"] = f"{os.path.dirname(sys.executable)}:{new.env['PATH']}"
    assert "1 passed" in init_and_run(new)
    ok(new.exec("python", "-m", "pytest", "-q", task="verification"))
    new.write({"adder/__init__.py": "def add(a, b):\n    return a - b\n"})
    assert new.sbx("run", "--task", "verification").returncode == 1
    assert new.exec("pytest", task="planner").returncode == 126


@pytest.mark.parametrize("report", ["reports/py/unit.xml"])
def test_a_report_that_the_settings_ask_for_is_scratch(new, report):
    options = f'[tool.pytest.ini_options]\naddopts = ["--junitxml", "{report}"]\n'
    new.write(PYTEST | {"pyproject.toml": PYTEST["pyproject.toml"] + options})
    new.env["PATH"] = f"{os.path.dirname(sys.executable)}:{new.env['PATH']}"
    assert report in init_and_run(new) and not (new / report).exists()


def test_a_cargo_project_without_a_lock_file(new):
    new.use_tool("cargo")
    new.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
    new.write({"Cargo.toml": CARGO, "src/lib.rs": "#[test]\nfn adds() { assert_eq!(1 + 2, 3); }\n"})
    assert "1 passed" in init_and_run(new)


def test_a_go_project(new):
    new.use_tool("go")
    new.write({"go.mod": "module adder\n\ngo 1.20\n", "add.go": "package adder\n"})
    assert ok(new.sbx("init")).count("found: go") == 2
    new.write({"more.go": "package adder\n"})
    assert "no test files" in ok(new.sbx("run", "--task", "verification"))


def test_a_make_project_that_builds_beside_its_sources(new):
    new.use_tool("make")
    new.use_tool("cc")
    new.write(
        {
            "Makefile": "CFLAGS := -Wall\ncheck: main\n\t./main\nmain: main.o\n",
            "main.c": '#include <stdio.h>\nint main(void) { puts("all fine"); }\n',
        }
    )
    assert "all fine" in init_and_run(new)


def package(**keys):
    return json.dumps({"scripts": {"test": "jest"}} | keys)


@pytest.mark.parametrize(
    ("files", "checks"),
    [
        ({"package.json": package(scripts={"test": "x", "lint": "y"})}, ["npm test", "npm run lint"]),
        ({"package.json": "\ufeff" + package(), "yarn.lock": ""}, ["yarn test"]),
        ({"package.json": package(packageManager="pnpm@10.1.0"), "Makefile": "test:\n"}, ["pnpm test"]),
        ({"package.json": package(scripts={"test": "echo no test specified", "lint": "eslint --fix ."})}, []),
        (
            {"package.json": '{"workspaces": ["libs/*"]}', "libs/a/package.json": package()},
            ["npm run --workspaces --if-present test"],
        ),
        (
            {"package.json": "{}", "pnpm-workspace.yaml": "packages: [a]", "a/package.json": package()},
            ["pnpm -r run test"],
        ),
        (PYTEST | {"uv.lock": ""}, ["uv run pytest"]),
        (PYTEST | {".venv/bin/python": ""}, [".venv/bin/python -m pytest"]),
        ({"go.mod": "module x\n"}, ["go test ./...", "go vet ./..."]),
        ({"Package.swift": ""}, ["swift test --disable-sandbox"]),
        (
            {"Cargo.toml": '[workspace]\nmembers = ["a"]\n', "a/Cargo.toml": CARGO},
            ["cargo test --offline --workspace"],
        ),
        (
            {"web app/package.json": package(), "api/Cargo.toml": CARGO, "examples/x/go.mod": ""},
            ["npm --prefix 'web app' test", "cargo test --offline --manifest-path api/Cargo.toml"],
        ),
        ({"pom.xml": "", "mvnw": "#!/bin/sh"}, ["./mvnw --offline test"]),
        ({"api/build.gradle.kts": ""}, ["sh -c 'cd api && gradle --offline test'"]),
        ({"build.xml": '<project><target\n name="test"/></project>'}, ["ant test"]),
        ({"test/a.bats": "", "run-tests.sh": ""}, ["bats test"]),
        ({"test_runner": "#!/bin/sh", "tests/data": ""}, ["./test_runner"]),
        ({"justfile": "lint := 'x'\n@test *args: build\n    true\n"}, ["just test"]),
        ({"scripts/test.sh": "true"}, ["bash scripts/test.sh"]),
        ({"Gemfile": "", "spec/a_spec.rb": ""}, ["bundle exec rspec"]),
        ({"composer.json": "{}", "phpunit.xml": "", "vendor/bin/phpunit": ""}, ["vendor/bin/phpunit"]),
        ({"Makefile.PL": "", "A.xs": "", "t/a.t": ""}, ["perl Makefile.PL", "make test"]),
        ({"a.sln": "", "a/a.csproj": ""}, ["dotnet test a.sln"]),
        ({"package.json": package(), "bun.lock": ""}, ["bun run test"]),
        ({"deno.json": "{}"}, ["deno test -A"]),
        ({}, []),
    ],
)
def test_the_checks_that_are_found(in_process, files, checks):
    in_process.write(files)
    assert plan_starter(str(in_process.workspace)).checks == checks


def test_the_usual_ways_to_start_the_checks_are_allowed(in_process):
    wrappers = {"Makefile": "test test-unit deploy:\n", "scripts/test": "#!/bin/sh", "runtests.py": ""}
    in_process.write(PYTEST | wrappers | {"uv.lock": "", "package.json": package(), "pnpm-lock.yaml": ""})
    starter = plan_starter(str(in_process.workspace))
    scope = yaml.safe_load(starter.text)["routing_policy"][0]["command_scope"]
    entries = [Command(entry, 0, split_words(entry)) for entry in scope]
    usual = ["uv run --frozen pytest", "coverage run -m pytest", "make test", "make test-unit V=1"]
    usual += ["scripts/test", "./scripts/test -x", "python3 runtests.py"]
    usual += ["pnpm test:unit", "pnpm vitest run", "pnpm --filter cart test"]
    lines = [*usual, "make deploy", "make", "uv publish", "pnpm --filter cart publish"]
    assert [line for line in lines if any(matches(entry, line.split()) for entry in entries)] == usual
    assert [entry for entry in scope if "*" not in entry] == ["pnpm test", "uv run pytest"]


def test_just_and_uv_without_a_lock_file_may_start_the_checks(in_process):
    in_process.write(PYTEST | {"pyproject.toml": "[tool.uv]\n", "justfile": "test:\ndeploy: test\n"})
    scope = yaml.safe_load(plan_starter(str(in_process.workspace)).text)["routing_policy"][0]["command_scope"]
    assert [entry for entry in scope if entry.startswith(("just", "uv"))] == ["uv run *", "just test *"]


def test_the_tasks_of_a_web_project(in_process):
    npmrc = f"registry=https://me:{SECRET}@npm.example.com/\n@a:registry=https://a.example.com:8443/\n"
    scripts = {"test": "vitest", "build": "vite build", "dev": "vite"}
    manifest = package(scripts=scripts, dependencies={"a": "1"})
    in_process.write({"package.json": manifest, ".npmrc": npmrc})
    starter = plan_starter(str(in_process.workspace))
    assert starter.tasks == ["verification", "code-change", "install", "build", "dev", "planner"]
    assert 'network: ["npm.example.com:443", "a.example.com:8443"]' in starter.text
    assert all(text in starter.text for text in ("ports: [5173]", '"npm t *"', '"!.npmrc"'))
    assert SECRET not in starter.text


def test_ignored_files_are_granted_but_no_credential(new):
    private = [".env", "deploy/id_rsa", "credentials.json", "secrets/db.txt", "build/id_rsa", "tests/my.p12"]
    public = ["deploy/notes.txt", "!odd {a,b}*.txt", "build/x.o", "vendor/a.txt", "tests/id_rsa"]
    private += ["tests/mine/id_rsa", "config/master.key", ".dev.vars", ".kube/config", "a.tfstate.backup"]
    private += [".env-prod", ".envrc.local", "prod.tfvars", "auth.json", "deploy_key", ".ssh/deploy"]
    public += [".env-example", "build/tests/id_rsa"]
    ignored = {".gitignore": "build/\nvendor/\n*.p12\nmine/\n"}
    new.write(PYTEST | dict.fromkeys([*private, *public], "SECRET_KEY=planted12345\n") | ignored)
    subprocess.run(["git", "init", "-q"], cwd=new.workspace, env=new.env, check=True)
    assert "look like credentials: .dev.vars" in ok(new.sbx("init"))
    ok(new.sbx("check", "--strict"))
    script = "import os, sys; print(*filter(os.path.exists, sys.argv[1:]), sep='|')"
    policy = new / "sbx.yaml"
    policy.write_text(policy.read_text() + '    command_scope: "*"\n')
    seen = ok(new.exec("python3", "-c", script, *private, *public, task="planner"))
    assert seen.rstrip("\n").split("|") == public


@pytest.mark.parametrize("name", ["sbx.yaml", "sbx.yml"])
def test_nothing_is_overwritten(new, name):
    new.write({name: "# mine\n"})
    before = new.listing()
    result = new.sbx("init")
    assert result.returncode == 125 and "already exists" in result.stderr
    assert "task_class: planner" in ok(new.sbx("init", "--dry-run"))
    assert new.listing() == before


def test_a_broken_manifest_and_the_home_directory_are_refused(new):
    new.write({"package.json": '{"scripts": '})
    assert "package.json is not valid JSON" in new.sbx("init").stderr
    assert "cannot be a workspace" in new.sbx("init", cwd=new.home).stderr
    assert not (new / "sbx.yaml").exists() and not (new.home / "sbx.yaml").exists()


def test_a_preset_adds_an_agent_to_a_new_policy_or_an_old_one(new):
    new.write({"package.json": '{"dependencies": {"a": "1"}}', ".npmrc": "registry=https://npm.example.com/"})
    assert "Did you mean 'codex'" in new.sbx("init", "--preset", "codx").stderr
    ok(new.sbx("init", "--preset", "claude-code"))
    ok(new.sbx("check", "--strict"))
    agent = json.loads(ok(new.sbx("explain", "--task", "agent", "--json")))
    assert {"npm.example.com:443", "api.anthropic.com:443"} <= set(agent["network"])

    old = "\ufeff# mine\r\nrouting_policy:\r\n  - task_class: agent  # kept\r\n".encode()
    new.write({"sbx.yaml": old})
    told = ok(new.sbx("init", "--preset", "codex", cwd=new / "src"))
    assert "Added the task agent-codex" in told and "`sbx trust`" in told
    edited = (new / "sbx.yaml").read_bytes()
    assert edited.startswith(old) and not (new / "src/sbx.yaml").exists()
    assert "already" in ok(new.sbx("init", "--preset", "codex")) and (new / "sbx.yaml").read_bytes() == edited
    new.write({".gemini/a": ""})
    ok(new.sh("echo x > src/b && ! touch .gemini/settings.json", task="agent-codex"))
    assert (new / "src/b").exists()
