"""The one way into a sandbox. Commands, plugins, tools and the API all pass the same gates here.

A `Run` takes them in this order: command scope, a backend that starts, the Plan and its obstacles, evidence
that is possible, the verifier, approval. Only then is the Plan carried out, or the workspace changed. The one
exception is to finish applying what an interrupted run was applying, which that run's gates allowed.
"""

import os
import time

from sandbox.enforce.process import INHERITED, Exit, Process, Streams, has_terminal
from sandbox.enforce.select import probe_host
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.errors import CANNOT_START, RUN_FAILED, SbxError, describe
from sandbox.host.lean import TYPE_CHECKING, Any, Callable, Iterator, NamedTuple, Sequence, cached_property
from sandbox.host.text import holding_messages, say
from sandbox.plan import model
from sandbox.plan.model import Plan
from sandbox.plan.obstacles import obstacles_to
from sandbox.plan.remembered import plan_for
from sandbox.policy.load import check_resources, current_directory
from sandbox.policy.model import Argv, Envelope, Policy
from sandbox.policy.trust import refuse_if_in_doubt
from sandbox.records.facts import Beginning, CommandRun, Ending, new_run_id
from sandbox.records.gates import Demands, record_refusal
from sandbox.run import gates
from sandbox.run.early import make_way, remember_keeper
from sandbox.run.sandbox import Running, Sandbox
from sandbox.run.signals import Forwarder

if TYPE_CHECKING:
    from sandbox.network.access import CommandProxy, Egress
    from sandbox.network.services import CommandServices
    from sandbox.run.writes import Synced, Writes

# In these modes the command comes from the policy's declaration or from sbx, not from the caller.
_DECLARED = ("plugin", "worker", "serve")


class Request(NamedTuple):
    policy: Policy
    task: str
    commands: tuple[Argv, ...]
    mode: str = "exec"  # or run, session, or one of _DECLARED
    asked: Argv | None = None  # in a declared mode, a caller's own command that stands behind `commands`
    brief: str | None = None  # what a worker is given on stdin, which an approval must cover
    cwd: str | None = None
    backend: str = "auto"
    in_place: bool = False
    stage: bool = False
    dry_run: bool = False
    require_evidence: bool = False
    evidence_dir: str | None = None
    sign_key: str | None = None
    parent_run: str | None = None
    server: str | None = None  # a plugin's name, for the log
    wrapper: tuple[str, ...] = ()  # a tracer to start the sandbox under
    wait: bool = False  # for a person's decision
    approval_file: str | None = None
    request_file: str | None = None


class Outcome(NamedTuple):
    run_id: str
    ending: Ending
    receipt: str | None
    plan: Plan


def launch(
    request: Request, streams: Streams = INHERITED, *, foreground: bool = False, early: Process | None = None
) -> Outcome:
    """Run the commands in order, stopping at the first failure.

    In the `foreground` the command shares sbx's terminal and gets its signals. For `early`, see early.py.
    """
    share_terminal = foreground and has_terminal()
    run = Run(request, streams, share_terminal=share_terminal, early=early)
    with run, contextlib.ExitStack() as stack:
        forwarder = stack.enter_context(Forwarder(shares_terminal=share_terminal)) if foreground else None
        status = 0
        for argv in request.commands:
            if forwarder and forwarder.undelivered:
                status = 128 + forwarder.undelivered[0]
                break
            with holding_messages() if foreground and os.isatty(2) else contextlib.suppress():
                running = run.start(argv, streams, share_terminal=share_terminal)
                if forwarder:
                    forwarder.on_resize = running.relay.resize if running.relay else forwarder.on_resize
                    forwarder.attach(running.process.send_signal)
                status = run.wait(running).status
            if forwarder:
                forwarder.attach(None)
            if status:
                break
        return run.finish(status)


