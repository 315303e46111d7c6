"""`sbx session` and `sbx exec --session`, through the installed command."""

import json
import os
import signal
import subprocess
import sys
import uuid

import pytest
from conftest import NOBODY
from harness import ok, processes_with, wait_for
from shell_kills import inside, is_clean, kill_sessions, listed, session
from terminal import Terminal


def test_commands_share_a_sandbox_and_are_transparent(on_each_backend):
    project, marker = on_each_backend, uuid.uuid4().hex
    project.env["SBX_STATE_DIR"] = str(deep := project.state.rename(project.root / ("deep" * 40)))
    project.state = deep  # longer than a socket's path may be
    project.policy(command_scope=["sh *"])
    with session(project) as name:
        ok(inside(project, name, f"echo kept > $TMPDIR/x; sh -c 'sleep 600; : {marker}' >/dev/null 2>&1 &"))
        script = 'cat - $TMPDIR/x a.txt; printf %s "$1" >&2; echo made > ../out/new; exit 7'
        result = inside(project, name, script, "sh", "a 'b'\n--", input="typed\n", cwd=project / "src")
        assert (result.returncode, result.stdout, result.stderr) == (7, "typed\nkept\nalpha\n", "a 'b'\n--")
        assert (project / "out/new").read_text() == "made\n"
        assert project.sbx("exec", f"--session={name}", "cat", "src/a.txt").returncode == 126
        flagged = project.sbx("exec", "--session", name, "--dry-run", "--", "sh", "-c", ":")
        assert flagged.returncode == 125 and "--dry-run cannot go with --session" in flagged.stderr
        assert "the session's is t" in inside(project, name, ":", env={"SBX_TASK": "other"}).stderr

        # One process, since a shell can miss a SIGINT that comes as it starts another.
        child = f"python3 -uc 'import time; print(\"up\"); time.sleep(600)' cancelled-{marker}"
        for number, status, waiting in (
            (signal.SIGTERM, 9, f"trap 'exit 9' TERM; {child} & wait"),
            (signal.SIGINT, 8, f"trap 'exit 8' INT; {child}"),
            (signal.SIGKILL, -9, child),
        ):
            with project.spawn("exec", "--session", name, "--", "sh", "-c", waiting) as client:
                assert client.stdout.readline() == "up\n"
                client.send_signal(number)
                assert client.wait(60) == status
            wait_for(lambda: not processes_with(f"cancelled-{marker}"))
        assert processes_with(marker)
        assert [(it["id"], it["task"], it["commands"]) for it in listed(project)] == [(name, "t", 5)]
        ok(project.sbx("session", "stop", name))
        assert not processes_with(marker) and is_clean(project)
        assert f"no session '{name}' is running" in inside(project, name, ":").stderr
    assert project.sbx("session", "stop", "../cache").returncode == 125


def test_a_command_has_a_terminal(project):
    with session(project) as name:
        script = "stty size </dev/tty; read word; echo got $word; sh -c 'echo asleep; read more'; echo on"
        with Terminal(project, "exec", "--session", name, "--", "sh", "-c", script) as terminal:
            terminal.expect("24 80")
            terminal.type("it\n")
            terminal.expect("got it\r\nasleep")
            terminal.type("\x03")
            assert terminal.wait() == 130 and "on\r" not in terminal.screen
        script = "kill -TSTP $$; mkfifo /tmp/go; (read word </tmp/go; echo still $word) &"
        with Terminal(project, "exec", "--session", name, "--", "sh", "-c", script) as terminal:
            assert terminal.process.wait(60) == 0
            ok(inside(project, name, "echo here > /tmp/go"))
            assert terminal.wait() == 0 and terminal.screen == "still here\r\n"


def test_staged_writes_land_on_stop_alone(project):
    with session(project, "--stage") as name:
        ok(inside(project, name, "echo x > out/new"))
        assert not (project / "out/new").exists()
        ok(project.sbx("session", "stop", name))
    assert (project / "out/new").exists()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as owner:
        name = ok(project.sbx("session", "start", "-t", "t", "--stage", "--owner", owner.pid)).strip()
        ok(inside(project, name, "rm out/new"))
    wait_for(lambda: is_clean(project))
    assert (project / "out/new").exists()


def test_it_ends_when_the_policy_changes_and_refuses_what_cannot_start(project):
    with session(project) as name:
        project.policy(read_scope=["**"])
        assert inside(project, name, "echo ran").returncode == 125
        wait_for(lambda: is_clean(project))
    assert "no process" in project.sbx("session", "start", "-t", "t", "--owner", 2**31 - 1).stderr
    project.policy(external_side_effect="approval-required", approval_owner="me")
    refused = project.sbx("session", "start", "-t", "t")
    assert refused.returncode and not refused.stdout and "approval" in refused.stderr


def test_it_ends_once_idle_but_not_during_a_command(project):
    code = "import sandbox.sessions.server as s, sandbox.cli.entry as e; s.IDLE_SECONDS = 1; e.main()"
    script = f'"$1" -c "{code}" session start -t t | {{ read id; "$2" exec --session $id -- sleep 1.5; }}'
    argv = ["sh", "-c", script, "sh", sys.executable, project.program]
    ended = subprocess.run(argv, cwd=project.workspace, env=project.env, capture_output=True, text=True)
    assert ended.returncode == 0 or "is running" in ended.stderr  # a slow client may come too late
    wait_for(lambda: is_clean(project))
    assert len(list(project.state.glob("workspaces/*/runs/*/receipt.json"))) == 1


def test_no_command_reaches_a_session(on_each_backend):
    project = on_each_backend
    project.policy(read_scope=["**", f"{project.root}/**"])
    code = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
    with session(project) as name:
        address = f"{project.state}/sessions/{name}"
        subprocess.run(["python3", "-c", code, address], check=True)
        own = inside(project, name, 'python3 -c "$1" "$2"', "sh", code, address)
        assert own.returncode == 1 and "Error" in own.stderr
        other = project.root / "other.yaml"
        task = {"task_class": "t", "command_scope": "*", "external_side_effect": "allowed"}
        other.write_text(json.dumps({"routing_policy": [task | {"sockets": [address]}]}))
        granted = project.exec("python3", "-c", code, address, flags=["--policy", other])
        assert granted.returncode == 125 and "out of every task's reach" in granted.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
def test_not_even_root_uses_another_users_session(make_project, public_sbx):
    project = make_project(uid=NOBODY, sbx=public_sbx)
    with session(project, "--owner", os.getpid()) as name:
        assert ok(inside(project, name, "echo ran")) == "ran\n"
        argv = [public_sbx, "exec", "--session", name, "--", "echo", "ran"]
        root = subprocess.run(argv, env=project.env, capture_output=True, text=True)
        assert (root.returncode, root.stdout) == (125, "") and "another user's" in root.stderr


def test_kills_leave_nothing(project):
    assert len(kill_sessions(project, 3)) == 3
