import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from harness import ok

from sandbox.records import audit, retention
from sandbox.records.verification import Fault, verify_chain

SAMPLE = Path(__file__).parent / "data/v1"


def log_of(project):
    (path,) = project.state.glob("workspaces/*/audit.jsonl")
    return path


def listed(project, *flags):
    return json.loads(ok(project.sbx("log", "--json", *flags)))


def receipt_of(project, run="last"):
    return listed(project, run)["receipt"]


def waiting_run(project, first="true"):
    process = project.spawn(
        "exec", "-t", "t", "--", "sh", "-c", f"{first}; echo up; cat", stdin=subprocess.PIPE
    )
    assert process.stdout.readline() == "up\n"
    return process


def age(path, days):
    os.utime(path, (time.time() - days * 86400,) * 2)


def test_a_stored_sample_still_verifies_and_takes_new_entries(in_process):
    shutil.copy(SAMPLE / "audit.jsonl", audit.log_path(str(in_process.workspace)))
    ok(in_process.exec("true"))
    ok(in_process.sbx("verify"))
    assert [entry["kind"] for entry in listed(in_process)] == ["refusal", "torn", "run", "pruned", "run"]


def test_fifty_parallel_runs_give_one_chain(project):
    ok(project.exec("true"))
    processes = [project.spawn("exec", "--task", "t", "--", "true") for _ in range(50)]
    assert {(process.communicate()[1], process.returncode) for process in processes} == {("", 0)}
    report = json.loads(ok(project.sbx("verify", "--json")))
    assert (report["entries"], report["runs"], report["notes"]) == (102, 51, [])


def test_a_launch_reads_only_the_end_of_the_log(project):
    ok(project.exec("true"))
    lines = log_of(project).read_bytes()
    with open(log_of(project), "wb") as log:
        log.seek(1 << 40)  # a hole that nobody could read through
        log.write(lines)
    (project.state / "tally").unlink()  # so that retention is not due, even at midnight
    try:
        ok(project.exec("true"))
        with open(log_of(project), "rb") as log:
            log.seek(1 << 40)
            entries = [json.loads(line) for line in log]
    finally:
        log_of(project).unlink()
    assert entries[2]["prev"] == entries[1]["hash"]


def test_a_conflict_is_not_shown_as_a_change(project):
    project.policy(write_scope=["out/**", "NOTES.md"])
    project.write({"NOTES.md": "first"})
    with waiting_run(project, "echo run | tee NOTES.md out/a > /dev/null") as process:
        project.write({"NOTES.md": "the host's"})
        process.communicate()
    assert "changed     out/a\n  not applied NOTES.md\n" in ok(project.sbx("log", "last"))


def test_a_dry_run_is_marked(project):
    for flags in ([], ["--dry-run"]):
        ok(project.exec("true", flags=flags))
    assert [entry.get("dry_run") for entry in listed(project)] == [None, True]
    assert ok(project.sbx("log")).count("a dry run: true") == 1


def test_overlapping_runs_name_each_other(project):
    with waiting_run(project) as first:
        assert [entry["outcome"] for entry in listed(project)] == ["running"]
        ok(project.exec("true"))
        first.communicate()
    one, two = (receipt_of(project, entry["run_id"]) for entry in listed(project))
    assert (one["overlapping_runs"], two["overlapping_runs"]) == ([two["run_id"]], [one["run_id"]])


def test_a_killed_run_is_on_record_and_blocks_nothing(project):
    with waiting_run(project) as process:
        process.kill()
        process.communicate()
    ok(project.exec("true"))
    assert [entry["outcome"] for entry in listed(project, "--failed")] == ["killed"]
    assert receipt_of(project)["overlapping_runs"] == []
    assert "killed" in ok(project.sbx("log", listed(project)[0]["run_id"]))
    ok(project.sbx("verify"))


