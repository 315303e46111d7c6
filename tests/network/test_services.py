"""`network` for any client, `sockets`, `ports` and `devices`, against listeners that each test starts."""

import contextlib
import json
import os
import socket
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest
from harness import SECRET, free_port, listener, ok, unavailable, was_reached
from network.mocks import serving

from sandbox.policy.patterns import name_matches
from sandbox.policy.services import GPU_DEVICES

# Prints what each address answers, or why it does not.
CLIENT = """
import errno, json, socket, sys
def ask(place):
    try:
        if isinstance(place, str):
            client = socket.socket(socket.AF_UNIX)
            client.connect(place)
        else:
            client = socket.create_connection(tuple(place), 20)
        client.sendall(b"hi")
        client.shutdown(socket.SHUT_WR)
        return client.makefile().read()
    except socket.gaierror:
        return "no such name"
    except OSError as error:
        return "" if error.errno in (errno.ECONNRESET, errno.EPIPE, errno.ENOTCONN) else "refused"
"""


class _Greeter(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"host got " + self.rfile.read())


@contextlib.contextmanager
def greeter(path=None):
    kind = socketserver.ThreadingUnixStreamServer if path else socketserver.ThreadingTCPServer
    with kind(str(path) if path else ("127.0.0.1", 0), _Greeter) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield path or server.server_address[1]
        finally:
            server.shutdown()


def ask(project, *places, before="", **options):
    code = f"{CLIENT}\n{before}\nprint(json.dumps([ask(place) for place in {places!r}]))"
    return json.loads(ok(project.python(code, **options)))


def last_receipt(project):
    return json.loads(max(project.state.glob("**/receipt.json"), key=os.path.getmtime).read_text())[
        "predicate"
    ]


def online(project, **keys):
    project.policy(external_side_effect="allowed", **keys)


def test_listed_ports_and_sockets_are_reached_and_their_twins_are_not(anywhere):
    agent, twin = anywhere.root / "agent.sock", anywhere.root / "twin.sock"
    with greeter() as port, greeter() as other, greeter(agent), listener() as tcp, listener(twin) as unix:
        online(anywhere, network=[f"127.0.0.1:{port}", f"localhost:{other}"], sockets=["$AGENT"])
        granted = [("127.0.0.1", port), ("::ffff:127.0.0.1", port), ("localhost", other), str(agent)]
        check = "import os, stat; assert stat.S_ISSOCK(os.stat(os.environ['AGENT']).st_mode)"
        answers = ask(
            anywhere, *granted, tcp.getsockname(), str(twin), before=check, env={"AGENT": str(agent)}
        )
        assert answers == ["host got hi"] * 4 + ["refused"] * 2
        assert not was_reached(tcp) and not was_reached(unix)
    receipt = last_receipt(anywhere)
    seen = [(c["host"], c["port"], c["bytes_sent"], c["bytes_received"]) for c in receipt["connections"]]
    ends = [("127.0.0.1", port), ("127.0.0.1", port), ("localhost", other), (str(agent), 0)]
    assert seen == [(*end, 2, 11) for end in ends]
    assert (
        receipt["allowed"]["sockets"] == ["$AGENT"] and "unix-sockets" not in receipt["backend"]["guarantees"]
    )


def test_names_addresses_and_low_ports_are_reached_and_their_twins_are_not(anywhere):
    hosts = "127.0.0.1 localhost\n192.0.2.7 git.example.test any.example.test\n"
    anywhere.write({"hosts": hosts}, anywhere.root)
    entries = ["git.example.test:22", "any.example.test", "192.0.2.7:22", "192.0.2.7:25", "[::1]:443"]
    online(anywhere, network=[*entries, "localhost:80"])
    listed = [("git.example.test", 22), ("192.0.2.7", 25), ("::1", 443), ("localhost", 80)]
    listed.append(("any.example.test", 25))
    twins = [("git.example.test", 25), ("192.0.2.7", 26), ("::1", 22)]
    has_names = anywhere.env["SBX_BACKEND"] == "bwrap"
    report = json.loads(ok(anywhere.sbx("explain", "-t", "t", "--json")))["services"]
    assert [bool(service["why_not"]) for service in report] == [not has_names] * 2 + [False] * 4

    sbx, anywhere.program = anywhere.program, "unshare"
    lab = ["--map-current-user", "--keep-caps", "--net", "--mount", "python3", "-c"]
    lab += [Path(__file__).with_name("lab.py").read_text(), anywhere.root / "hosts"]
    code = f"{CLIENT}\nprint([ask(place) for place in {listed + twins}])"
    output = ok(anywhere.sbx(*lab, sbx, "exec", "-t", "t", "--", "python3", "-c", code))
    # Without mounts the name has the address that the host's file gives it, which is listed too.
    by_name = "refused" if has_names else "25 got hi"
    assert output == f"{[*(f'{port} got hi' for _, port in listed), by_name, 'refused', 'refused']}\n"
    seen = [(c["host"], c["port"]) for c in last_receipt(anywhere)["connections"]]
    assert seen == listed if has_names else seen[:4] == [("192.0.2.7", 22), *listed[1:4]]


