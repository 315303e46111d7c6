"""One approval buys exactly one run, of exactly what the person saw."""

import contextlib
import hashlib
import json
import os
import signal
import subprocess
import time

import pytest
from approvals.people import OWNER, answer, guard, refused, sign, waiting
from harness import SECRET, ok, wait_for

from sandbox.approvals import decide
from sandbox.approvals.owners import signed
from sandbox.approvals.store import Store
from sandbox.policy.load import load_policy

CAT = ("cat", "src/a.txt")


def approved(project, *argv, **options):
    request = refused(project.exec(*argv, **options))
    sign(project, request)
    return request


def test_refused_approved_run_and_refused_again(anywhere):
    guard(anywhere, signed=False, write_scope=["out/**"])
    before, script = anywhere.listing(), "cat src/a.txt | tee out/copy"
    request = refused(anywhere.sh(script), f"needs the approval of {OWNER}")
    assert anywhere.listing() == before
    assert answer(anywhere, request, "y\n")[0] == 0
    assert ok(anywhere.sh(script)) == (anywhere / "out/copy").read_text() == "alpha\n"
    (anywhere / "out/copy").unlink()
    assert refused(anywhere.sh(script), "was already used by run 2") != request


def test_the_person_sees_what_they_decide_and_it_stays_text(project):
    guard(project, signed=False, agent_role="publisher", secrets="TOKEN", network="registry.test:443")
    project.write({"src/\x1b[2Jname": "x"})
    project.env["TOKEN"] = SECRET
    request = refused(project.exec(*CAT))
    assert refused(project.exec(*CAT)) == request
    assert request in ok(project.sbx("approve"))
    shown = project.sbx("approve", request)
    refusal = project.sbx("approve", request, "--yes")
    assert (shown.returncode, refusal.returncode) == (126, 126)
    assert "confirmed at a terminal" in shown.stderr
    digest = hashlib.sha256(b"alpha\n").hexdigest()
    for fact in ("publisher", OWNER, "cat src/a.txt", f"{digest}  src/a.txt", "registry.test:443", "TOKEN"):
        assert fact in shown.stdout
    assert "\\x1b[2Jname" in shown.stdout
    assert SECRET not in shown.stdout

    status, screen = answer(project, request, "\n")
    assert (status, "Not approved." in screen) == (126, True)
    assert refused(project.exec(*CAT)) == request
    assert answer(project, request, "Yes\n")[0] == 0
    ok(project.exec(*CAT, flags=["--evidence-dir", project.root / "evidence"]))
    receipt = json.loads((project.root / "evidence/receipt.json").read_text())["predicate"]
    assert (receipt["authorised"]["id"], receipt["authorised"]["signed"]) == (request, False)


def test_a_denial_gives_its_reason_to_the_next_attempt(project):
    guard(project, signed=False)
    assert answer(project, refused(project.exec(*CAT)), "no\nnot on a Friday\n")[0] == 126
    assert refused(project.exec(*CAT), "not on a Friday") is None
    request = refused(project.exec(*CAT))
    assert answer(project, request, "y\n")[0] == 0
    ok(project.sbx("deny", request, "--reason", "second thoughts"))
    refused(project.exec(*CAT), "second thoughts")
    assert "was denied" in project.sbx("approve", request).stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("echo more >> src/a.txt", "the files changed (src/a.txt)"),
        ("touch src/new", "the files changed (src/new)"),
        ("ln -sfn b src/link", "the files changed (src/link)"),
        ("echo 2 > src/node_modules/p/i.js", "the files changed (src/node_modules/"),
        ("echo >> sbx.yaml", "the policy changed"),
        ("echo true >> ../bin/publish", "the program changed (publish)"),
    ],
)
def test_a_change_voids_the_approval(project, change, cause):
    guard(project)
    project.write({"../bin/publish": "#!/bin/sh\necho published\n", "src/node_modules/p/i.js": "1"})
    (project / "src/link").symlink_to("a.txt")
    project.env["PATH"] += f":{project.root}/bin"
    approved(project, "publish")
    subprocess.run(["sh", "-c", change], cwd=project.workspace, check=True)
    sign(project, refused(project.exec("publish"), cause))
    assert ok(project.exec("publish")) == "published\n"


