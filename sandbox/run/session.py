"""A session: one run, one sandbox and one receipt, with many commands."""

import _thread
import contextlib
import os
import select
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from sandbox.enforce.process import Exit, Streams
from sandbox.enforce.spawner import Lost, Spawner, Tree
from sandbox.host.disk import Disk
from sandbox.host.errors import CANNOT_START, LIMIT_REACHED, RUN_FAILED, SbxError, describe
from sandbox.host.files import closing, is_within, relative_to
from sandbox.host.text import say, shell_line, some_of
from sandbox.plan.rights import OLDEST_ABI
from sandbox.policy.model import Argv
from sandbox.policy.programs import find_entry_program
from sandbox.records.facts import CommandRun
from sandbox.records.session_log import SessionLog
from sandbox.run.launch import Outcome, Request, Run
from sandbox.run.limits import describe_limit
from sandbox.run.session_ground import Ground
from sandbox.run.session_names import NewNames
from sandbox.run.streams import CommandStreams

_KILLED = 128 + signal.SIGKILL
_SECONDS_BETWEEN_LOOKS = 1
_NEW_SESSION = "Start a new session."
_MAYBE_YOURS = "a process of the session was running then; end the session before you move a file back"


class Ended(SbxError):
    """The session takes no more commands, and started nothing."""


class Command:
    """A command that has started. Safe from several threads."""

    def __init__(self, argv: Argv, tree: Tree, streams: CommandStreams, timeout: float | None) -> None:
        self.argv = argv
        self.problems: list[str] = []  # once it has ended: what `sbx exec` would say
        self.changed: list[str] = []  # the copies that were applied then
        self.discarded: list[str] = []
        self._tree, self._streams, self._timeout = tree, streams, timeout
        self._was_signalled = False
        self._ended = threading.Event()
        self._ending: Exit | SbxError = SbxError("the command's end was not seen", _NEW_SESSION)

    def wait(self, timeout: float | None = None) -> Exit:
        """Until its own process has ended, and its output and writes are passed on.

        Raises SbxError if its status cannot be known, as when the session has died, and TimeoutError
        if it is still running after `timeout` seconds.
        """
        if not self._ended.wait(timeout):
            raise TimeoutError(f"still running: {shell_line(self.argv)}")
        if isinstance(self._ending, SbxError):
            raise self._ending
        return self._ending

    def poll(self) -> Exit | None:
        return self.wait() if self._ended.is_set() else None

    def send_signal(self, number: int, *, group: bool = False) -> None:
        """To the command's own process, or to its `group`, as a terminal sends Ctrl-C."""
        if number not in signal.valid_signals():
            raise ValueError(f"there is no signal {number}")
        if number == signal.SIGWINCH:
            self._streams.resize()
        else:
            self._was_signalled = True
        self._tree.tell("signal", int(number), group)

    def kill(self) -> None:
        """End its whole tree and nothing else, even if its own process has ended."""
        self._was_signalled = True
        self._tree.tell("kill")
        if self._ended.is_set():
            self._tree.wait_for_the_rest()