def test_the_run_can_listen_on_a_listed_port_and_its_own_server_comes_first(on_each_backend):
    port = free_port()
    online(on_each_backend, network=[f"localhost:{port}", f"db.example.test:{port}"])
    serve = f"""
import threading
own = socket.create_server(("", {port}))
def answer():
    with own.accept()[0] as client:
        client.sendall(b"own got " + client.makefile("rb").read())
threading.Thread(target=answer).start()
"""
    assert ask(on_each_backend, ("127.0.0.1", port), before=serve) == ["own got hi"]
    assert last_receipt(on_each_backend)["connections"] == []


def test_sockets_alone_give_no_proxy_and_a_swapped_socket_is_not_followed(on_each_backend):
    project = on_each_backend
    listed, twin = project.root / "listed.sock", project.root / "twin.sock"
    with greeter(listed), listener(twin) as unlisted:
        online(project, sockets=[str(listed)])
        dry = project.python(f"{CLIENT}\nprint([ask({str(listed)!r})])", flags=["--dry-run"])
        assert "['']" in dry.stdout and "a dry run reaches nothing" in dry.stderr
        pause = "import os; print(os.environ.get('http_proxy'), flush=True); input()"
        code = f"{CLIENT}\n{pause}\nprint([ask({str(listed)!r})])"
        sbx = project.spawn("exec", "-t", "t", "--", "python3", "-c", code, stdin=subprocess.PIPE)
        assert sbx.stdout.readline() == "None\n"
        listed.unlink()
        listed.symlink_to(twin)
        output, errors = sbx.communicate("\n")
        assert output == "['']\n" and "no longer a socket" in errors and not was_reached(unlisted)


def test_the_host_reaches_a_listed_port_and_no_other(anywhere):
    port, twin = free_port(), free_port()
    anywhere.policy(ports=[port])
    code = f"""
import socket
servers = [socket.create_server(("127.0.0.1", port)) for port in ({port}, {twin})]
print("ready", flush=True)
with servers[0].accept()[0] as client:
    client.sendall(client.makefile("rb").read().upper())
"""
    sbx = anywhere.spawn("exec", "-t", "t", "--", "python3", "-c", code)
    assert sbx.stdout.readline() == "ready\n"
    is_private = "private-loopback" in anywhere.gives
    if is_private:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", twin))
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"x" * 1_000_000)
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read() == b"X" * 1_000_000
    assert sbx.communicate()[1] == "" and sbx.returncode == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    seen = [(c["kind"], c["port"], c["bytes_sent"]) for c in last_receipt(anywhere)["connections"]]
    assert seen == [("port", port, 1_000_000)] * is_private


def test_a_device_is_given_by_its_name_alone(on_each_backend):
    """Opening either of these changes nothing."""
    usable = [path for path in ("/dev/fuse", "/dev/net/tun") if os.access(path, os.R_OK | os.W_OK)]
    if len(usable) < 2:
        unavailable("this user cannot open both /dev/fuse and /dev/net/tun")
    for device in usable:
        on_each_backend.policy(devices=[device])
        mode = Path(device).stat().st_mode & 0o777
        script = f"for d in {' '.join(usable)}; do (: <>$d) && test -c $d && echo $d; done"
        script += f"; ! chmod {mode:o} {device}"
        assert ok(on_each_backend.sh(script)) == f"{device}\n"