@pytest.mark.parametrize("fragment", [b'{"version":1,"ti', b"x" * 200_000], ids=["short", "long"])
def test_a_torn_line_is_reported_and_blocks_nothing(project, fragment):
    ok(project.exec("true"))
    with open(log_of(project), "ab") as log:
        log.write(fragment)
    assert "audit.jsonl:3 is torn" in ok(project.sbx("verify"))
    assert "torn" in project.sbx("log").stderr
    ok(project.exec("true"))
    assert f"audit.jsonl:3 records a torn line of {len(fragment)} bytes" in ok(project.sbx("verify"))


def test_a_run_whose_own_entry_was_torn_does_not_spoil_the_chain(project):
    ok(project.exec("true"))
    os.truncate(log_of(project), log_of(project).stat().st_size - 20)
    assert [entry["outcome"] for entry in listed(project)] == ["ended"]
    for _ in range(2):
        assert "whose last entry was torn" in ok(project.sbx("verify"))
        ok(project.exec("true"))


def test_a_removed_receipt_is_missed(project):
    ok(project.exec("true"))
    (receipt,) = project.state.glob("workspaces/*/runs/*/receipt.json")
    draft = receipt.rename(receipt.with_name(".receipt.json"))  # as if killed just before it was stored
    ok(project.sbx("verify"))
    draft.unlink()
    assert "receipt.json is missing" in project.sbx("verify").stderr


def test_records_outlive_their_workspace_but_a_misspelt_one_is_not_valid(project):
    ok(project.exec("true"))
    shutil.rmtree(project.workspace)
    assert "entries: 2; stored runs: 1" in ok(project.sbx("verify", "--workspace", "ws", cwd=project.root))
    assert project.sbx("verify", "--workspace", "sw", cwd=project.root).returncode == 125


def test_without_a_diff_a_run_lists_every_change(project):
    ok(project.sh("cd out; touch 1 2 3 4 5 6 7"))
    assert "out/7" in ok(project.sbx("log", "last"))


def test_tampering_is_named_by_its_line(project):
    for _ in range(3):
        ok(project.exec("true"))
    log = log_of(project)
    lines = log.read_bytes().splitlines(keepends=True)
    forged = audit.seal(lines[3][: -audit.SEAL_SIZE].replace(b'"status":0', b'"status":1'))
    for edited, fault in [
        ([*lines[:5], lines[5].replace(b'"status":0', b'"status":1')], ":6 has been changed"),
        ([*lines[:3], forged, *lines[4:]], ":5 does not follow"),
        ([*lines[:2], *lines[3:]], ":3 does not follow"),
        ([lines[0], lines[2], lines[1], *lines[3:]], ":2 does not follow"),
        ([lines[0], b"\xff\n", *lines[1:]], ":2 has been changed"),
        (lines[2:], ":1 is not where the log began"),
        (lines[:4], "cut short"),
        ([], "cut short"),
    ]:
        log.write_bytes(b"".join(edited))
        with pytest.raises(Fault, match=fault):
            verify_chain(str(log.parent))
    assert project.sbx("verify").returncode == 1
    log.write_bytes(b"".join(lines))
    next(log.parent.glob("runs/*/manifest.json")).write_text("{}")
    assert "manifest.json is not the one" in project.sbx("verify").stderr


