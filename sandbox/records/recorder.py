"""One run's records: its entries in the audit log, its evidence and its receipt."""

import os
import time

from sandbox.changes.changeset import TOUCHED, Change
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.errors import RUN_FAILED, SbxError, describe
from sandbox.host.files import closing, write_all
from sandbox.host.lean import TYPE_CHECKING, Any, Sequence
from sandbox.host.state import run_records, state_root, workspace_directory, writing_state
from sandbox.host.text import say
from sandbox.records import audit
from sandbox.records.facts import Ending
from sandbox.records.gates import Demands
from sandbox.records.presence import Presence
from sandbox.records.receipt import (
    SIGNATURE_NAMESPACE,
    Predicate,
    allowed_by,
    evidence_files,
    predicate_of,
    render,
    sha256,
)
from sandbox.records.redact import redactor_for
from sandbox.records.store import DRAFT, MANIFEST, RECEIPT, SIGNATURE, Store

if TYPE_CHECKING:  # a run without evidence does not import it
    from sandbox.records.evidence import Collector

_USUAL_RECEIPT = 32 << 10
_TALLY_UNIT = 64 << 10
_TALLY_DUE = 2048


class Recorder:
    def __init__(self, demands: Demands) -> None:
        """Writes nothing yet."""
        self._beginning = demands.beginning
        self._plan = demands.beginning.plan
        self._redactor = redactor_for(self._plan.envelope)
        self._allowed = allowed_by(self._plan, self._redactor)
        self._wanted, self._export = demands.wanted, demands.export
        self._collector: Collector | None = None
        self._evidence: list[dict[str, Any]] | None = None
        self.bytes_stored = 0  # what the run added to the content store
        self.logs_output = demands.logs_output  # whether `output` must be given the command's output
        self.ended_by_client = False  # of an MCP session, whose status then says only how it was stopped

    def begin(self) -> None:
        """Every gate has passed, and the first command is about to start."""
        workspace, run_id = self._plan.workspace, self._beginning.run_id
        self._started = time.time()
        with writing_state(), contextlib.ExitStack() as undo:
            self._presence = Presence(workspace_directory(workspace), run_id)
            undo.callback(self._presence.close)
            self._store = Store(run_records(workspace, run_id))
            self._check_room()
            self._log("start", {"policy_sha256": self._beginning.policy.sha256})
            if self._wanted:
                from sandbox.records import evidence

                self._collector = evidence.Collector(
                    self._wanted, workspace, self._started, self._store, self._redactor
                )
            undo.pop_all()

    def _check_room(self) -> None:
        """Better to refuse now than to run a command that can leave no receipt."""
        with closing(self._store.create(DRAFT)) as file:
            os.unlink(self._draft_path)
            write_all(file, bytes(_USUAL_RECEIPT))

    def command_starts(self, argv: Sequence[str]) -> None:
        """One more command of the run."""
        if self._collector and self._collector.log:
            self._collector.log.command_starts(argv)

    def output(self, stream: int, data: bytes) -> None:
        """Called from the relay's threads, one for each stream. Never raises."""
        if self._collector and self._collector.log:
            self._collector.log.output(data)

    def collect_evidence(self, ending: Ending) -> list[str]:
        """Called before changes to copies are applied. Returns the faults that must fail the run."""
        would_replace = self._export.would_replace if self._export else lambda name, source: False
        self._evidence = self._collector.collect(ending, would_replace) if self._collector else []
        faults = []
        for item in self._evidence:
            fault = f"the evidence '{item['entry']}' is {item['state']}: {item['detail']}"
            if self._beginning.requires_evidence and item["state"] != "collected":
                faults.append(fault)
            elif item["state"] == "invalid":
                say(fault)
        return [] if ending.status else faults  # a failed command needs no second explanation

    def keep_preview(self, changes: list[Change]) -> None:
        """A dry run's changes are about to be dropped, so their diff is written now."""
        from sandbox.changes.history import PREVIEW, place_of
        from sandbox.records.patch import readable_diff

        shown = ((it.path, it.old, it.new) for it in changes if it.kind != TOUCHED and not it.hidden)
        with (
            writing_state(),
            open(place_of(self._plan.workspace, self._beginning.run_id) + PREVIEW, "wb") as file,
        ):
            file.writelines(readable_diff(shown, self._plan.workspace, self._redactor))
            self.bytes_stored += file.tell()

    def finish(self, ending: Ending) -> str:
        """Write the receipt and return its path. Raises SbxError if the record is not all that was asked."""
        with contextlib.closing(self._presence):
            if self._evidence is None:  # the writes could not be settled
                self.collect_evidence(ending)
            times = self._started, time.time()
            predicate = predicate_of(self._beginning, ending, *times, self._redactor, self._allowed) | {
                "evidence_required": self._beginning.requires_evidence,
                "evidence": self._evidence,
                "overlapping_runs": self._presence.overlapping(),
                "signed": bool(self._beginning.sign_key),
                "other_files": [],
            }
            try:
                failure = self._issue(predicate, {change.path for change in ending.changes})
            except SbxError as error:
                failure = error
            self._tidy()
        if failure:
            for problem in ending.problems:
                say(problem)
            raise SbxError(failure.cause, failure.fix, ending.status or RUN_FAILED)
        return f"{self._store.directory}/{RECEIPT}"

    def _issue(self, predicate: Predicate, changed: set[str]) -> SbxError | None:
        """A receipt that cannot be signed or copied is stored all the same, and says so."""
        failure = None
        try:
            if self._export:
                with self._export.opened() as directory:
                    names = {MANIFEST, *evidence_files(predicate)}
                    own = {RECEIPT, SIGNATURE} if predicate["signed"] else {RECEIPT}
                    predicate["other_files"] = self._export.clear(directory, names | own, changed)
                    digest = self._draft(predicate)
                    for name in sorted(names | own - {RECEIPT}):
                        self._export.put(directory, f"{self._store.directory}/{name}", name)
                    self._export.put(directory, self._draft_path, RECEIPT)
            else:
                digest = self._draft(predicate)
        except SbxError as error:
            failure = error
        if failure:
            status, problems = predicate["status"] or RUN_FAILED, [*predicate["problems"], failure.cause]
            predicate |= {"status": status, "problems": problems, "signed": False}
            digest = self._draft(predicate)
        # In the log first, so that a stored receipt which the log lacks shows that the log was cut.
        is_closed = self.ended_by_client and predicate["status"] and not predicate["problems"]
        outcome = {"outcome": "closed"} if is_closed else {}
        self._log("run", {"status": predicate["status"], "receipt_sha256": digest} | outcome)
        with writing_state():
            os.rename(self._draft_path, f"{self._store.directory}/{RECEIPT}")
        return failure

    @property
    def _draft_path(self) -> str:
        return f"{self._store.directory}/{DRAFT}"

    def _draft(self, predicate: Predicate) -> str:
        receipt, manifest = render(predicate)
        contents = {MANIFEST: manifest, DRAFT: receipt}
        if predicate["signed"] and self._beginning.sign_key:
            from sandbox.records.signing import sign

            signature = sign(receipt, self._beginning.sign_key, SIGNATURE_NAMESPACE, self._beginning.policy)
            contents[SIGNATURE] = signature.encode()
        with writing_state():
            if self._beginning.sign_key:  # an earlier draft may have one
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(f"{self._store.directory}/{SIGNATURE}")
            for name, content in contents.items():
                with closing(self._store.create(name)) as file:
                    write_all(file, content)
        return sha256(receipt)

    def _log(self, kind: str, fields: dict[str, Any]) -> None:
        beginning = self._beginning
        common = {
            "run_id": beginning.run_id,
            "task": self._plan.envelope.task_class,
            "mode": beginning.mode,
            "commands": self._redactor.data(beginning.commands),
        }
        parent = {"parent_run": beginning.parent_run} if beginning.parent_run else {}
        server = {"server": beginning.server} if beginning.server else {}
        dry_run = {"dry_run": True} if beginning.dry_run else {}
        audit.append(self._plan.workspace, kind, common | parent | server | dry_run | fields)

    def _tidy(self) -> None:
        """Retention is due once a day, and sooner if records pile up. A file's size counts them."""
        try:
            with closing(
                os.open(f"{state_root()}/tally", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            ) as tally:
                before = os.fstat(tally)
                marks = 1 + (self._store.size + self.bytes_stored) // _TALLY_UNIT
                if before.st_size + marks < _TALLY_DUE and before.st_mtime // 86400 == time.time() // 86400:
                    os.write(tally, b"." * marks)
                    return
                os.ftruncate(tally, 0)
                os.utime(tally)
            from sandbox.records.retention import apply_default_retention

            apply_default_retention()
        except OSError as error:
            say(f"old records could not be removed ({describe(error)})")