def test_what_cannot_be_given_is_125_with_its_cause(project):
    with listener() as taken:
        port = taken.getsockname()[1]
        for keys, cause in (
            ({"ports": [port]}, f"port {port} in ports cannot be opened on 127.0.0.1: it is taken"),
            ({"ports": ["80:80"]}, "one number between 1 and 65535"),
            ({"devices": ["/dev/tty*"]}, "no wildcard"),
            ({"devices": ["/dev/../etc/passwd"]}, "one file in /dev"),
            ({"devices": ["/dev/sbx-absent"]}, "/dev/sbx-absent does not exist"),
            ({"devices": ["/dev/pts"]}, "is not a device"),
            ({"devices": ["/dev/stdin"]}, "stands for a descriptor"),
            ({"sockets": ["absent.sock"]}, "absent.sock does not exist"),
            ({"sockets": ["src/a.txt"]}, "a.txt is not a socket"),
            ({"sockets": ["$UNSET/bus"]}, "UNSET is not set"),
            ({"sockets": ["/run/*.sock"]}, "no wildcard"),
            ({"sockets": [f"{project.state}/a.sock"]}, "out of every task's reach"),
            ({"sockets": ["a.sock"], "external_side_effect": "denied"}, "external_side_effect is denied"),
        ):
            project.policy(**({"external_side_effect": "allowed"} if "sockets" in keys else {}) | keys)
            result = project.sh("echo ran")
            assert (result.returncode, result.stdout) == (125, "") and cause in result.stderr, result.stderr
    assert not (project / "out").exists()


def test_check_warns_of_an_escape_and_the_reports_show_each_key(project):
    keys = {"sockets": ["docker.sock", "$SSH_AUTH_SOCK", "$DOCKER_HOST"], "ports": [5173], "devices": ["gpu"]}
    project.policy({"task_class": "bare"}, external_side_effect="allowed", **keys)
    findings = json.loads(project.sbx("check", "--json").stdout)["findings"]
    warned = [finding["paths"][0].split()[0] for finding in findings if finding["code"] == "escape"]
    assert warned == ["docker.sock", "$DOCKER_HOST"]
    for command in (["diff", "bare", "t"], ["explain"], ["explain", "-t", "t"]):
        shown = project.sbx(*command).stdout
        assert all(text in shown for text in ("docker.sock", "5173", "gpu")), shown
        assert "any public" not in shown


def test_the_entry_that_a_trace_advises_works(on_each_backend):
    project = on_each_backend
    with greeter() as port, greeter() as other:
        online(project, network=[f"127.0.0.1:{other}"])
        code = f"{CLIENT}\nprint(ask(('127.0.0.1', {other})), ask(('127.0.0.1', {port})))"
        traced = project.python(code, flags=["--trace"])
        assert traced.stdout == "host got hi refused\n"
        assert f'"127.0.0.1:{port}"' in traced.stderr and str(other) not in traced.stderr
        online(project, network=[f"127.0.0.1:{port}"])
        assert ask(project, ("127.0.0.1", port)) == ["host got hi"]


def test_a_key_does_not_come_back_in_through_a_listed_port(project):
    port = free_port()
    online(project, ports=[port], credentials=[{"env": "API_KEY", "host": f"127.0.0.1:{port}"}])
    code = f"""
import os, select, socket, subprocess
own = socket.create_server(("127.0.0.1", {port}))
subprocess.run(["curl", "-sm5", "-H", "X-Api-Key: " + os.environ["API_KEY"], "http://127.0.0.1:{port}/"])
if select.select([own], [], [], 0.1)[0]:
    print(own.accept()[0].recv(4096))
"""
    output = ok(project.python(code, env={"API_KEY": SECRET}))
    assert "sbx:" in output and SECRET not in output


def test_a_client_without_a_proxy_is_held_to_the_rules(on_each_backend):
    with serving({"/open": b"open", "/closed": b"closed"}) as server:
        online(on_each_backend, network=[f"GET {server.entry}/open"])
        script = f"for path in open closed; do curl -sf --noproxy '*' {server.url}/$path || echo ' no'; done"
        assert ok(on_each_backend.sh(script)) == "open no\n"
        assert len(server.seen) == 1


def test_gpu_stands_for_the_numbered_cards_and_not_for_a_display():
    names = [
        "nvidia0",
        "nvidia12",
        "nvidiactl",
        "nvidia-uvm",
        "nvidia-modeset",
        "dri/renderD128",
        "dri/card0",
    ]
    granted = [name for name in names if any(name_matches(f"/dev/{name}", form) for form in GPU_DEVICES)]
    assert set(names) - set(granted) == {"nvidia-modeset", "dri/card0"}