def test_another_command_directory_task_or_mode_is_not_covered(project):
    twin = {"task_class": "twin", "command_scope": "*", "external_side_effect": "approval-required"}
    guard(project, twin)
    approved(project, "echo", "a b")
    refused(project.exec("echo", "a", "b"), "the command changed")
    refused(project.exec("echo", "a b", cwd=project / "src"), "the directory changed")
    refused(project.exec("echo", "a b", flags=["--dry-run"]), "the hosts changed")
    refused(project.exec("echo", "a b", task="twin"), "needs the approval of a person")
    assert ok(project.exec("echo", "a b")) == "a b\n"


def test_a_failed_run_spends_its_approval(project):
    guard(project)
    approved(project, "false")
    assert project.exec("false").returncode == 1
    refused(project.exec("false"), "already used")


def test_only_the_owners_signature_approves(project):
    guard(project)
    request = refused(project.exec(*CAT))
    refused(project.sbx("approve", request, "--yes", "--json"), f"takes a signature by {OWNER}")
    result = project.sbx("approve", request, "--key", project.other_key, "--yes", "--json")
    refused(result, f"is not a key of {OWNER}")
    assert answer(project, request, "y\n", "--key", project.key)[0] == 0
    ok(project.exec(*CAT))


@pytest.mark.parametrize(
    ("key", "age", "cause"),
    [
        (None, 0, "is unsigned"),
        ("other_key", 0, f"is not signed by a key of {OWNER}"),
        ("key", 3601, "expired at"),
        ("key", -3600, "in the future"),
    ],
)
def test_the_gate_checks_a_stored_approval_itself(in_process, key, age, cause):
    guard(in_process)
    store = Store()
    decision = decide.approval_of(store.request(refused(in_process.exec(*CAT))), None, None)
    decision = decision._replace(decided=time.time() - age)
    store.add_decision(signed(decision, getattr(in_process, key), load_policy()) if key else decision)
    sign(in_process, refused(in_process.exec(*CAT), cause))
    ok(in_process.exec(*CAT))


def test_a_key_in_ssh_agent_signs(project):
    guard(project)
    agent_socket = project.root / "agent"
    project.env["SSH_AUTH_SOCK"] = str(agent_socket)
    with subprocess.Popen(
        [project.use_tool("ssh-agent"), "-Da", agent_socket], stdout=subprocess.DEVNULL
    ) as agent:
        try:
            wait_for(lambda: subprocess.run(["ssh-add", "-q", project.key], env=project.env).returncode == 0)
            project.key.unlink()
            project.key = project.key.with_suffix(".pub")
            approved(project, *CAT)
        finally:
            agent.terminate()
    ok(project.exec(*CAT))


def test_of_parallel_runs_exactly_one_gets_the_approval(project):
    guard(project)
    approved(project, *CAT)
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(project.spawn("exec", "-t", "t", "--", *CAT)) for _ in range(8)]
        outputs = [run.communicate()[0] for run in runs]
    assert sorted(run.returncode for run in runs) == [0] + [126] * 7
    assert "".join(outputs) == "alpha\n"
    assert len(waiting(project)) == 1


@pytest.fixture
def waiter(project):
    guard(project)
    project.write({"src/large": os.urandom(2 << 20)})
    with project.spawn(
        "exec", "-t", "t", "--wait", "--", "sh", "-c", "cat src/a.txt; wc -c < src/large"
    ) as run:
        try:
            assert any("waiting for the decision" in line for line in run.stderr)
            yield run, waiting(project)[0]["id"]
        finally:
            run.kill()


def test_a_waiting_run_reads_the_snapshot_that_was_approved(project, waiter):
    run, request = waiter
    project.write({"src/a.txt": "swapped\n", "src/large": "swapped\n"})
    sign(project, request)
    assert run.communicate()[0].split() == ["alpha", str(2 << 20)]
    assert run.returncode == 0


