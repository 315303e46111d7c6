"""A Plan made real: its skeleton, its private HOME, and the commands that run in it."""

import os
import time

from sandbox.enforce.base import Places
from sandbox.enforce.home import collect_home_writes, furnish_home, lost_home_writes
from sandbox.enforce.process import Exit, Process, ServeProxy, ServeServices, SetupFailed, Streams
from sandbox.enforce.select import backend_named
from sandbox.enforce.skeleton import Skeleton
from sandbox.host import files
from sandbox.host.errors import SbxError, describe
from sandbox.host.lean import TYPE_CHECKING, Callable, Sequence, cached_property
from sandbox.host.rundir import RunDirectory
from sandbox.host.state import workspace_lock
from sandbox.host.text import say
from sandbox.plan.model import COPIED, MOUNTED, Plan
from sandbox.plan.verify import verify
from sandbox.policy.access import WRITE
from sandbox.policy.model import Policy
from sandbox.run.guard import TreeGuard

if TYPE_CHECKING:
    from sandbox.changes.apply import Applied
    from sandbox.changes.edits import Edit, Pending
    from sandbox.changes.mirror import Mirror
    from sandbox.enforce.bwrap.watch import CoverWatch
    from sandbox.enforce.kept_home import KeptHome
    from sandbox.run.limits import Watch
    from sandbox.run.relay import Relay, Sink
    from sandbox.run.repository import History, Reading

_OPTION_LISTS = {"JAVA_TOOL_OPTIONS", "GRADLE_OPTS"}


class Running:
    """A command that has started."""

    def __init__(self, process: Process, relay: "Relay | None") -> None:
        self.process = process
        self.relay = relay
        self.watch: Watch | None = None
        self.covers: CoverWatch | None = None
        self.exit: Exit | None = None
        self.environment: dict[str, str] = {}
        self.own_variables: list[str] = []  # those of them that name the run and its proxy

    def wait(self) -> Exit:
        """Returns once the whole tree is dead and its output has been passed on."""
        if self.exit is None:
            ended = self.process.wait()
            if self.covers:
                self.covers.close()
            self.exit = self.watch.conclude(ended) if self.watch else ended
            if self.relay:  # last, so that a slow reader does not count against the timeout
                self.relay.join()
        return self.exit


