import hashlib
import io
import os
from pathlib import Path

import pytest
from harness import SECRET, ok

from sandbox.records.junit import read_report
from sandbox.records.urls import PrintedUrls

JUNIT = Path(__file__).parent / "data/junit"
PASSING = '<testsuite><testcase name="a"/></testsuite>'
BOMB = '<!DOCTYPE t [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><testsuite><testcase name="&b;"/></testsuite>'


@pytest.mark.parametrize(
    ("tool", "counts"),
    [("vitest", (1, 1, 1)), ("jest", (1, 1, 1)), ("pytest", (1, 1, 1)), ("nextest", (2, 1, 0))],
)
def test_reports_of_real_runners_are_counted(tool, counts):
    content = (JUNIT / f"{tool}.xml").read_bytes()
    for saved in (content, b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n")):
        report = read_report(io.BytesIO(saved))
        assert report.tests == dict(zip(("passed", "failed", "skipped"), counts, strict=True))
        assert report.latest


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        (PASSING[:-5], "not well-formed"),
        ((JUNIT / "vitest-no-tests.xml").read_text(), "holds no test"),
        ('<testsuite tests="9"/>', "holds no test"),
        ("<testsuite><testcase><skipped/></testcase></testsuite>", "every test in it was skipped"),
        ("<html/>", "not a JUnit report"),
        (BOMB, "entities"),
        ("<a>" * 300, "nested"),
        ('<?xml version="1.0" encoding="nonsense"?><a/>', "not well-formed"),
    ],
    ids=range(9),
)
def test_a_bad_report_is_not_evidence(project, recorded, content, cause):
    project.policy(evidence="test-report.xml")
    project.write({"src/report": content})
    result = recorded("cp src/report out/test-report.xml")
    assert result.returncode == 123
    assert cause in result.stderr
    assert result.predicate["evidence"][0]["state"] == "invalid"
    assert not (result.directory / "test-report.xml").exists()


def test_exec_keeps_the_status_and_warns_only_of_invalid_evidence(project, recorded):
    project.policy(evidence="test-report.xml")
    absent = recorded("true", flags=())
    assert (absent.returncode, absent.stderr, absent.predicate["evidence"][0]["state"]) == (0, "", "missing")
    invalid = recorded("touch out/test-report.xml", flags=())
    assert invalid.returncode == 0
    assert "it is empty" in invalid.stderr
    assert recorded("exit 3").returncode == 3


@pytest.mark.parametrize("script", ["true", "touch out/test-report.xml", "chmod +x out/test-report.xml"])
def test_an_earlier_report_is_not_evidence(project, recorded, script):
    project.policy(evidence="test-report.xml")
    project.write(
        {"out/test-report.xml": '<testsuite timestamp="2020-01-01T00:00:00"><testcase/></testsuite>'}
    )
    os.utime(project / "out/test-report.xml", (1e9, 1e9))
    assert recorded(script).returncode == 123
    ok(recorded(f"echo '{PASSING}' > out/test-report.xml"))


def test_a_link_is_never_followed_for_evidence(project, recorded):
    project.policy(evidence=["notes.txt", "artifact path", "git diff"])
    project.write({"private/notes.txt": SECRET}, project.home)
    result = recorded(f"ln -s {project.home}/private/notes.txt out/; ln -s {project.home}/private out/dir")
    assert result.returncode == 123
    assert [item["state"] for item in result.predicate["evidence"]] == ["invalid", "missing", "collected"]
    assert not any(SECRET in path.read_text() for path in result.directory.iterdir())


def test_each_kind_of_written_file(anywhere):
    entries = ["test-report.xml", "out/**/*.png", "preview checklist", "artifact path", "changed-files.txt"]
    anywhere.policy(evidence=entries, write_scope=["out/**", "NOTES.md"])
    directory = anywhere.root / "evidence"
    script = f"""mkdir out/a out/b; cd out; echo '{PASSING}' | tee a/test-report.xml > b/test-report.xml
        printf png > a/x.png; : > empty.png; echo ok > Preview_Checklist.md; echo n > ../NOTES.md"""
    ok(anywhere.sh(script, flags=["--require-evidence", "--evidence-dir", directory]))
    assert sorted(os.listdir(directory)) == [
        *("Preview_Checklist.md", "changed-files.txt", "manifest.json", "receipt.json"),
        *("test-report-2.xml", "test-report.xml", "x.png"),
    ]
    assert (directory / "changed-files.txt").read_text().split()[:2] == [
        "NOTES.md",
        "out/Preview_Checklist.md",
    ]
    assert hashlib.sha256(b"png").hexdigest() in (directory / "receipt.json").read_text()
    ok(anywhere.sbx("verify", directory))