class Run:
    """One run, from its gates to its receipt. Leaving the `with` block ends whatever is left of it."""

    def __init__(
        self,
        request: Request,
        streams: Streams | None = None,
        *,
        share_terminal: bool = False,
        early: Process | None = None,
    ) -> None:
        """Given what the first `start` will be given, the sandbox is made while the records are begun."""
        self.request = request
        self.envelope = request.policy.task(request.task)
        self.id = new_run_id()
        self.all_or_nothing = request.stage or request.dry_run or self.envelope.writes == "staged"
        self._started: dict[Running, tuple[Argv, float]] = {}
        self._commands: list[CommandRun] = []
        self._authorisation: dict[str, Any] | None = None
        self._outcome: Outcome | None = None
        self._egress: Egress | None = None
        self._connections: list[dict[str, Any]] = []
        self._endpoints: dict[Running, contextlib.ExitStack] = {}
        self._said: set[str] = set()
        self._lost_output: set[str] = set()
        self._unstarted = list(request.commands)
        # sbx's own file tools have no network, so with nothing to write there is nothing to approve.
        self._needs_approval = self.envelope.needs_approval and (
            request.mode != "serve" or bool(self.envelope.write_scope)
        )

        check_resources(request.policy, self.envelope)
        for argv in request.commands if request.mode not in _DECLARED else ():
            self.check_command(argv)
        if request.asked is not None:
            self.check_command(request.asked)
        self.host = probe_host(request.backend, request.policy)
        if request.mode == "session":
            gates.check_session(request.policy, self.envelope, self.host)
        gates.settle_earlier_runs(request.policy)
        refuse_if_in_doubt(request.policy)
        programs = [argv[0] for argv in request.commands]
        plan = self._plan(
            request.policy, programs, is_helper=request.mode == "serve", snapshot=self._needs_approval
        )
        make_way()
        self._open_endpoints(plan)
        demands = Demands(
            Beginning(
                run_id=self.id,
                mode=request.mode,
                policy=request.policy,
                plan=plan,
                commands=request.commands,
                requires_evidence=request.require_evidence,
                evidence_dir=request.evidence_dir,
                sign_key=request.sign_key,
                parent_run=request.parent_run,
                server=request.server,
                dry_run=request.dry_run,
            )
        )
        with contextlib.ExitStack() as undo:
            self.sandbox = Sandbox(plan, request.policy, self.id)
            undo.callback(self.sandbox.close)
            if self._needs_approval:
                self._authorisation = self._spend_approval()
            if streams:
                self.sandbox.start_keeper(
                    streams, request.wrapper, share_terminal=share_terminal, early=early
                )
                if not self._needs_approval:  # which can take hours
                    remember_keeper(request.policy, request.task, request.backend, self.sandbox.any_keeper)
            make_way()
            self._begin(demands, undo)
            self._cleanup = undo.pop_all()

    def _begin(self, demands: Demands, undo: contextlib.ExitStack) -> None:
        """What lies between the gates and the command. It is imported here, while the keeper mounts."""
        from sandbox.changes.changeset import ChangeSet
        from sandbox.records.recorder import Recorder

        plan, dry_run = self.sandbox.plan, self.request.dry_run
        self.recorder = Recorder(demands)
        self._change_set = ChangeSet(
            plan, self.id, compares=demands.needs_originals, undo=self.envelope.undo and not dry_run
        )
        undo.callback(self._change_set.close)
        self.recorder.begin()
        self._follow_history(self.sandbox)

    @cached_property
    def _writes(self) -> "Writes":
        """What lies between the command and the receipt. It is imported while the command starts."""
        from sandbox.run.writes import Writes

        workspace, dry_run = self.sandbox.plan.workspace, self.request.dry_run
        return Writes(self._change_set, workspace, all_or_nothing=self.all_or_nothing, dry_run=dry_run)

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._cleanup:
            if self._outcome is None:
                status = error.status if isinstance(error, SbxError) else CANNOT_START
                cause = error.cause if isinstance(error, SbxError) else "the run was interrupted"
                self.finish(status, problems=[cause])

    def _follow_history(self, sandbox: Sandbox) -> None:
        if sandbox.history:
            sandbox.history.begin(self._change_set.note_history)

    def _open_endpoints(self, plan: Plan) -> None:
        if plan.endpoints and not self._egress:
            from sandbox.network import access

            self._egress = access.Egress(plan, self.request.policy, dry_run=self.request.dry_run)
            self._connections = self._egress.connections
        if plan.given(model.PORT):
            from sandbox.network.services import host_ports

            with host_ports(plan):  # so that one that is taken spends no approval
                pass

    def _services_for(self, plan: Plan, proxy: "CommandProxy | None") -> "CommandServices | None":
        if not plan.given(model.DIRECT, model.SOCKET, model.PORT):
            return None
        from sandbox.network.services import CommandServices

        direct = proxy.serve if proxy else None
        return CommandServices(plan, self._connections, direct, dry_run=self.request.dry_run)

    def check_command(self, argv: Argv) -> None:
        gates.check_command(self.request.policy, self.envelope, argv)

    def _spend_approval(self) -> dict[str, Any]:
        from sandbox.approvals.runs import Intent, approve_run

        request = self.request
        commands = () if request.mode == "serve" else request.commands
        try:
            return approve_run(
                request.policy,
                self.sandbox.skeleton,
                Intent(request.mode, commands, request.brief, request.dry_run),
                self.id,
                wait=request.wait,
                request_file=request.request_file,
                approval_file=request.approval_file,
            )
        except SbxError as error:
            argv = commands[0] if commands else ("sbx", "mcp", "serve")
            record_refusal(request.policy, self.envelope, argv, f"not approved: {error.cause}")
            raise

    def _plan(self, policy: Policy, programs: Sequence[str], *, is_helper: bool, snapshot: bool) -> Plan:
        request = self.request
        wanted = model.Request(
            request.task,
            os.path.realpath(request.cwd) if request.cwd else current_directory(),
            tuple(programs),
            stage=self.all_or_nothing,
            snapshot=snapshot,
            in_place=request.in_place,
            is_plugin=request.mode == "plugin",
            is_helper=is_helper,
        )
        if request.mode == "session":
            from sandbox.plan.foresight import foresee

            names, projects = foresee(policy, self.envelope, wanted.cwd, self.host.system)
            wanted = wanted._replace(programs=names, projects=projects)
        plan = plan_for(policy, wanted, self.host)
        for obstacle in obstacles_to(plan):
            raise obstacle
        for notice in plan.notices:
            if notice not in self._said:  # a server makes many sandboxes
                self._said.add(notice)
                say(notice)
        return plan

    @contextlib.contextmanager
    def sandbox_for(self, argv: Argv) -> Iterator[Sandbox]:
        """One more sandbox of this run, for a command that was not known when it began."""
        self.check_command(argv)
        if self.envelope.needs_approval:
            gates.refuse_unapproved(self.request.policy, self.envelope, argv)
        policy = self.request.policy
        plan = self._plan(policy, argv[:1], is_helper=False, snapshot=False)
        self._open_endpoints(plan)
        with contextlib.closing(Sandbox(plan, policy, self.id)) as sandbox:
            self._follow_history(sandbox)
            yield sandbox

    @contextlib.contextmanager
    def helper_sandbox(self, envelope: Envelope, programs: Sequence[str]) -> Iterator[Sandbox]:
        """One more sandbox of this run, for programs of sbx's own choosing. It is given no proxy."""
        policy = self.request.policy.with_task(envelope)
        plan = self._plan(policy, programs, is_helper=True, snapshot=False)
        with contextlib.closing(Sandbox(plan, policy, self.id)) as sandbox:
            yield sandbox

    def start(
        self,
        argv: Argv,
        streams: Streams,
        *,
        sandbox: Sandbox | None = None,
        share_terminal: bool = False,
        translate: Callable[[str], str] = str,
    ) -> Running:
        """Start one of the request's commands, or what one of the run's other sandboxes was made for."""
        sandbox = sandbox or self.sandbox
        plan, is_main = sandbox.plan, sandbox is self.sandbox
        is_helper = plan.request.is_helper or not argv  # no command of the task's, or a session's spawner
        if not is_helper:
            if self.envelope.needs_approval:
                if not is_main or argv not in self._unstarted:
                    gates.refuse_unapproved(self.request.policy, self.envelope, argv)
                self._unstarted.remove(argv)
            self.recorder.command_starts(argv)
        is_server = is_helper or (is_main and plan.request.is_plugin)  # its stdout is its protocol
        proxy = None
        if self._egress and plan.endpoints:
            proxy = self._egress.proxy_for(sandbox.places.home, sandbox.home)
        started = time.time()
        with contextlib.ExitStack() as endpoints:
            if proxy:
                endpoints.callback(proxy.close)
            if services := self._services_for(plan, proxy):
                endpoints.callback(services.close)
            running = sandbox.start(
                argv,
                streams,
                sink=self.recorder.output if self.recorder.logs_output and not is_server else None,
                proxy=proxy.open if proxy else None,
                services=services.open if services else None,
                wrapper=self.request.wrapper,
                share_terminal=share_terminal,
                translate=translate,
                meanwhile=lambda: self._writes,
            )
            self._endpoints[running] = endpoints.pop_all()
        if not is_helper:
            self._started[running] = (argv, started)
        return running

    def wait(self, running: Running) -> Exit:
        ended = running.wait()
        if running.relay and (fault := running.relay.fault):
            self._lost_output.add(f"the command's output could not be written: {fault.strerror}")
        if endpoints := self._endpoints.pop(running, None):
            endpoints.close()
        if running in self._started:
            argv, started = self._started.pop(running)
            self._commands.append(
                CommandRun(
                    argv,
                    ended.status,
                    started,
                    time.time(),
                    ended.peak_memory,
                    ended.cpu_seconds,
                    ended.limit,
                )
            )
        return ended

    def sync(
        self,
        sandbox: Sandbox | None = None,
        *,
        succeeded: bool = True,
        only: str | None = None,
        discards: bool = True,
    ) -> "Synced":
        """Apply the writes to copies now, for a server whose reply must be true.

        Under `staged`, each sync is all or nothing. What is not applied is taken back in the sandbox.
        Without `discards`, what lies outside the write scope is left for a later one.
        """
        return self._writes.sync(sandbox or self.sandbox, succeeded=succeeded, only=only, discards=discards)

    def finish(
        self, status: int, problems: Sequence[str] = (), earlier: Sequence[CommandRun] = ()
    ) -> Outcome:
        """End every process, take the evidence, apply what may be applied, and write the receipt.

        `earlier` are a session's commands, whose limits have been told of.
        """
        self.sandbox.stop()
        for running in list(self._started):
            self.wait(running)
        ending = Ending(
            status,
            [*problems, *self._lost_output],
            [*earlier, *self._commands],
            [],
            False,
            [],
            [],
            self._authorisation,
            self._connections,
        )
        # Whatever happens next, it happens once.
        self._outcome = Outcome(self.id, ending, None, self.sandbox.plan)
        for command in self._commands:
            if command.limit:
                from sandbox.run.limits import describe_limit

                ending.problems.append(describe_limit(command.limit, self.envelope.limits))
        self.sandbox.is_settled = self.request.dry_run
        try:
            ending = self._writes.finish(self.sandbox, ending, self.recorder)
            self.sandbox.is_settled = True
        except (OSError, SbxError) as error:
            ending.problems.append(
                describe(error) if isinstance(error, OSError) else f"{error.cause}. {error.fix}"
            )
            ending.problems.append("the next run keeps any file that was not applied, and says where")
        try:
            if self.sandbox.is_settled:  # otherwise its snapshot stays, as a killed run's does
                self._change_set.record()
        except SbxError as error:
            ending.problems.append(f"what the run changed is not on record for undo: {error.cause}")
        self.recorder.bytes_stored += self._change_set.bytes_stored
        ending = ending._replace(status=status or (RUN_FAILED if ending.problems else 0))
        self._outcome = Outcome(self.id, ending, self.recorder.finish(ending), self.sandbox.plan)
        return self._outcome
