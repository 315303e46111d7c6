"""The records' part in a run's gates. A run that passes and asks for no evidence imports little here."""

import os

from sandbox.host.errors import SbxError
from sandbox.host.lean import TYPE_CHECKING, Sequence
from sandbox.policy.access import NONE
from sandbox.policy.model import Envelope, Policy
from sandbox.records.facts import Beginning

if TYPE_CHECKING:
    from sandbox.records.export import EvidenceDirectory
    from sandbox.records.wanted import Wanted


def record_refusal(policy: Policy, envelope: Envelope, argv: Sequence[str], reason: str) -> None:
    """Put on record a command that was not run."""
    from sandbox.records import audit
    from sandbox.records.redact import redactor_for

    redactor = redactor_for(envelope)
    fields = {"task": envelope.task_class, "argv": redactor.data(argv), "reason": redactor.text(reason)}
    audit.append(policy.workspace, "refusal", fields | {"policy_sha256": policy.sha256})


class Demands:
    """What a run's record must hold, and where it must go."""

    def __init__(self, beginning: Beginning) -> None:
        """Raises SbxError if the envelope makes its own evidence impossible. Writes nothing."""
        self.beginning = beginning
        self.wanted: list[Wanted] = []
        self.export: EvidenceDirectory | None = None
        self.needs_originals = False  # whether the evidence compares files with how they began
        self.logs_output = False  # whether the recorder must be given the command's output
        if (plan := beginning.plan).envelope.evidence:
            from sandbox.records.wanted import FROM_ORIGINALS, FROM_OUTPUT, wanted_evidence

            self.wanted = wanted_evidence(beginning.policy, plan.envelope, plan.rules)
            self.needs_originals = any(wanted.kind in FROM_ORIGINALS for wanted in self.wanted)
            self.logs_output = any(wanted.kind in FROM_OUTPUT for wanted in self.wanted)
        if beginning.evidence_dir:
            from sandbox.records import export

            self.export = export.EvidenceDirectory(beginning.evidence_dir, beginning.policy)
        if beginning.sign_key:
            _check_key(beginning.sign_key, beginning)


def _check_key(key: str, beginning: Beginning) -> None:
    from sandbox.records.signing import check_can_sign

    check_can_sign(key, beginning.policy)
    private = key.removesuffix("-cert.pub").removesuffix(".pub")  # ssh-keygen looks for it beside a .pub
    if os.path.exists(private) and beginning.plan.rules.decide(os.path.realpath(private)).access != NONE:
        raise SbxError(
            f"the task can read the signing key {private}, so it could sign any receipt",
            "Keep the key outside the task's scopes.",
        )
