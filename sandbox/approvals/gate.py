"""Ask for a person's approval, and spend it. Nothing here can approve."""

import os
import time
from typing import Any

from sandbox.approvals import travel
from sandbox.approvals.checks import difference, fault_of
from sandbox.approvals.model import (
    REQUEST_SECONDS,
    ApprovalRequest,
    Decision,
    NotApproved,
    Subject,
    decode_decision,
)
from sandbox.approvals.owners import signer_of
from sandbox.approvals.store import Store
from sandbox.host.errors import REFUSED, SbxError
from sandbox.host.files import Signature, signature
from sandbox.host.text import printable, report, say
from sandbox.policy.model import Envelope, Policy
from sandbox.records import audit

_POLL_SECONDS = 0.1


def obtain(
    policy: Policy,
    envelope: Envelope,
    kind: str,
    subject: Subject,
    *,
    used_by: str,
    wait: bool = False,
    request_file: str | None = None,
    approval_file: str | None = None,
) -> dict[str, Any]:
    """Spend the approval of exactly `subject`, and return its record. Raises NotApproved without one.

    The same call finds the same request again, so a caller keeps nothing across a restart.
    """
    gate = _Gate(policy, envelope, kind, subject, used_by, request_file, approval_file)
    seen = _state_of(approval_file)
    try:
        return gate.attempt()
    except NotApproved as refusal:
        if refusal.denied or not wait:
            raise
        report(refusal)
        request_id = refusal.request_id
    say("waiting for the decision")
    deadline, last = time.time() + REQUEST_SECONDS, seen
    while not (decision := gate.store.decision(request_id)) and time.time() < deadline:
        time.sleep(_POLL_SECONDS)
        now = _state_of(approval_file)
        if now and now != seen and now == last:  # a new file, and no longer growing
            break
        last = now
    if decision and not decision.approved:
        with gate.store.transaction():
            raise gate.denied(decision)
    return gate.attempt()


def _state_of(path: str | None) -> Signature | None:
    return signature(os.lstat(path)) if path and os.path.lexists(path) else None


class _Gate:
    def __init__(
        self,
        policy: Policy,
        envelope: Envelope,
        kind: str,
        subject: Subject,
        used_by: str,
        request_file: str | None,
        approval_file: str | None,
    ) -> None:
        self._policy = policy
        self._used_by = used_by
        self._request_file = request_file
        self._approval_file = approval_file
        self.store = Store()
        self._wanted = wanted = ApprovalRequest(
            id="",
            created=0,
            kind=kind,
            task=envelope.task_class,
            role=envelope.agent_role or "",
            owner=envelope.approval_owner or "",
            keys=list(policy.owners.get(envelope.approval_owner or "", ())),
            policy=policy.path,
            policy_sha256=policy.sha256,
            workspace=policy.workspace,
            ci_run=travel.ci_run(),
            subject=subject,
        )
        if (request_file or approval_file) and not wanted.keys:
            raise SbxError(
                f"an approval in a file must be signed, and the owner of '{wanted.task}' has no key",
                f"Set its approval_owner, and add to {printable(policy.path)}: "
                f'owners: {{{wanted.owner or "NAME"}: ["ssh-ed25519 AAAA..."]}}',
                REFUSED,
            )

    def attempt(self) -> dict[str, Any]:
        path, brought = self._approval_file, None
        if path and os.path.lexists(path):
            brought = travel.read_file(path, self._policy, decode_decision, "an approval")
        with self.store.transaction():
            decisions = [d for d in self.store.decisions() if self._is_ours(d.request)]
            same = [d for d in decisions if not difference(d.request, self._wanted)]
            for decision in [brought, *same] if brought else same:
                if not self._fault(decision):
                    return self._spend(decision)
            if same and not same[0].approved and self.store.spent_by(same[0].request.id) is None:
                raise self.denied(same[0])
            request = self._file_request()
            cause = self._cause(brought, decisions[0] if decisions else None)
        if self._request_file:
            travel.write_file(self._request_file, self._policy, request)
        raise NotApproved(cause, self._next_step(request), request.id)

    def denied(self, denial: Decision) -> NotApproved:
        """A denial ends one attempt. The one after that asks again."""
        if self.store.spent_by(denial.request.id) is None:
            self.store.spend(denial.request.id, self._used_by)
        cause = f"the request {denial.request.id} {self._fault(denial)}"
        return NotApproved(cause, "Nothing ran. Try again to ask anew.", denial.request.id, denied=True)

    def _is_ours(self, request: ApprovalRequest) -> bool:
        fields = ("workspace", "task", "kind", "ci_run")
        return all(getattr(request, field) == getattr(self._wanted, field) for field in fields)

    def _fault(self, decision: Decision) -> str | None:
        return fault_of(decision, self._wanted, self.store, self._policy)

    def _spend(self, decision: Decision) -> dict[str, Any]:
        wanted, request_id = self._wanted, decision.request.id
        key = signer_of(decision, wanted.keys, self._policy) if wanted.keys else None
        self.store.spend(request_id, self._used_by)
        summary = {"id": request_id, "owner": wanted.owner, "signed": key is not None, "key": key}
        self._audit("spent", summary | {"used_by": self._used_by})
        return summary | {"approval": decision.document()}

    def _file_request(self) -> ApprovalRequest:
        for request in self.store.waiting():
            if self._is_ours(request) and not difference(request, self._wanted):
                return request
        request = self._wanted._replace(id=os.urandom(8).hex(), created=int(time.time()))
        self.store.add_request(request)
        self._audit("requested", {"id": request.id, "owner": request.owner})
        return request

    def _audit(self, event: str, fields: dict[str, Any]) -> None:
        audit.append(self._wanted.workspace, "approval", {"event": event, "task": self._wanted.task} | fields)

    def _cause(self, brought: Decision | None, latest: Decision | None) -> str:
        wanted = self._wanted
        if brought:
            return f"the approval in {self._approval_file} {self._fault(brought)}"
        if self._approval_file:
            return f"there is no approval in {self._approval_file} yet"
        if latest and not (self.store.spent_by(latest.request.id) and difference(latest.request, wanted)):
            noun = "approval" if latest.approved else "request"
            return f"the {noun} {latest.request.id} {self._fault(latest)}"
        return f"this {wanted.kind} of the task '{wanted.task}' needs the approval of {_person(wanted)}"

    def _next_step(self, request: ApprovalRequest) -> str:
        lines = [f"Nothing ran. For {_person(request)} to decide:"]
        key = " --key FILE" if request.keys else ""
        lines.append(f"  sbx approve {request.id}{key}")
        if self._request_file:
            lines.append(
                f"or, on another machine:\n  sbx approve {os.path.basename(self._request_file)}{key}"
            )
        return "\n".join(lines)


def _person(request: ApprovalRequest) -> str:
    return request.owner or "a person"
