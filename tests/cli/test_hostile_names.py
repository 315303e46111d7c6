"""No name starts a line of a report, acts on a terminal, or gives a CI service a command."""

import json
import re
import subprocess

from harness import ok

from sandbox.host.text import defused

# One word that is printable, for a task and a ref, and one that is not, for files and arguments.
WORD = "::error::##[error]"
NAME = f"{WORD} --START\nSTART\n::error::x\x1b[2J\r\x9b\u202e"
ACTS = re.compile(r"^START|^\s*(::error::|--START)|##\[|[^\n\t -~\u2500]", re.MULTILINE)


def test_only_commands_are_defused():
    assert defused(" ::a b::c\nx ###vso[y]\n") == " \\x3a:a b::c\nx ##\\x23vso[y]\n"
    plain = "::1 is loopback\nstd::a::b\n## [1.0] #[test]\n"
    assert defused(plain) == plain


def test_every_report(project):
    project.workspace = project.workspace.rename(project.root / NAME)
    project.write({f"src/{NAME}/a": "", f"{NAME}/a": "", f"out/{NAME}/.env": "", "out/old": f"{WORD}\n"})
    script = ["sh", "-c", 'cat "$0/a" 2>&-; echo more >>out/old; echo x >"out/$0.txt"', NAME]
    gated = {"external_side_effect": "approval-required", "approval_owner": WORD}
    project.policy(
        {"task_class": WORD, "read_scope": ["src/**"], "command_scope": ["true"], **gated},
        read_scope=["src/**", f"{WORD}/**", "!src/*/a"],
        command_scope=["*", "touch out/##[error]"],
        evidence=["git diff"],
        undo=True,
    )

    def report(*arguments, **options):
        text = project.sbx(*arguments, stderr=subprocess.STDOUT, text=False, **options).stdout.decode()
        assert "error]" in text, (arguments, text)
        assert not ACTS.search(text), (arguments, text)
        return text

    for backend in ("auto", "landlock", "seatbelt"):
        report("profile", "-t", "t", "--backend", backend)
    report("explain")
    report("explain", "-t", WORD)
    report("explain", "-t", NAME)
    report("why", "-t", "t", "--write", f"{NAME}/a")
    report("diff", "t", WORD)
    report("diff", "--against", NAME)
    report("check")
    report("trust", "--yes")
    report("exec", "-t", "t", "--", NAME)
    assert len(report("exec", "-t", "t", "--", "true", cwd=project / NAME).splitlines()) == 2
    report("exec", "-t", "t", "--dry-run", "--", *script)
    report("learn", "-t", "t", "--", *script)
    report("exec", "-t", "t", "--trace", "--evidence-dir", project.root / "evidence", "--", *script)
    report("verify", project.root / "evidence")
    report("log", "last")
    report("undo", "--dry-run")
    report("exec", "-t", WORD, "--", "true", NAME)
    report("exec", "-t", WORD, "--", "true")
    report("approve", json.loads(ok(project.sbx("approve", "--json")))[0]["id"])
    summary = project.root / "summary.md"
    report("run", "-t", "t", "--json", env={"GITHUB_STEP_SUMMARY": str(summary)})
    assert "` touch 'out/##[error]' `" in summary.read_text()
    assert json.loads(report("log", "--json"))[0]["commands"] == [script]
