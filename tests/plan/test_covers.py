"""The plan for `in_place`: what the verifier refuses, and hosts where only bubblewrap can mount."""

import pytest
from harness import SECRET

import sandbox
from sandbox.enforce.bwrap import launch
from sandbox.host.errors import SbxError
from sandbox.plan.model import Host, Request
from sandbox.plan.planner import make_plan
from sandbox.plan.verify import verify
from sandbox.policy.load import load_policy

GUARDED = [".env", "a/b/.env", "a/k.pem", "node_modules/p/k.pem", "c/x.lock", ".claude/x", "private/x"]


@pytest.fixture
def tree(in_process):
    in_process.write(dict.fromkeys(GUARDED, SECRET))
    in_process.policy(in_place=True, read_scope=["!**/*.pem", "!private"], write_scope=["**", "!**/*.lock"])
    return in_process


def test_the_verifier_misses_no_cover_and_no_pin(tree):
    policy = load_policy()
    plan = make_plan(policy, Request("t", policy.workspace), Host())
    verify(plan, policy)
    inner = [mount for mount in plan.mounts if mount.target.startswith(f"{policy.workspace}/")]
    assert len(inner) == len([*GUARDED, "sbx.yaml", "a", "a/b", "c", "node_modules", "node_modules/p"])
    for mount in inner:
        without = tuple(other for other in plan.mounts if other is not mount)
        opened = mount._replace(source=mount.target, writable=True)
        for mounts in (without, (*without, opened)):
            with pytest.raises(SbxError, match="does not match the policy"):
                verify(plan._replace(mounts=mounts), policy)


@pytest.mark.parametrize("keeper_mounts", [True, False])
def test_many_covers_hold_whoever_mounts_them(tree, monkeypatch, keeper_mounts):
    monkeypatch.setattr(launch, "probe_bwrap", lambda *_: (keeper_mounts, False, None))
    tree.write({f"packages/{number}/.env": SECRET for number in range(30)})
    script = "cat packages/*/.env; mv packages/7 x || echo pinned; mv src lib; ls -d .env"
    result = sandbox.run(load_policy(), "t", ["sh", "-c", script], capture_output=True)
    assert (result.stdout, (tree / "lib").exists()) == (b"pinned\n.env\n", True)


def test_a_guarded_link_needs_copies_where_only_bubblewrap_can_mount(tree):
    (tree / ".envrc").symlink_to("src/a.txt")
    policy = load_policy()
    able, unable = (
        make_plan(policy, Request("t", policy.workspace), Host(keeper_mounts=it)) for it in (True, False)
    )
    assert able.layout.covers and not unable.layout.covers
    assert ".envrc" in unable.notices[0] and "hidden-names" in unable.guarantees
