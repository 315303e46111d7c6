"""The approval of a run. Digests are taken from its finished snapshot: what is approved is what it reads."""

import os
import shlex
import stat
from collections.abc import Sequence
from typing import Any, NamedTuple

from sandbox.approvals.gate import obtain
from sandbox.approvals.model import Subject
from sandbox.enforce.skeleton import Skeleton
from sandbox.host import files
from sandbox.host.digest import digest_of
from sandbox.host.errors import REFUSED, SbxError, describe
from sandbox.host.text import say, some_of
from sandbox.plan.model import COPY, DEVICE, IN_PLACE, PORT, SOCKET, SPLIT, Plan
from sandbox.policy.access import NONE
from sandbox.policy.load import load_policy
from sandbox.policy.model import Policy
from sandbox.records.redact import redactor_for

_MODES = {
    "plugin": "an MCP server, for as long as it runs; its tool calls are not approved one by one",
    "worker": "a worker that another task gave a brief to",
    "serve": "sbx's file tools, for as long as they are served; each command needs its own approval",
}


class Intent(NamedTuple):
    mode: str
    commands: Sequence[Sequence[str]]  # without sbx's own
    brief: str | None
    dry_run: bool


def approve_run(
    policy: Policy,
    skeleton: Skeleton,
    intent: Intent,
    run_id: str,
    *,
    wait: bool,
    request_file: str | None,
    approval_file: str | None,
) -> dict[str, Any]:
    """Spend the run's approval and return its record. Raises SbxError without one."""
    plan = skeleton.plan
    if plan.layout.placement == IN_PLACE:
        raise SbxError(
            "an approved run reads a snapshot, and this backend makes none", "Use another backend."
        )
    for path in filter(None, (request_file, approval_file)):
        _check_outside_scopes(plan, path)
    if intent.commands and (unset := plan.envelope.unset_secrets):  # while the approval is not yet spent
        say(f"listed under `secrets`, but not set where sbx started: {some_of(unset, 5)}")
    subject = _subject(skeleton, intent)
    record = obtain(
        policy,
        plan.envelope,
        "run",
        subject,
        used_by=f"run {run_id}",
        wait=wait,
        request_file=request_file,
        approval_file=approval_file,
    )
    # The snapshot cannot change during a wait, but the policy and an installed program can.
    if wait and (
        load_policy(policy.path, workspace=policy.workspace).sha256 != policy.sha256
        or _subject(skeleton, intent) != subject
    ):
        raise SbxError(
            "the policy, the program or a dependency changed while the run waited for its approval",
            "Nothing ran. Run it again to ask anew.",
            REFUSED,
        )
    return record


def _check_outside_scopes(plan: Plan, path: str) -> None:
    real = os.path.realpath(path)
    if files.is_within(real, plan.workspace) and plan.rules.decide(real).access != NONE:
        raise SbxError(
            f"{path} lies in the task's scopes, so it would change the very files that are approved",
            "Name a place outside them.",
        )


def _subject(skeleton: Skeleton, intent: Intent) -> Subject:
    plan, envelope = skeleton.plan, skeleton.plan.envelope
    commands = [shlex.join(argv) for argv in intent.commands]
    if name := redactor_for(envelope).find(os.fsencode("\n".join([*commands, intent.brief or ""]))):
        raise SbxError(
            f"the command or its brief holds a secret ({name}), and a request is stored and shown",
            "Pass it in a variable that the task lists under `secrets`.",
            REFUSED,
        )
    hosts = ["none: a dry run"] if intent.dry_run else list(envelope.hosts) or ["any public host"]
    try:
        subject: Subject = {
            "mode": _MODES.get(intent.mode, ""),
            "command": commands,
            "brief": intent.brief or "",
            "directory": files.relative_to(plan.cwd, plan.workspace),
            "program": {argv[0]: _program_digest(skeleton, argv[0]) for argv in intent.commands},
            "hosts": hosts,
            "sockets": [each.target for each in plan.given(SOCKET)],
            "ports": [each.entry for each in plan.given(PORT)],
            "devices": [each.target for each in plan.given(DEVICE)],
            "secrets": [*envelope.secrets, *(credential.text for credential in envelope.credentials)],
            "variables": [entry.partition("=")[0] for entry in envelope.env],
            "reads": [entry.text for entry in envelope.read_scope],
            "writes": [entry.text for entry in envelope.write_scope],
            "files": _workspace_digests(skeleton),
        }
    except OSError as error:
        raise SbxError(
            f"cannot take the digest of {describe(error)}",
            "An approval covers every file in the scopes. Make it readable, or exclude it.",
        ) from None
    return {label: fact for label, fact in subject.items() if fact}


def _program_digest(skeleton: Skeleton, name: str) -> str:
    path = os.path.realpath(skeleton.plan.program(name))
    origin = skeleton.origins.get(path)
    return _digest(skeleton.root + path if origin and origin.node.kind == COPY else path)


def _workspace_digests(skeleton: Skeleton) -> dict[str, str]:
    """The scopes, and the manifests and configs that a toolchain adds to them."""
    workspace, digests = skeleton.plan.workspace, {}
    for path, origin in sorted(skeleton.origins.items()):
        node, name = origin.node, files.relative_to(path, workspace)
        if not files.is_within(path, workspace) or node.kind == SPLIT or node.status is None:
            continue
        if node.kind == COPY:
            digests[name] = _digest(skeleton.root + path)
        elif not stat.S_ISDIR(node.status.st_mode):
            digests[name] = _digest(path)
    return digests


def _digest(path: str) -> str:
    if os.path.islink(path):
        return f"a link to {files.read_link(path)}"
    with files.open_regular(path) as file:
        return digest_of(file)