class Session:
    """Safe from several threads. Leaving the `with` block closes it, as a failure if that raises."""

    def __init__(self, request: Request) -> None:
        self._lock = threading.Lock()  # for the copies, the records and the three below
        self._commands: set[Command] = set()
        self._fault: SbxError | None = None  # why it ended by itself
        self._status: int | None = None  # what it was closed with
        self._last_failure: Argv | None = None
        self._trees = 0  # that may have created a name since such names were last moved away
        self._moved: list[str] = []  # what to say of those that were moved between commands
        self._programs: dict[str, str] = {}
        self._said: set[str] = set()
        self._ending = threading.Event()
        self._finished = threading.Event()
        self._outcome: Outcome | SbxError = SbxError("the session's receipt was not written", _NEW_SESSION)
        self._ground = Ground(request.policy)
        with contextlib.ExitStack() as undo:
            self._run = run = undo.enter_context(Run(request._replace(mode="session", commands=())))
            self.id, self.plan = run.id, run.sandbox.plan
            self._log = undo.enter_context(contextlib.closing(SessionLog(self.plan, run.id)))
            self._spawner = undo.enter_context(contextlib.closing(Spawner()))
            with self._spawner.theirs as theirs, closing(os.open(os.devnull, os.O_RDWR)) as null:
                # For inside/confine.py, which lets a command open its own terminal again.
                has_rules = self.plan.host.landlock_abi >= OLDEST_ABI and os.path.isdir("/dev/pts")
                with closing(os.open("/dev/pts" if has_rules else os.devnull, os.O_PATH)) as terminals:
                    self._running = run.start((), (theirs.fileno(), null, terminals))
            self._environment = _encoded(self._running.environment)
            self._ground.note_mounts(self.plan, self._running.covers)
            self._names = NewNames(self.plan, run.sandbox.guard)
            self._cleanup = undo.pop_all()
        if self.plan.host.landlock_abi < OLDEST_ABI:
            say("without Landlock, one command of a session can trace another and so choose its status")
        threading.Thread(target=self._see_to_the_end, daemon=True).start()
        threading.Thread(target=self._watch_the_ground, daemon=True).start()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(CANNOT_START if error else 0)

    @property
    def has_ended(self) -> bool:
        return self._ending.is_set()

    def start(
        self,
        argv: Sequence[str],
        streams: Streams,
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        terminal: bool = False,
        timeout: float | None = None,
    ) -> Command:
        """`cwd` is taken from the session's own, and `env` is added to the task's variables.

        The caller may close its `streams` once this returns. Raises SbxError if nothing was started.
        """
        argv, run = tuple(argv), self._run
        with self._lock, contextlib.ExitStack() as unstarted:
            self._check_alive()
            self._check_names()
            run.check_command(argv)
            order = self._order(argv, cwd, env or {}, timeout)
            if not any(map(os.isatty, streams)) and terminal:
                raise SbxError("none of the command's streams is a terminal", "Give it a pty.")
            self._show_the_hosts_changes()
            given = CommandStreams(streams, run.recorder.output if run.recorder.logs_output else None)
            started, number = time.time(), None
            self._trees += 1
            try:
                number = self._log.command_starts(argv, order.pop("place"), sorted(env or ()))
                run.recorder.command_starts(argv)
                terminals = [*filter(os.isatty, streams)][:1] if terminal else []
                gone, tell_gone = os.pipe()
                unstarted.callback(os.close, gone)
                with closing(tell_gone):
                    tree = self._spawner.spawn(argv[0], order, [tell_gone, *given.theirs, *terminals])
            except BaseException as error:
                self._trees -= isinstance(error, SbxError)  # after any other, it may have run
                given.release()
                given.finish()
                failure = self._lost(argv) if isinstance(error, Lost) else error
                if number and isinstance(failure, SbxError):
                    self._log.command_ends(number, _record(argv, Exit(failure.status), started))
                raise failure from None
            given.release()
            command = Command(argv, tree, given, timeout)
            self._commands.add(command)
            _thread.start_new_thread(self._follow, (command, number, started, gone))  # Thread.start waits
            unstarted.pop_all()
        return command

    def check(self) -> None:
        """Raises Ended, with the cause, if it takes no more commands."""
        with self._lock:
            self._check_alive()

    def close(self, status: int = 0) -> Outcome:
        """End every process and write the receipt. Any other `status` than 0 withholds staged writes."""
        if self._status is None:
            self._status = status
        self._end(None)
        self._finished.wait()
        if isinstance(self._outcome, SbxError):
            raise self._outcome
        return self._outcome

    def _order(
        self, argv: Argv, cwd: str | None, env: Mapping[str, str], timeout: float | None
    ) -> dict[str, Any]:
        """What the command's keeper is told."""
        sandbox, plan = self._run.sandbox, self.plan
        if timeout is not None and not timeout > 0:
            raise SbxError(f"the timeout is {timeout}", "Give a number of seconds above 0, or none.")
        for name, value in env.items():
            if not name or "=" in name or "\0" in name + value:
                raise SbxError(
                    f"the variable {name!r} cannot be set", "A name holds no `=`, and nothing holds a NUL."
                )
        if cwd and "\0" in cwd:
            raise SbxError("the directory's name holds a NUL", "Correct it.")
        place = os.path.realpath(os.path.join(plan.cwd, cwd)) if cwd else plan.cwd
        words = sandbox.words_of(argv)
        if "/" in argv[0]:  # it may be one that only the session has
            program = sandbox.seen_at(argv[0]) if is_within(argv[0], plan.workspace) else argv[0]
        else:
            program = sandbox.seen_at(self._on_path(argv[0]))
        own = self._running.own_variables
        if fixed := [name for name in own if name in env and env[name] != self._running.environment[name]]:
            say(f"`env` cannot change {some_of(fixed)}, so the command gets the session's")
        added = {name: sandbox.translate(value) for name, value in env.items() if name not in own}
        lifetime = plan.envelope.limits.timeout
        return {
            "program": os.fsencode(program),
            "argv": [*map(os.fsencode, words)],
            "environment": self._environment | _encoded(added),
            "cwd": sandbox.seen_at(place),
            "place": place,
            "timeout": min((float(each) for each in (timeout, lifetime) if each), default=None),
            "lifetime": lifetime,
        }

    def _show_the_hosts_changes(self) -> None:
        """With the files goes the history that they belong to. A real tree's follows the host by itself."""
        sandbox = self._run.sandbox
        sandbox.mirror.refresh()
        if sandbox.history and not (self.plan.layout.covers or self._run.all_or_nothing):
            sandbox.history.take_the_hosts()

    def _on_path(self, name: str) -> str:
        if name not in self._programs or not os.path.exists(self._programs[name]):
            self._programs[name], passed_over = find_entry_program(
                name, self.plan.cwd, self.plan.rules, Disk()
            )
            if passed_over:
                say(f"running {self._programs[name]}, since this task can write {passed_over}")
        return self._programs[name]

    def _check_alive(self) -> None:
        if not self.has_ended:
            if change := self._ground.policy_change() or self._ground.replacement() or self._ground.removal():
                self._end(_ended_since(change))
            elif limit := self._limit():
                self._end(self._limit_error(limit))
        if self.has_ended:
            error = self._why_ended()
            raise Ended(error.cause, error.fix, error.status)

    def _why_ended(self) -> SbxError:
        return self._fault or SbxError(f"the session {self.id} is closed", _NEW_SESSION)

    def _check_names(self) -> None:
        """No command starts with a name in reach that a new sandbox would hide or guard."""
        if self._names.look(has_run=bool(self._trees)):
            with self._names.moving(is_idle=False):
                if moved := self._run.sandbox.guard.move_created():
                    self._moved += [*moved, _MAYBE_YOURS]
            self._names.look(has_run=True)  # so that one that is moved back is new again
        if made := self._names.of_the_host:
            names = some_of(relative_to(path, self.plan.workspace) for path in sorted(made))
            self._end(_ended_since(f"the host created a hidden or read-only name: {names}"))
            self._check_alive()

    def _watch_the_ground(self) -> None:
        while not self._ending.wait(_SECONDS_BETWEEN_LOOKS):
            if change := self._ground.policy_change() or (self._ground.removal() if self._trees else None):
                self._end(_ended_since(change))

    def _limit(self) -> str | None:
        return self._running.watch.reached if self._running.watch else None

    def _limit_error(self, limit: str) -> SbxError:
        cause = describe_limit(limit, self.plan.envelope.limits)
        return SbxError(f"the session has ended: {cause}", _NEW_SESSION, LIMIT_REACHED)

    def _end(self, fault: SbxError | None) -> None:
        if not self.has_ended:
            self._fault = fault
            self._ending.set()
        self._running.process.kill()
        self._spawner.dismiss()

    def _lost(self, argv: Argv) -> SbxError:
        self._ending.wait(0.5)  # a dying session takes its commands first
        if self.has_ended:
            return self._why_ended()
        return SbxError(
            f"the status is unknown, since its keeper was killed or stopped: {shell_line(argv)}",
            "Its processes were ended. Run it again, and signal no process called sbx-session.",
        )

    def _follow(self, command: Command, number: int, started: float, gone: int) -> None:
        """The keeper writes to `gone` once the whole tree is. One that was killed only closes it."""
        with closing(gone):
            waiting = select.poll()
            waiting.register(gone, select.POLLIN)
            if self._follow_command(command, number, started, waiting):
                return
            if os.read(gone, 1):
                with self._lock, contextlib.suppress(OSError, SbxError):  # the next look will meet it too
                    if not self.has_ended:
                        with self._names.moving(is_idle=self._trees == 1):
                            self._moved += self._run.sandbox.guard.move_created()
                        self._trees -= 1

    def _follow_command(self, command: Command, number: int, started: float, gone: "select.poll") -> bool:
        """Returns whether nothing more is to be done about its tree."""
        try:
            failure = None
            try:
                ended = command._tree.wait()
            except Lost:
                failure = self._lost(command.argv)
                is_closed = self.has_ended and not self._fault
                ended, failure = (Exit(_KILLED), None) if is_closed else (Exit(failure.status), failure)
                command._was_signalled |= is_closed
            if limit := self._limit():
                ended, failure = ended._replace(status=LIMIT_REACHED, limit=limit), None
            command.problems += command._streams.finish()
            is_gone = any(events & select.POLLIN for _, events in gone.poll(0))
            with self._lock:
                with self._names.moving(is_idle=is_gone and self._trees == 1 and not self.has_ended):
                    ended = self._conclude(command, ended)
                self._trees -= is_gone and not self.has_ended
                self._log.command_ends(number, _record(command.argv, ended, started))
            command._ending = failure or ended
            return is_gone
        except (OSError, SbxError) as error:  # its writes or its record: neither may be lost in silence
            cause = describe(error)
            command._ending = SbxError(f"the session has ended: {cause}", _NEW_SESSION, RUN_FAILED)
            self._end(command._ending)
            return True
        finally:
            self._commands.discard(command)
            command._ended.set()

    def _conclude(self, command: Command, ended: Exit) -> Exit:
        run, limits = self._run, self.plan.envelope.limits
        if ended.limit == "timeout" and command._timeout and command._timeout < (limits.timeout or 1e300):
            command.problems.append(f"the command's timeout ({command._timeout:g}s) was reached")
        elif ended.limit:
            command.problems.append(describe_limit(ended.limit, limits))
        self._commands.discard(command)
        if not self.has_ended:  # otherwise the session's own result tells, since nobody may ask for this one
            command.problems += self._moved
            self._moved = []
        if not run.all_or_nothing and not self.has_ended:
            # What lies outside the scope may be a temporary file that another command is about to rename.
            synced = run.sync(discards=not self._commands and not self._holds_a_new_repository())
            command.changed, command.discarded = synced.applied, synced.discarded
            command.problems += [problem for problem in synced.problems if problem not in self._said]
            self._said = {problem for problem in synced.problems if problem.startswith("git:")}  # they last
        status = ended.status or (RUN_FAILED if command.problems else 0)
        if not command._was_signalled:
            self._last_failure = command.argv if status else None
        return ended._replace(status=status)

    def _holds_a_new_repository(self) -> bool:
        """Among the copies. Only the end of a run brings one to the host, and discarding would lose it."""
        sandbox = self._run.sandbox
        if not (new := sandbox.guard.new_repositories) or self.plan.is_real_tree:
            return False
        return bool(new.among_copies(sandbox.pending().discarded, sandbox.skeleton)[0])

    def _see_to_the_end(self) -> None:
        """However the sandbox ends, this leaves nothing of it."""
        try:
            with self._cleanup:
                ended = self._run.wait(self._running)
                died = SbxError(f"the session {self.id} has died: its sandbox was killed", _NEW_SESSION)
                self._end(self._limit_error(ended.limit) if ended.limit else died)
                with self._lock:  # a command that was starting is among them by now
                    commands = list(self._commands)
                for command in commands:
                    command._ended.wait()
                with self._lock:
                    self._outcome = self._finish()
        except SbxError as error:
            self._outcome = error
        except OSError as error:
            self._outcome = SbxError(describe(error), "The next run clears up what is left.", RUN_FAILED)
        finally:
            self._ending.set()
            self._finished.set()

    def _finish(self) -> Outcome:
        status, problems = self._status or 0, []
        if self._fault:
            status, problems = self._fault.status, [self._fault.cause]
        elif self._last_failure and self.plan.layout.staged and self._run.all_or_nothing:
            problems = [
                f"the writes are staged, and the last command failed: {shell_line(self._last_failure)}"
            ]
        if not self._trees:
            self._names.leave_in_place()
        return self._run.finish(status, problems + self._moved, self._log.commands())


def _ended_since(change: str) -> SbxError:
    return SbxError(f"the session has ended, since {change}", _NEW_SESSION)


def _record(argv: Argv, ended: Exit, started: float) -> CommandRun:
    return CommandRun(
        argv, ended.status, started, time.time(), ended.peak_memory, ended.cpu_seconds, ended.limit
    )


def _encoded(variables: Mapping[str, str]) -> dict[bytes, bytes]:
    return {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
