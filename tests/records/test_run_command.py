import hashlib
import json

from harness import ok
from markdown_it import MarkdownIt

from sandbox.records.summary import _connections


def test_the_example_is_verified_and_leaves_checkable_evidence(project, validator):
    project.use_example("shop")
    directory = project.root / "evidence"
    result = project.sbx("run", "--task", "verification", "--evidence-dir", directory, "--json")
    statement = json.loads(ok(result))
    validator.validate(statement)
    predicate = statement["predicate"]
    assert [command["argv"] for command in predicate["commands"]] == [["pnpm", "test"], ["pnpm", "typecheck"]]
    assert (predicate["task"], predicate["role"], predicate["authorised"]) == (
        "verification",
        "test-agent",
        None,
    )
    assert predicate["policy"]["sha256"] == hashlib.sha256((project / "sbx.yaml").read_bytes()).hexdigest()
    assert predicate["allowed"]["paths"]["write"] == ["artifacts/test-results"]
    assert predicate["peak_memory_bytes"] > 10 << 20
    assert predicate["cpu_seconds"] > 0
    for subject in statement["subject"]:
        content = (directory / subject["name"]).read_bytes()
        assert hashlib.sha256(content).hexdigest() == subject["digest"]["sha256"]
    assert "test-report.xml (3 passed)" in result.stderr
    assert "$ pnpm typecheck" in (directory / "command-log.txt").read_text()
    assert "verification passed" in ok(project.sbx("verify", directory))
    with open(directory / "test-report.xml", "a") as report:
        report.write(" ")
    assert project.sbx("verify", directory).returncode == 1


def test_commands_run_in_order_until_one_fails(project):
    project.policy(command_scope=["echo one", "echo *", "sh -c 'exit 7'", "echo three"])
    result = project.sbx("run", "--task", "t")
    assert (result.returncode, result.stdout) == (7, "one\n")
    assert "t failed with status 7" in result.stderr


def test_passing_commands_without_their_evidence_fail(project):
    project.policy(command_scope="true", evidence="test-report.xml")
    result = project.sbx("run", "--task", "t")
    assert result.returncode == 123
    assert "the evidence 'test-report.xml' is missing" in result.stderr


def test_a_task_with_only_wildcards_has_nothing_to_run(project):
    result = project.sbx("run", "--task", "t")
    assert result.returncode == 125
    assert "no command without a wildcard" in result.stderr


def test_file_names_stay_text_in_both_summaries(project):
    name = "``[x](y) <img src=z> **b**\n# h \x1b[2J"
    project.write({"src/make.py": f"open({'out/' + name!r}, 'w').write('x')"})
    project.policy(command_scope="python3 src/make.py", evidence="artifact path")
    summary = project.root / "summary.md"
    summary.write_text("earlier step\n")
    result = project.sbx("run", "--task", "t", env={"GITHUB_STEP_SUMMARY": str(summary)})
    assert result.returncode == 0
    assert "\x1b" not in result.stderr + summary.read_text() + ok(project.sbx("log", "last"))
    html = MarkdownIt().render(summary.read_text())
    assert html.startswith("<p>earlier step</p>\n<h3>sbx: <code>t</code> passed</h3>")
    assert "<code>out/``[x](y) &lt;img src=z&gt; **b**\\n# h \\x1b[2J</code>" in html


def test_an_unwritable_state_directory_stops_the_launch(project):
    (project.root / "file").touch()
    result = project.sh("echo ran", env={"SBX_STATE_DIR": str(project.root / "file/state")})
    assert (result.returncode, result.stdout) == (125, "")
    assert "SBX_STATE_DIR" in result.stderr


def test_a_link_to_move_the_running_sandboxes_is_refused_and_nothing_there_is_swept(project):
    ok(project.exec("true"))
    project.write({"disk/photos/a": "mine\n"}, project.root)
    (live := project.state / "live").rmdir()
    live.symlink_to(project.root / "disk")
    result = project.sh("echo ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert f"{live} is a link" in result.stderr and "SBX_STATE_DIR" in result.stderr
    assert (project.root / "disk/photos/a").read_text() == "mine\n"
    (project.root / "disk").rename(project.root / "unmounted")
    assert f"{live} is a link" in project.exec("true").stderr
    live.unlink()
    assert ok(project.sh("echo ran")) == "ran\n"


def test_a_log_that_cannot_be_written_stops_the_launch(project):
    ok(project.exec("true"))
    (log,) = project.state.glob("workspaces/*/audit.jsonl")
    log.unlink()
    log.mkdir()
    result = project.sh("echo ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "SBX_STATE_DIR" in result.stderr


def test_an_ipv6_address_is_told_apart_from_its_port():
    refused = [{"host": "::1", "port": 80, "allowed": False}, {"host": "a.test", "port": 0, "allowed": False}]
    assert [row.subject for row in _connections(refused)] == ["[::1]:80, a.test"]