def test_log_lists_and_filters_every_kind(in_process):
    project = in_process
    project.policy({"task_class": "narrow", "command_scope": "false"})
    ok(project.exec("true"))
    project.exec("false", task="narrow")
    project.exec("rm", "\x1b[2J", task="narrow")
    call = {"task": "t", "client": "c", "tool": "read", "arguments": {"path": "a"}, "outcome": "ok"}
    audit.append(str(project.workspace), "tool-call", call)
    audit.append(str(project.workspace), "novel", {"hash": "mine", "text": "x" * 100_000})
    shown = ok(project.sbx("log"))
    for expected in (
        "exit 1",
        "not in command_scope",
        r"rm '\x1b[2J'",
        'read from c {"path": "a"}',
        "_hash=mine",
    ):
        assert expected in shown
    for flags, kinds in {
        ("--task", "narrow"): ["run", "refusal"],
        ("--kind", "tool-call"): ["tool-call"],
        ("--failed",): ["run", "refusal"],
        ("-n", "1"): ["novel"],
        ("--since", "0s"): [],
    }.items():
        assert [entry["kind"] for entry in listed(project, *flags)] == kinds
    assert log_of(project).stat().st_size < 8000
    assert "matches several runs" in project.sbx("log", "2").stderr
    assert "nothing on record matches" in ok(project.sbx("log", "--task", "other"))
    assert project.sbx("log", "last", "--failed").returncode == 125
    assert project.sbx("log", "../..").returncode == 125
    assert project.sbx("log", "--since", "yesterday").returncode == 125


def test_pruning_keeps_the_chain_checkable_and_spares_a_live_run(project):
    for _ in range(3):
        ok(project.exec("true"))
    assert listed(project, "--prune-older-than", "1d") == {"runs": 0, "entries": 0}
    *_, newest = sorted(log_of(project).parent.glob("runs/*"), key=os.path.getmtime)
    size = sum(path.stat().st_blocks * 512 for path in newest.iterdir())
    assert listed(project, "--prune-to", size) == {"runs": 2, "entries": 0}
    assert newest.exists()
    assert listed(project, "--prune-to", "1000")["entries"] > 0
    ok(project.sbx("verify"))
    with waiting_run(project) as process:
        assert listed(project, "--prune-older-than", "0s")["runs"] == 0
        process.communicate()
    assert process.returncode == 0
    assert [entry["kind"] for entry in listed(project)] == ["pruned", "run"]
    ok(project.sbx("verify"))


def test_appends_survive_pruning_beside_them(in_process):
    workspace = str(in_process.workspace)
    records = os.path.dirname(audit.log_path(workspace))
    code = f"import sandbox.records.audit as a\nfor n in range(600): a.append({workspace!r}, 'n', dict(n=n))"
    with subprocess.Popen([Path(in_process.program).with_name("python"), "-c", code]) as writer:
        while writer.poll() is None:
            retention.prune(records, None, 20_000)
            time.sleep(0.005)  # pruning without a pause would starve the writer of the lock
    numbers = [entry["n"] for entry in listed(in_process, "--kind", "n", "-n", "0")]
    assert numbers == list(range(600 - len(numbers), 600))
    assert verify_chain(records).entries


def test_the_first_run_of_a_day_applies_the_default_retention(project):
    for _ in range(3):
        ok(project.exec("true"))
    old, old_with_kept, recent = log_of(project).parent.glob("runs/*")
    (old_with_kept / "kept").mkdir()
    for path, days in ((old, 31), (old_with_kept, 31), (recent, 29)):
        age(path, days)
    ok(project.exec("true"))
    assert old.exists()
    age(project.state / "tally", 1)
    result = project.exec("true")
    assert (old.exists(), old_with_kept.exists(), recent.exists()) == (False, False, True)
    assert f"removing {old_with_kept}/kept" in result.stderr
    assert listed(project, "--kind", "kept-removed")[0]["run_id"] == old_with_kept.name
    assert "pruned" in ok(project.sbx("log", old.name))
    ok(project.sbx("verify"))


def test_size_limits_spare_files_that_were_not_applied(in_process, monkeypatch):
    for _ in range(2):
        ok(in_process.exec("true"))
    log = log_of(in_process)
    plain, with_kept = log.parent.glob("runs/*")
    (with_kept / "kept").mkdir()
    monkeypatch.setattr(retention, "_MOST_RECORD_BYTES", 0)
    monkeypatch.setattr(retention, "_LARGEST_LOG", 1000)
    retention.apply_default_retention()
    assert (plain.exists(), with_kept.exists()) == (False, True)
    assert log.stat().st_size < 1000
    ok(in_process.sbx("verify"))