def test_dependencies_in_the_scopes_are_read_from_the_snapshot_too(anywhere):
    guard(anywhere, signed=False, read_scope=["src/**", ".git"])
    names = ["src/node_modules/p/i.js", ".git/HEAD"]
    anywhere.write(dict.fromkeys(names, "approved\n"))
    argv = ("sh", "-c", f"echo started; read line; cat {' '.join(names)}")
    assert answer(anywhere, refused(anywhere.exec(*argv)), "y\n")[0] == 0
    with anywhere.spawn("exec", "-t", "t", "--", *argv, stdin=subprocess.PIPE) as run:
        assert run.stdout.readline() == "started\n"
        anywhere.write(dict.fromkeys(names, "swapped\n"))
        assert run.communicate("\n")[0] == "approved\n" * 2


def test_a_waiting_run_ends_on_a_denial(project, waiter):
    run, request = waiter
    ok(project.sbx("deny", request, "--reason", "wrong version"))
    assert "wrong version" in run.communicate()[1]
    assert run.returncode == 126


def test_a_waiting_run_does_not_outlast_its_policy(project, waiter):
    run, request = waiter
    run.send_signal(signal.SIGSTOP)
    sign(project, request)
    project.policy()
    run.send_signal(signal.SIGCONT)
    assert "changed while the run waited" in run.communicate()[1]
    assert run.returncode == 126


def test_an_approval_binds_the_included_files(project):
    project.write({"team.yaml": "resources: {}"})
    guard(project, top={"include": "team.yaml"})
    sign(project, refused(project.exec(*CAT)))
    project.write({"team.yaml": "resources: {a: b}"})
    refused(project.exec(*CAT))
    project.write({"team.yaml": "resources: {}"})
    ok(project.exec(*CAT))


def test_a_sandboxed_command_can_neither_reach_the_store_nor_approve(anywhere):
    agent = {"task_class": "agent", "command_scope": "*", "write_scope": [f"{anywhere.state}/**"]}
    guard(anywhere, agent, signed=False)
    request = refused(anywhere.exec(*CAT))
    stored = anywhere.state / f"approvals/{request}.request"
    assert stored.exists()
    script = f"echo ran; cat {stored}; echo x > {stored.with_suffix('.decision')}"
    assert anywhere.sh(script, task="agent").stdout == "ran\n"
    assert [path.name for path in stored.parent.iterdir()] == [stored.name]
    refused(anywhere.sbx("approve", request, env={"SBX_RUN_ID": "any"}), "a sandboxed command cannot")


def test_without_a_list_the_request_says_any_public_host(project):
    guard(project)
    refused(project.exec(*CAT))
    assert waiting(project)[0]["subject"]["hosts"] == ["any public host"]


def test_an_expired_approval_is_not_offered_for_use(in_process):
    guard(in_process, signed=False)
    store, request = Store(), refused(in_process.exec(*CAT))
    store.add_decision(decide.approval_of(store.request(request), None, None)._replace(expires=1))
    assert "expired at" in in_process.sbx("approve", request).stderr


def test_an_unset_secret_is_named_before_an_approval_is_spent(project):
    guard(project, secrets="TOKEN")
    asked = project.exec(*CAT)
    assert (asked.returncode, "started: TOKEN" in asked.stderr) == (126, True)
    approved(project, *CAT)
    result = project.exec(*CAT, env={"TOKEN": ""})
    assert (ok(result), "TOKEN" in result.stderr) == ("alpha\n", False)


def test_a_secret_in_the_command_is_never_stored(project):
    guard(project, secrets="TOKEN")
    refused(project.exec("echo", SECRET, env={"TOKEN": SECRET}), "holds a secret (TOKEN)")
    assert not any(
        SECRET.encode() in path.read_bytes() for path in project.state.rglob("*") if path.is_file()
    )


@pytest.mark.parametrize("name", ["0123456789abcdef", "../x", ""])
@pytest.mark.parametrize("verb", ["approve", "deny"])
def test_an_unknown_request(project, verb, name):
    result = project.sbx(verb, name)
    assert (result.returncode, "there is no request" in result.stderr) == (125, True)
