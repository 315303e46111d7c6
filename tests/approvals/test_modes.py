"""No way into a sandbox passes by the gate, and none stretches an approval."""

import pytest
from approvals.people import guard, refused, sign, waiting
from conftest import guarantees
from harness import ok, unavailable

from sandbox import api
from sandbox.approvals.gate import obtain
from sandbox.approvals.model import NotApproved
from sandbox.enforce.process import INHERITED
from sandbox.host.errors import SbxError
from sandbox.policy.load import load_policy
from sandbox.run.launch import Request, Run, launch

TRUE = ("true",)


def request_of(mode, **fields):
    return Request(load_policy(), "t", (TRUE,), mode, **fields)


def approve(project, request):
    with pytest.raises(NotApproved) as refusal:
        launch(request)
    sign(project, refusal.value.request_id)


@pytest.mark.parametrize("mode", ["exec", "run", "plugin", "worker"])
def test_an_approval_starts_its_command_once_and_no_other(in_process, mode):
    guard(in_process)
    approve(in_process, request_of(mode))
    with Run(request_of(mode)) as run:
        assert run.wait(run.start(TRUE, INHERITED)).status == 0
        with pytest.raises(SbxError, match="no approval of this run covers: true"):
            run.start(TRUE, INHERITED)
        with (
            pytest.raises(SbxError, match="no approval of this run covers: false"),
            run.sandbox_for(("false",)),
        ):
            pass


def test_a_workers_brief_is_approved_with_it(in_process):
    guard(in_process)
    approve(in_process, request_of("worker", brief="publish 1.1"))
    with pytest.raises(NotApproved, match="the brief changed"):
        launch(request_of("worker", brief="publish 6.6"))
    assert launch(request_of("worker", brief="publish 1.1")).ending.status == 0


def test_file_tools_need_approval_to_write_and_never_get_the_proxy(in_process, capfd):
    guard(in_process, write_scope="out/**")
    with pytest.raises(NotApproved):
        launch(request_of("serve"))
    guard(in_process)
    assert launch(Request(load_policy(), "t", (("env",),), "serve")).ending.status == 0
    environment = capfd.readouterr().out
    assert "SBX_TASK=t" in environment
    assert "proxy" not in environment.replace("get_the_proxy", "")


def test_the_api_is_gated(in_process):
    guard(in_process)
    with pytest.raises(SbxError) as refusal:
        api.run(load_policy(), "t", TRUE)
    assert refusal.value.status == 126
    sign(in_process, waiting(in_process)[0]["id"])
    assert api.run(load_policy(), "t", TRUE).status == 0


def test_one_approval_shows_and_covers_every_command_of_sbx_run(project):
    guard(project, command_scope=["echo one", "echo two"])
    request = refused(project.sbx("run", "-t", "t"))
    assert waiting(project)[0]["subject"]["command"] == ["echo one", "echo two"]
    sign(project, request)
    assert ok(project.sbx("run", "-t", "t")) == "one\ntwo\n"


def test_anything_can_be_approved(in_process):
    guard(in_process, external_side_effect="denied")
    policy = load_policy()

    def step(diff):
        return obtain(policy, policy.task("t"), "step", {"diff": diff}, used_by="a workflow")

    with pytest.raises(NotApproved) as refusal:
        step("-old\n+new\n")
    shown = ok(in_process.sbx("approve", refusal.value.request_id, "--key", in_process.key, "--yes"))
    assert "diff:\n  | -old\n  | +new\n" in shown
    with pytest.raises(NotApproved, match="the diff changed"):
        step("-old\n+other\n")
    assert step("-old\n+new\n")["key"] == policy.owners["release-manager"][0]


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_a_plugin_starts_once_for_each_approval(project, backend):
    if guarantees(backend) is None:
        unavailable(f"the {backend} backend does not start here")
    guard(project, top={"plugins": {"p": {"task": "t", "command": ["sh", "-c", "cat src/a.txt >&2; cat"]}}})
    start = ("mcp", "run", "--backend", backend, "p")
    sign(project, refused(project.sbx(*start), "needs the approval"))
    assert "alpha" in project.sbx(*start).stderr
    refused(project.sbx(*start), "already used")
