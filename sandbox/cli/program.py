"""The program and its one exit path. A repeated `sbx exec` is answered without click."""

import gc
import os
import sys

from sandbox.enforce.process import INHERITED, STOPPING, has_terminal
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.errors import CANNOT_START, SbxError, describe
from sandbox.host.lean import Any, NoReturn, signal
from sandbox.host.text import report, say
from sandbox.run import signals


def run(arguments: list[str]) -> int:
    if os.getpid() == 1:
        from sandbox.cli.init_process import leave_init_behind

        leave_init_behind()
    # Unwinding lets a run clean up.
    for number in STOPPING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _unwind)
    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else CANNOT_START
    except SbxError as error:
        report(error)
        status = error.status
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    except Exception as error:
        if os.environ.get("SBX_DEBUG"):
            raise
        say(describe(error) if isinstance(error, OSError) else f"internal error: {error!r}")
        say("set SBX_DEBUG=1 to see where")
        status = CANNOT_START
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    if status == 128 + signal.SIGINT:
        signals.die_if_interrupted()
    return status


def _unwind(number: int, stack: object) -> NoReturn:
    signals.received.add(number)
    raise SystemExit(128 + number)


def _dispatch(arguments: list[str]) -> int:
    if (status := _in_session(arguments)) is not None:
        return status
    if arguments[:1] == ["exec"]:
        from sandbox.cli.remembered import remembered_options

        if known := remembered_options(arguments):
            return _repeat(*known)
    if arguments[:2] == ["hook", "claude-code"]:
        from sandbox.cli.hook_call import judge_call
        from sandbox.cli.remembered import remembered_hook_options

        if options := remembered_hook_options(arguments):
            return judge_call(options)
    from sandbox.cli.main import run_cli

    _collect_from_now()
    return run_cli(arguments)


def _in_session(arguments: list[str]) -> int | None:
    """The usual spellings of a command for a session that is running. Any other is left to click."""
    end = arguments.index("--") if "--" in arguments[:-1] else 0
    options, command = arguments[:end], tuple(arguments[end + 1 :])
    match options:
        case ["exec", "--session", session]:
            from sandbox.sessions.client import execute

            _collect_from_now()
            return execute(session, command)
        case ["session", "exec", "--name", name, *rest]:
            from sandbox.sessions.agent import run_for_agent

            _collect_from_now()
            return run_for_agent(name, command, carries_directory="--carry-directory" in rest)
    return None


def _repeat(options: dict[str, Any], command: tuple[str, ...]) -> int:
    from sandbox.cli.choice import policy_or_builtin, task_of
    from sandbox.run.early import early_keeper

    task = task_of(options, policy := policy_or_builtin(options))
    with early_keeper(policy, task, options["backend"], INHERITED, share_terminal=has_terminal()) as early:
        from sandbox.cli.execute import execute

        gc.set_threshold(50_000)  # listing a large tree makes no garbage either
        _collect_from_now()
        return execute(options, policy, command, early)


def _collect_from_now() -> None:
    """The entry has switched that off for the imports."""
    gc.freeze()
    gc.enable()
