"""Requests and approvals as files, between CI runners and the owner's machine."""

import json
import os

import pytest
from approvals.people import OWNER, guard, refused, sign
from harness import ok, wait_for

CAT = ("cat", "src/a.txt")
GITHUB = {
    "GITHUB_SERVER_URL": "https://ci.test",
    "GITHUB_REPOSITORY": "shop/shop",
    "GITHUB_RUN_ID": "7",
    "GITHUB_RUN_ATTEMPT": "1",
}


def sign_elsewhere(project, *flags):
    laptop = {"SBX_STATE_DIR": str(project.root / "laptop")}
    arguments = ["request.json", "--key", project.key, "--yes", "--output", "approval.json", *flags]
    return ok(project.sbx("approve", *arguments, cwd=project.root, env=laptop))


def travel(project, env=()):
    guard(project)
    refused(project.exec(*CAT, flags=["--request-file", "../request.json"], env=dict(env)))
    assert "cat src/a.txt" in sign_elsewhere(project)
    return project.root / "approval.json"


def spend(project, approval, env=()):
    return project.exec(*CAT, flags=["--approval-file", approval], env=dict(env))


def test_an_approval_holds_on_a_fresh_runner_of_the_same_ci_run_only(project, make_project):
    approval = travel(project, GITHUB)
    runner = make_project()
    runner.write({"sbx.yaml": (project / "sbx.yaml").read_bytes()})
    for other in ({"GITHUB_RUN_ID": "8"}, {"GITHUB_RUN_ATTEMPT": "2"}, {"GITHUB_RUN_ID": ""}):
        refused(spend(runner, approval, GITHUB | other), "belongs to another CI run")
    assert ok(spend(runner, approval, GITHUB)) == "alpha\n"
    refused(spend(runner, approval, GITHUB), "already used")


def test_outside_ci_only_the_state_directory_that_asked_can_spend_it(project):
    approval = travel(project)
    refused(
        spend(project, approval, {"SBX_STATE_DIR": str(project.root / "fresh")}), "was not requested from"
    )
    ok(spend(project, approval))
    refused(spend(project, approval), "already used")


def test_an_altered_approval_is_refused_and_a_reformatted_one_is_not(project):
    approval = travel(project, GITHUB)
    text = approval.read_text()
    approval.write_text(text.replace("runs/7/", "runs/8/"))
    refused(spend(project, approval, GITHUB | {"GITHUB_RUN_ID": "8"}), f"not signed by a key of {OWNER}")
    approval.write_text(json.dumps(json.loads(text) | {"signature": ""}))
    refused(spend(project, approval, GITHUB), "is unsigned")
    approval.write_text(json.dumps(json.loads(text), indent=8, sort_keys=True), "utf-8-sig", newline="\r\n")
    ok(spend(project, approval, GITHUB))


def test_a_request_cannot_choose_its_own_signer(project):
    guard(project)
    refused(project.exec(*CAT, flags=["--request-file", "../request.json"], env=GITHUB))
    request = project.root / "request.json"
    request.write_text(request.read_text().replace(project.owners[OWNER], project.owners["someone-else"]))
    project.key = project.other_key
    sign_elsewhere(project)
    refused(spend(project, "../approval.json", GITHUB), "an owner that the policy does not")


def test_a_run_waits_for_the_file(project):
    guard(project)
    flags = ["--wait", "--request-file", "../request.json", "--approval-file", "../approval.json"]
    with project.spawn("exec", "-t", "t", *flags, "--", *CAT) as run:
        try:
            wait_for((project.root / "request.json").exists)
            sign_elsewhere(project)
            assert run.communicate(timeout=60)[0] == "alpha\n"
        finally:
            run.kill()


def test_a_damaged_file_is_named_and_spends_nothing(project):
    approval = travel(project)
    good = json.loads(approval.read_text())
    damaged = {
        "": "not JSON",
        "[" * 100_000: "not JSON",
        json.dumps(good | {"version": 2}): "not version 1",
        json.dumps(good | {"expires": float("inf")}): "'expires' is malformed",
        json.dumps(good | {"request": good["request"] | {"id": "../x"}}): "malformed",
        (project.root / "request.json").read_text(): "has not been decided",
    }
    for text, cause in damaged.items():
        project.write({"../damaged.json": text})
        result = spend(project, "../damaged.json")
        assert (result.returncode, cause in result.stderr) == (125, True), result.stderr
    ok(spend(project, approval))


def test_files_need_a_key_and_a_place_outside_the_scopes(project):
    guard(project, signed=False)
    refused(project.exec(*CAT, flags=["--request-file", "request.json"]), "must be signed")
    guard(project)
    refused_place = project.exec(*CAT, flags=["--request-file", "src/request.json"])
    assert "lies in the task's scopes" in refused_place.stderr
    sign(project, refused(project.exec(*CAT, flags=["--request-file", "request.json"])))
    ok(project.exec(*CAT))


def test_only_an_empty_file_or_one_of_the_same_kind_is_replaced(project):
    project.write({"../request.json": ""})
    approval = travel(project)
    sign_elsewhere(project)
    os.mkfifo(project.root / "fifo")
    kept = {path: path.read_bytes() for path in (project.key, project / "sbx.yaml", approval)}
    for path in (*kept, project.root / "fifo"):
        result = project.exec(*CAT, flags=["--request-file", path])
        assert (result.returncode, "exists and is not a request" in result.stderr) == (125, True)
    slip = project.sbx("approve", "../request.json", "--key", project.key, "--yes", "--output", project.key)
    assert (slip.returncode, "exists and is not an approval" in slip.stderr) == (125, True)
    assert {path: path.read_bytes() for path in kept} == kept


def test_a_request_in_a_file_needs_no_denial(project):
    travel(project)
    assert "needs no denial" in project.sbx("deny", "../request.json").stderr


@pytest.mark.parametrize("name", ["link.json", "linked/kept.json"])
def test_a_request_is_not_written_through_a_planted_link(project, name):
    guard(project)
    project.write({"kept.json": "kept"}, project.home)
    (project / "link.json").symlink_to(project.home / "kept.json")
    (project / "linked").symlink_to(project.home)
    assert project.exec(*CAT, flags=["--request-file", name]).returncode in (125, 126)
    assert (project.home / "kept.json").read_text() == "kept"
