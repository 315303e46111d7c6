import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import free_port, listener

import sandbox


def test_public_names():
    assert sandbox.__all__ == ["Policy", "Result", "SbxError", "load_policy", "run", "session"]
    assert all(getattr(sandbox, name).__name__ == name for name in sandbox.__all__)


def test_an_argument_that_is_too_long_says_what_to_do(in_process):
    policy = sandbox.load_policy()
    assert sandbox.run(policy, "t", ["true", "x" * 100_000]).status == 0
    with pytest.raises(sandbox.SbxError, match="too long") as refusal:
        sandbox.run(policy, "t", ["true", "x" * 3_000_000])
    assert (refusal.value.status, refusal.value.fix) == (126, "Pass the data on stdin or in a file.")


def test_result(in_process):
    in_process.policy(write_scope=["*.md"])
    script = "cat > new.md; echo out; echo err >&2; touch stray"
    result = sandbox.run(sandbox.load_policy(), "t", ["sh", "-c", script], input=b"in", capture_output=True)
    assert (result.status, result.stdout, result.stderr) == (123, b"out\n", b"err\n")
    assert (result.changed, result.discarded) == (("new.md",), ("stray",))
    assert (in_process / "new.md").read_text() == "in"
    with open(result.receipt) as file:
        assert result.run_id in json.dumps(json.load(file))


def test_the_callers_default_timeout_for_sockets_changes_nothing(in_process):
    script = "import socket, time; time.sleep(0.1); socket.create_connection(('127.0.0.1', {})); print('in')"
    with listener() as server:
        port = server.getsockname()[1]
        in_process.policy(network=[f"127.0.0.1:{port}"], ports=[free_port()], external_side_effect="allowed")
        command = ["/usr/bin/python3", "-c", script.format(port)]
        socket.setdefaulttimeout(0.01)
        try:
            results = [sandbox.run(sandbox.load_policy(), "t", command, capture_output=True)]
            with sandbox.session(sandbox.load_policy(), "t") as session:
                results += [session.run(command, capture_output=True) for _ in range(2)]
        finally:
            socket.setdefaulttimeout(None)
    assert [(result.status, result.stdout) for result in results] == [(0, b"in\n")] * 3


def test_the_receipt_has_what_the_kernel_counted(in_process):
    script = (
        "import resource, time\nheld = b'x' * (80 << 20)\nwhile time.process_time() < 1.05: pass\n"
        "used = resource.getrusage(resource.RUSAGE_SELF); print(used.ru_utime + used.ru_stime)"
    )
    result = sandbox.run(sandbox.load_policy(), "t", ["/usr/bin/python3", "-c", script], capture_output=True)
    with open(result.receipt) as file:
        (command,) = json.load(file)["predicate"]["commands"]
    assert 80 << 20 < command["peak_memory_bytes"] < 160 << 20
    assert -0.001 < command["cpu_seconds"] - float(result.stdout) < 0.9


def test_refusal_is_raised(in_process):
    in_process.policy(command_scope="true")
    policy = sandbox.load_policy()
    assert sandbox.run(policy, "t", ["true"]).status == 0
    with pytest.raises(sandbox.SbxError) as refusal:
        sandbox.run(policy, "t", ["false"])
    assert refusal.value.status == 126


def test_threads_share_nothing_and_leak_nothing(in_process):
    policy = sandbox.load_policy()

    def echo(number):
        return int(sandbox.run(policy, "t", ["echo", str(number)], capture_output=True).stdout)

    echo(0)
    descriptors = len(os.listdir("/proc/self/fd"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(echo, range(12))) == list(range(12))
    assert len(os.listdir("/proc/self/fd")) == descriptors