class Sandbox:
    def __init__(self, plan: Plan, policy: Policy, run_id: str) -> None:
        """Only the state directory changes until `start`."""
        verify(plan, policy)
        self.plan = plan
        self._backend = backend_named(plan.host.backend)
        self.run_id = run_id
        self._running: list[Running] = []
        self._keeper: Process | None = None  # started for the next command
        self._covers: CoverWatch | None = None
        self._deadline: float | None = None
        self.is_settled = True  # false while its copies hold writes that were neither applied nor kept
        self.history: History | None = None
        self._reading: Reading | None = None
        self._unmade = list(plan.new_directories)
        self._kept_home: KeptHome | None = None
        name = None
        if plan.keeps_home:
            from sandbox.enforce import kept_home

            self._kept_home = kept_home.KeptHome(plan)
            if plan.layout.placement == COPIED:  # a build cache knows a source by its path
                name = kept_home.name_of(plan)
        self._directory = RunDirectory(name)
        path = self._directory.path
        self.skeleton = Skeleton(plan, f"{path}/root")
        self.guard = TreeGuard(plan, run_id, path)
        try:
            tmp = "/tmp" if plan.layout.placement == MOUNTED else self._directory.make_short_tmp()
            home = self._kept_home.path if self._kept_home else f"{path}/home"
            self.places = Places(path, self.skeleton.root, home, tmp)
            with workspace_lock(plan.workspace, shared=True):  # never copy another run's half-applied change
                self.skeleton.build()
            if self._kept_home:
                self._kept_home.furnish(self.seen_at)
            else:
                os.mkdir(home)
                furnish_home(plan, home, self.seen_at)
            if plan.envelope.git == "write" and not plan.request.is_helper:
                from sandbox.run import new_repositories

                self.guard.new_repositories = new_repositories.NewRepositories(plan, policy, path)
            if plan.git:
                from sandbox.run import repository

                if plan.git.writes:
                    self.history = repository.History(plan, plan.git, self.places, self.skeleton, run_id)
                else:
                    self._reading = repository.Reading(plan, plan.git, self.places, self.skeleton)
            tops, skipped = self.skeleton.work_places()
            if tops:
                self._directory.note_copies(run_id, plan.workspace, tops, skipped)
            self._launch = self._backend.prepare(plan, self.places)
        except BaseException as error:
            self._release()
            if not isinstance(error, OSError):
                raise
            raise SbxError(
                f"cannot build the sandbox in {path}: {describe(error)}",
                "If the disk is full, make room or set SBX_STATE_DIR to another one.",
            ) from None

    @cached_property
    def mirror(self) -> "Mirror":
        from sandbox.changes.mirror import Mirror

        return Mirror(self.skeleton)

    @property
    def home(self) -> str:
        """The private HOME, as the command sees it."""
        return self._launch.home

    @property
    def any_keeper(self) -> list[str] | None:
        """The argv of its keeper, if that would do for another sandbox too."""
        return None if self._launch.mounts_at_start else self._launch.argv

    def seen_at(self, path: str) -> str:
        """Where the command finds a host path."""
        return (
            self.skeleton.root + path
            if self.plan.layout.placement == COPIED and self.plan.is_rebuilt(path)
            else path
        )

    def start_keeper(
        self, streams: Streams, wrapper: Sequence[str], *, share_terminal: bool, early: Process | None = None
    ) -> None:
        """Let the keeper of the next `start` make the sandbox meanwhile. It runs nothing until then.

        An `early` one was started before there was a Plan, and is used only if the Plan asks for the same.
        """
        self._keeper = early
        if not self._unmade:  # a write directory that is still to be made must wait for `start`
            self._keeper_for(streams, wrapper, share_terminal).set_up(self._launch.setup)

    def _keeper_for(self, streams: Streams, wrapper: Sequence[str], share_terminal: bool) -> Process:
        if self.plan.layout.covers and not self._covers:
            self._covers = self.guard.watch_covers()
        argv = [*wrapper, *self._launch.argv]
        if not (self._keeper and self._keeper.is_made_for(argv, streams, share_terminal=share_terminal)):
            self._dismiss_keeper()
            self._keeper = Process(argv, streams, share_terminal=share_terminal)
        return self._keeper

    def _let_go_of_ended(self) -> None:
        ended = [running for running in self._running if running.exit is not None]
        self._running = [running for running in self._running if running not in ended]
        for running in ended:
            running.process.dismiss()

    def _dismiss_keeper(self) -> None:
        if self._keeper:
            self._keeper.dismiss()
            self._keeper = None

    def start(
        self,
        argv: Sequence[str],
        streams: Streams,
        *,
        sink: "Sink | None" = None,
        proxy: ServeProxy | None = None,
        services: ServeServices | None = None,
        wrapper: Sequence[str] = (),
        share_terminal: bool = False,
        translate: Callable[[str], str] = str,
        meanwhile: Callable[[], object] = object,
    ) -> Running:
        """For `Run.start` alone. `translate` is applied to the value of each variable but PATH.

        With no `argv` it starts a session's spawner, whose channel is the first of the streams.
        `meanwhile` is called while the keeper starts the command.
        """
        self._let_go_of_ended()
        self._make_directories()
        self.guard.enter()
        setup, cwd = self._launch.setup, self.seen_at(self.plan.cwd)
        if argv:
            program, words = self.seen_at(self.plan.program(argv[0])), self.words_of(argv)
        else:
            setup, program, words = setup | {"session": True}, "", ["the session"]
        relay = None
        if sink:
            from sandbox.run.relay import Relay

            streams = (relay := Relay(streams, sink)).streams
        try:
            process = self._keeper_for(streams, wrapper, share_terminal)
            self._running.append(running := Running(process, relay))
            covers, self._keeper, self._covers = self._covers, None, None
            process.set_up(setup)
            proxy_variables = process.prepare(program, words, cwd, streams, proxy, services)
            if covers:
                process.wait_until_ready()
                covers.start(process)
                running.covers = covers
            running.watch = self._watch(process, is_session=not argv)
            environment = self._environment(translate)
            for name in _OPTION_LISTS.intersection(proxy_variables, environment):  # the task's own win
                proxy_variables = proxy_variables | {name: f"{proxy_variables[name]} {environment[name]}"}
            running.environment = environment | proxy_variables
            running.own_variables = ["SBX_RUN_ID", "SBX_TASK", *proxy_variables]
            process.go(running.environment, meanwhile)
        except SetupFailed:
            self._backend.forget(self.plan.host)
            raise
        finally:
            if relay:
                relay.release()
        return running

    def words_of(self, argv: Sequence[str]) -> list[str]:
        added = dict(self.plan.arguments).get(os.path.basename(argv[0]), ())
        return [*map(self.translate, (argv[0], *added, *argv[1:]))]

    def translate(self, text: str) -> str:
        """An argument or a variable's value, with the paths in it as the command finds them."""
        return self._launch.translate(text)

    def _make_directories(self) -> None:
        mounted = {mount.source for mount in self.plan.mounts if not mount.identity}
        while self._unmade:
            path = self._unmade.pop()
            try:
                os.close(files.open_directory(path, create=True))
                for place in mounted.intersection([path, *files.ancestors(path)]):
                    with files.closing(files.open_directory(place)) as directory:
                        status = os.fstat(directory)
                    self._launch.setup["identities"].append((place, status.st_dev, status.st_ino))
            except OSError as error:
                raise SbxError(
                    f"cannot create the write directory {describe(error)}",
                    "Create it, or run sbx as a user who can write there.",
                ) from None

    def _watch(self, process: Process, *, is_session: bool) -> "Watch | None":
        limits = self.plan.envelope.limits
        if self.plan.request.is_helper or not any(limits):
            return None
        from sandbox.run.limits import Watch

        process.wait_until_ready()
        if limits.timeout and self._deadline is None:  # one timeout for all of a run's commands
            self._deadline = time.monotonic() + limits.timeout
        return Watch(process, limits, None if is_session else self._deadline, is_session)

    def _environment(self, translate: Callable[[str], str]) -> dict[str, str]:
        plan, home = self.plan, self._launch.home
        environment = dict(self._launch.variables) | {
            name: self._launch.translate(value if name == "PATH" else translate(value))
            for name, value in plan.environment.items()
        }
        if plan.python_path:
            paths = [environment.get("PYTHONPATH"), *map(self.seen_at, plan.python_path)]
            environment["PYTHONPATH"] = ":".join(filter(None, paths))
        for name, value, source in plan.variables:
            if value and "${" in value and source.startswith(("toolchain ", "preset ")):
                environment[name] = value.replace("${HOME}", home).replace("${TMPDIR}", self._launch.tmp)
        environment |= {variable: f"{home}/.tmp/{name}" for variable, name in plan.redirects}
        return environment | {"HOME": home, "TMPDIR": self._launch.tmp, "SBX_RUN_ID": self.run_id}

    def pending(self, only: str | None = None) -> "Pending":
        """The changes to copies that have not been applied."""
        from sandbox.changes.edits import Pending, pending_edits

        home = self.plan.rules.cursor(self.plan.home)
        if home.access != WRITE and not home.leads_to_write_scope:
            return pending_edits(self.skeleton, only)
        collect_home_writes(self.plan, self.places.home, self.skeleton.root)
        edits, discarded = pending_edits(self.skeleton, only)
        return Pending(edits, discarded + lost_home_writes(self.plan, self.places.home))

    def copy_of(self, path: str) -> str:
        """Where the command's version of a pending path is."""
        directory, name = os.path.split(path)
        is_in_home = directory == self.plan.home and not self.plan.is_rebuilt(directory)
        return f"{self.places.home}/{name}" if is_in_home else self.skeleton.root + path

    def apply(self, edits: list["Edit"], *, all_or_nothing: bool) -> "Applied":
        from sandbox.changes.apply import apply_edits

        return apply_edits(
            edits,
            self.skeleton.root,
            self._directory.path,
            self.plan.workspace,
            self.run_id,
            all_or_nothing=all_or_nothing,
        )

    def stop(self) -> None:
        self._dismiss_keeper()
        for running in self._running:
            running.process.kill()
            running.wait()

    def close(self) -> None:
        try:
            self.stop()
            if self.history:
                self.history.close(settled=self.is_settled)
            for problem in self.guard.leave():
                say(problem)
        finally:
            self._release()
            self._let_go_of_ended()

    def _release(self) -> None:
        self.guard.close()
        if self._reading:
            self._reading.close()
        if self._kept_home:
            self._kept_home.close()
        self._directory.close(settled=self.is_settled)