def test_one_good_report_does_not_cover_for_a_bad_one(project, recorded):
    project.policy(evidence="out/*.xml")
    result = recorded(f"echo '{PASSING}' > out/a.xml; echo '<testsuites/>' > out/b.xml")
    assert result.returncode == 123
    assert "out/b.xml: it holds no test" in result.stderr


def test_staged_writes_wait_for_the_evidence(project, recorded):
    project.policy(evidence="report.txt", writes="staged")
    assert recorded("echo x > out/other.txt").returncode == 123
    assert not (project / "out/other.txt").exists()
    ok(recorded("echo x > out/report.txt"))
    assert (project / "out/report.txt").exists()


@pytest.mark.parametrize(
    ("entry", "write_scope", "cause"),
    [
        ("report.xml", [], "can never be collected"),
        ("artifact path", [], "can never be collected"),
        ("docs/report.xml", ["out/**"], "can never be collected"),
        ("out/x/report.xml", ["out/**", "!out/x/**"], "can never be collected"),
        ("report.xml", ["out/*.json", "NOTES.md"], "can never be collected"),
        ("preview checklist", ["NOTES.md"], "can never be collected"),
        ("approval record", ["out/**"], "needs no approval"),
        ("git dif", ["out/**"], "Did you mean 'git diff'"),
        ("command_log.txt", ["out/**"], "Did you mean 'command-log.txt'"),
        ("changed files", ["out/**"], "Did you mean 'changed-files.txt'"),
        ("../x.xml", ["out/**"], "`..`"),
    ],
)
def test_impossible_or_misspelt_evidence_stops_the_launch(project, entry, write_scope, cause):
    project.policy(evidence=entry, write_scope=write_scope)
    result = project.sh("echo ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert cause in result.stderr


def test_names_that_only_resemble_a_built_in_are_files(project, recorded):
    project.policy(
        evidence=["release notes", "changed-files.json", "out/*.md"], write_scope="out/*.{md,json}"
    )
    (project / "out").mkdir()
    ok(recorded("echo a > out/release-notes.md; echo [] > out/changed-files.json"))


def test_the_command_log_is_plain_text_and_the_output_is_untouched(project, recorded):
    project.policy(evidence="command-log.txt")
    result = recorded(r"printf '\033[31mred\033[0m \033]0;title\007 \377\r\n'; printf warn >&2", text=False)
    assert (result.stdout, result.stderr) == (b"\x1b[31mred\x1b[0m \x1b]0;title\x07 \xff\r\n", b"warn")
    log = (result.directory / "command-log.txt").read_text()
    assert log.startswith("$ sh -c ")
    assert log.endswith("\nred \\x1b]0;title\\x07 \\xff\nwarn")


def test_a_long_log_keeps_both_ends_and_marks_the_gap(project, recorded):
    project.policy(evidence="command-log.txt", secrets="TOKEN")
    script = 'echo first; yes "$(printf %04000d 0) $TOKEN" | head -n 10000; echo last'
    with open(os.devnull, "w") as nowhere:
        result = recorded(script, env={"TOKEN": SECRET}, stdout=nowhere)
    log = (result.directory / "command-log.txt").read_text()
    assert 32 << 20 < len(log) < 33 << 20
    assert "\nfirst\n" in log
    assert log.endswith("\nlast\n")
    assert "[sbx: the log is capped at 32 MiB" in log
    assert SECRET[-6:] not in log
    assert "left out" in result.predicate["evidence"][0]["detail"]


def test_a_release_url_comes_from_the_output(project, recorded):
    project.policy(evidence="release URL")
    assert recorded("true https://example.test/argv").returncode == 123
    item = recorded("echo 'Published (https://example.test/v1).'").predicate["evidence"][0]
    assert (item["url"], item["reached"]) == ("https://example.test/v1", False)


def test_the_release_url_prefers_a_host_that_was_reached():
    urls = PrintedUrls()
    urls.scan("https://u:[redacted:url-password]@Registry.test/v1\nsee https://docs.test/\n")
    made = {"host": "registry.test", "address": "127.0.0.1"}
    assert urls.release([made]) == ("https://u:[redacted:url-password]@Registry.test/v1", True)
    assert urls.release([made | {"error": "refused"}]) == ("https://docs.test/", False)
