"""One run's records."""

from collections.abc import Sequence

from sandbox.policy.model import Envelope, Policy
from sandbox.records.facts import Beginning, Ending


def record_refusal(policy: Policy, envelope: Envelope, argv: Sequence[str], reason: str) -> None:
    """Put on record a command that was not run."""


class Recorder:
    def __init__(self, beginning: Beginning) -> None:
        """Raises SbxError if the envelope makes its own evidence impossible. Writes nothing yet."""
        self.needs_originals = False  # whether the evidence compares files with how they began
        self.logs_output = False  # whether `output` must be given the command's output

    def begin(self) -> None:
        """Every gate has passed, and the first command is about to start."""

    def command_starts(self, argv: Sequence[str]) -> None:
        """One more command of the run."""

    def output(self, stream: int, data: bytes) -> None:
        """Called from the relay's threads. Never raises."""

    def collect_evidence(self, ending: Ending) -> list[str]:
        """Called before staged changes are applied. Returns the faults that must fail the run."""
        return []

    def finish(self, ending: Ending) -> str | None:
        """Write the receipt. Returns its path."""
        return None
