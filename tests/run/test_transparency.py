"""Streams, the terminal and signals behave as they do without sbx."""

import os
import signal
import subprocess
import sys
import termios
from functools import partial

import psutil
import pytest
from harness import SECRET, ok, wait_for
from terminal import Terminal

LOGGED = pytest.mark.parametrize("evidence", [[], ["command-log.txt"]], ids=["direct", "relayed"])


@LOGGED
def test_streams_pass_through(project, evidence):
    project.policy(evidence=evidence)
    data = bytes(range(256)) * 4096
    result = project.sh("cat; echo oops >&2", input=data, text=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, data, b"oops\n")


def test_streams_can_be_opened_by_name(project):
    with open(project.root / "log", "w") as log:
        ok(project.sh("echo named > /dev/stdout", stdout=log))
    assert (project.root / "log").read_text() == "named\n"


def test_a_file_on_stdin_cannot_be_written(project):
    with open(project / "src/a.txt") as source:
        result = project.sh("cat /dev/stdin; echo x >> /dev/stdin", stdin=source)
    assert result.stdout == (project / "src/a.txt").read_text() == "alpha\n"


def test_other_descriptors_are_closed(project):
    project.write({"key": SECRET}, project.home)
    with open(project.home / "key") as key:
        listed = ok(project.sh("ls /proc/$$/fd", pass_fds=[key.fileno()]))
    assert listed.split() == ["0", "1", "2"]


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has no affinity")
def test_the_command_has_the_callers_processors(on_each_backend):
    everyone = os.sched_getaffinity(0)
    for given in (everyone, everyone, {min(everyone)}):  # the second keeper starts early
        result = on_each_backend.python(
            "import os; print(*os.sched_getaffinity(0))", preexec_fn=partial(os.sched_setaffinity, 0, given)
        )
        assert set(map(int, ok(result).split())) == given


def test_closed_stdin(project):
    assert ok(project.sh("cat; echo ran", preexec_fn=lambda: os.close(0))) == "ran\n"


def test_closed_stdin_from_python_is_no_descriptor_of_sbxs(project):
    script = """if True:
        import os, sandbox
        policy, command = sandbox.load_policy(), ["sh", "-c", "test -c /dev/stdin && cat && echo null"]
        os.close(0)
        sandbox.run(policy, "t", command)
        os.close(0)
        with sandbox.session(policy, "t") as box:
            box.run(command)
            os.close(0)
            box.run(command)
    """
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=project / ".", env=project.env, capture_output=True, text=True
    )
    assert ok(result) == "null\n" * 3


@LOGGED
def test_closed_reader_gives_sigpipe(project, evidence):
    project.policy(evidence=evidence)
    with project.spawn("exec", "-t", "t", "--", "yes", stderr=subprocess.DEVNULL) as sbx:
        assert sbx.stdout.readline() == "y\n"
        sbx.stdout.close()
        assert sbx.wait() == 128 + signal.SIGPIPE


def test_no_signal_is_left_blocked_or_ignored(project):
    lines = ok(project.exec("grep", "-E", "Sig(Blk|Ign)", "/proc/self/status")).split()
    assert [int(mask, 16) & 0x7FFFFFFF for mask in lines[1::2]] == [0, 0]


@LOGGED
def test_terminal(project, evidence):
    project.policy(evidence=evidence)
    code = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
print("terminals", all(map(os.isatty, range(3))), os.get_terminal_size(1).columns)
print("got", open("/dev/tty").readline().strip())
while os.get_terminal_size(1).columns == 80: signal.sigwait([signal.SIGWINCH])
print("now", os.get_terminal_size(1).columns)
"""
    with Terminal(project, "exec", "-t", "t", "--", "python3", "-c", code) as terminal:
        terminal.expect("terminals True 80\r\n")
        terminal.type("hello\n")
        terminal.expect("got hello")
        termios.tcsetwinsize(terminal.master, (24, 100))
        assert terminal.wait() == 0
    assert "now 100" in terminal.screen


def test_job_control(project):
    sbx, project.program = project.program, "/bin/bash"
    with Terminal(project, "--norc", "-i") as terminal:
        terminal.type(f"{sbx} exec -t t -- sh -c 'echo $((6*7)); read line; exit $line'\n")
        terminal.expect("42\r\n")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        command = psutil.Process(terminal.process.pid).children(recursive=True)[-1]
        wait_for(lambda: command.status() == psutil.STATUS_STOPPED)
        terminal.type("fg; exit $?\n")
        wait_for(lambda: command.status() != psutil.STATUS_STOPPED)
        terminal.type("5\n")
        assert terminal.wait() == 5


def test_signal_to_the_group_arrives_once(project):
    # A loop, since `wait` would miss a signal that came just before it.
    script = """trap 'echo got; seen=1' INT; echo ready; until [ "$seen" ]; do sleep 0.05; done; sleep 0.3"""
    with project.spawn("exec", "-t", "t", "--", "sh", "-c", script) as sbx:
        assert sbx.stdout.readline() == "ready\n"
        os.killpg(sbx.pid, signal.SIGINT)
        assert sbx.stdout.read() == "got\n"


BACKENDS = pytest.mark.parametrize("backend", ["bwrap", "landlock"])


@BACKENDS
def test_a_script_gets_its_terminal_back_and_is_stopped_by_ctrl_c(project, backend):
    sbx, project.program = f"{project.program} exec -t t --backend {backend} --", "/bin/bash"
    script = f"""
{sbx} bash --norc -ic 'kill -9 $$'; echo asking; read line; echo "got $line"
for round in 1 2; do {sbx} sh -c "echo round $round; exec sleep 20"; done"""
    with Terminal(project, "-c", script) as terminal:
        terminal.expect("asking")
        terminal.type("back\n")
        terminal.expect("got back\r\nround 1")
        terminal.type("\x03")
        assert terminal.wait() == -signal.SIGINT
    assert "round 2" not in terminal.screen


@BACKENDS
def test_process_substitution_outside_and_inside(project, backend):
    sbx, project.program = f"{project.program} exec -t t --backend {backend} --", "/bin/bash"
    inner = 'cat "$@"; exec > >(sleep 0.02; tee out/log); echo done'
    result = project.sbx("-c", f"{sbx} bash -c '{inner}' - <(echo hi) /dev/fd/9 9< src/a.txt")
    assert (ok(result), (project / "out/log").read_text()) == ("hi\ndone\n", "done\n")
    assert "/dev/fd/9 is not passed on" in result.stderr


@BACKENDS
def test_another_users_files_are_unpacked_and_copied(project, backend):
    if os.geteuid() == 0:
        os.chown(project / "src/a.txt", 12345, 12345)
    script = "tar -c --owner=54321 --group=70000 src | tar -x -C out && cp -p src/a.txt out/copy"
    ok(project.sh(script, flags=["--backend", backend]))
    assert {(project / name).stat().st_uid for name in ("out/src/a.txt", "out/copy")} == {os.geteuid()}
