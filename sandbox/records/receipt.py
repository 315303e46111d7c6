"""The receipt: an in-toto Statement whose predicate says what was allowed, what ran and what it left."""

from sandbox import __version__
from sandbox.changes.changeset import TOUCHED
from sandbox.host import digest
from sandbox.host.files import relative_to
from sandbox.host.lean import Any
from sandbox.plan.model import Plan
from sandbox.plan.rights import OLDEST_ABI
from sandbox.policy import access
from sandbox.records.audit import timestamp
from sandbox.records.encoding import compact, indented
from sandbox.records.facts import Beginning, Ending
from sandbox.records.redact import Redactor
from sandbox.records.store import MANIFEST

STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:sbx:run:v1"
SIGNATURE_NAMESPACE = "sbx-receipt"
LARGEST_RECEIPT = 256 << 20
_MANIFEST_VERSION = 1
_GRANT_LISTS = {
    access.GRANT_READ: "read",
    access.GRANT_WRITE: "write",
    access.GRANT_SCRATCH: "scratch",
    access.ADD_READ: "added_read",
    access.ADD_SCRATCH: "added_scratch",
    access.HIDE: "hidden",
    access.KEEP_READ_ONLY: "read_only",
    access.GUARD: "guarded",
    access.NO_SCRATCH: "no_scratch",
}

Predicate = dict[str, Any]


def predicate_of(
    beginning: Beginning, ending: Ending, started: float, ended: float, redactor: Redactor, allowed: Predicate
) -> Predicate:
    """All but what the recorder itself knows. Only free text is redacted, so no secret can spoil a digest."""
    plan = beginning.plan

    def name(path: str) -> str:
        return redactor.text(relative_to(path, plan.workspace))

    in_place = {
        "moved": [{"path": name(path), "kept": redactor.text(kept)} for path, kept in ending.moved],
        "replaced": [name(path) for path in ending.replaced],
        "changes_listed": plan.lists_changes,
    }
    separation = {"separates_commands": plan.host.landlock_abi >= OLDEST_ABI}
    return {
        "sbx_version": __version__,
        "run_id": beginning.run_id,
        "parent_run": beginning.parent_run,
        "mode": beginning.mode,
        "task": plan.envelope.task_class,
        "role": plan.envelope.agent_role,
        "status": ending.status,
        "problems": redactor.data(ending.problems),
        "started": timestamp(started),
        "ended": timestamp(ended),
        "workspace": plan.workspace,
        "cwd": name(plan.cwd),
        "policy": {"path": name(plan.policy_path), "sha256": plan.policy_sha256}
        | ({"include": list(map(name, plan.policy_files[1:]))} if plan.policy_files[1:] else {}),
        "backend": {"name": plan.host.backend, "guarantees": list(plan.guarantees)}
        | (separation if beginning.mode == "session" else {}),
        "commands": [
            {
                "argv": redactor.data(command.argv),
                "status": command.status,
                "started": timestamp(command.started),
                "ended": timestamp(command.ended),
                "peak_memory_bytes": command.peak_memory,
                "cpu_seconds": round(command.cpu_seconds, 3),
                "limit": command.limit,
            }
            for command in ending.commands
        ],
        "peak_memory_bytes": max((command.peak_memory for command in ending.commands), default=0),
        "cpu_seconds": round(sum(command.cpu_seconds for command in ending.commands), 3),
        "changes": [
            {"path": name(change.path), "kind": change.kind}
            for change in ending.changes
            if change.kind != TOUCHED
        ],
        "applied": ending.applied,
        "discarded": [name(path) for path in ending.discarded],
        "conflicts": [
            {"path": name(path), "reason": redactor.text(reason), "kept": redactor.data(kept)}
            for path, reason, kept in ending.conflicts
        ],
        "connections": [
            connection
            | {key: redactor.text(connection[key]) for key in ("host", "error") if key in connection}
            for connection in ending.connections
        ],
        "allowed": allowed,
        "authorised": redactor.data(ending.authorisation),
    } | ({"in_place": in_place} if plan.is_real_tree else {})


def allowed_by(plan: Plan, redactor: Redactor) -> Predicate:
    """The part that is known before the run."""
    envelope = plan.envelope
    grants: dict[str, dict[str, None]] = {key: {} for key in _GRANT_LISTS.values()}
    for rule in plan.rules:
        if rule.effect in _GRANT_LISTS:
            grants[_GRANT_LISTS[rule.effect]][relative_to(rule.path, plan.workspace)] = None

    def if_set(*keys: str) -> dict[str, Any]:
        return {key: value for key in keys if (value := getattr(envelope, key))}

    return {
        "paths": {key: list(paths) for key, paths in grants.items()},
        "commands": [redactor.text(command.text) for command in envelope.command_scope],
        "programs": envelope.programs,
        "toolchains": plan.toolchains,
        "variables": sorted(variable.name for variable in plan.variables),
        "secrets": envelope.secrets,
        "external_side_effect": envelope.external_side_effect,
        "network": envelope.network,
        **if_set("sockets", "ports", "devices", "extends"),
        "approval_owner": envelope.approval_owner,
        "writes": "staged" if plan.layout.staged else "live",
        "limits": envelope.limits._asdict(),
        **({"credentials": [each.text for each in envelope.credentials]} if envelope.credentials else {}),
        **if_set("git", "undo", "keep_home", "in_place"),
    }


def evidence_files(predicate: Predicate) -> dict[str, dict[str, Any]]:
    return {file["name"]: file for item in predicate["evidence"] for file in item["files"]}


def render(predicate: Predicate) -> tuple[bytes, bytes]:
    """The receipt and the manifest. Both follow from the predicate alone, so any edit to either shows."""
    manifest = indented(
        {
            "version": _MANIFEST_VERSION,
            "run_id": predicate["run_id"],
            "predicate_sha256": sha256(compact(predicate)),
        }
    )
    digests = {MANIFEST: sha256(manifest)} | {
        name: file["sha256"] for name, file in evidence_files(predicate).items()
    }
    statement = {
        "_type": STATEMENT_TYPE,
        "subject": [{"name": name, "digest": {"sha256": value}} for name, value in digests.items()],
        "predicateType": PREDICATE_TYPE,
        "predicate": predicate,
    }
    return indented(statement), manifest


def read_predicate(path: str) -> Predicate:
    """From a receipt in the state directory, which no command can reach."""
    import json

    with open(path, "rb") as file:
        predicate: Predicate = json.load(file)["predicate"]
    return predicate


def sha256(data: bytes) -> str:
    return digest.sha256(data).hexdigest()
