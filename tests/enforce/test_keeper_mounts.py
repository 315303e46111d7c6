"""The keeper starts early, with the host's tree and with capabilities. The command gets neither."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import ok, unavailable
from setups import SETUPS

import sandbox
from sandbox import SbxError, load_policy
from sandbox.enforce.base import BASE_PYTHON, INSIDE, VERSION
from sandbox.enforce.keeper_code import keeper_code, keeper_program
from sandbox.run.sandbox import Sandbox

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is Linux's")
ON_BWRAP = pytest.mark.parametrize(
    "anywhere", [setup for setup in SETUPS if setup.backend == "bwrap"], indirect=True, ids=lambda it: it.name
)
BY_BUBBLEWRAP = {key: value for it in SETUPS if it.name == "bwrap-no-capabilities" for key, value in it.env}
TOKEN = 1 << 28  # CAP_LEASE
REACH = """
import ctypes, os, subprocess, sys
libc = ctypes.CDLL(None)
def opens(path):
    try:
        os.close(os.open(path, os.O_RDONLY))
    except PermissionError:
        return False
    return True
def reach(pid):
    names = [name for name in ("mem", "environ", "fd/0", "root", "cwd") if opens(f"/proc/{pid}/{name}")]
    names += ["pidfd_getfd"] * (libc.syscall(438, os.pidfd_open(pid), 0, 0) >= 0)
    return names + ["ptrace"] * (libc.ptrace(0x4206, pid, 0, 0) == 0)
"""


def has_token(request):
    return request.node.callspec.params["anywhere"].name != "bwrap-no-capabilities"


@ON_BWRAP
def test_no_capability_and_no_mount_is_left_over(anywhere, request):
    script = (
        "grep -h ^Cap /proc/1/status /proc/self/status; echo; cat /proc/self/mountinfo; echo; ls -a / /.."
    )
    ok(anywhere.exec("true"))  # so that the next keeper starts early
    capabilities, table, names = ok(anywhere.sh(script)).split("\n\n", 2)
    held = [(number, *line.split()) for number, line in enumerate(capabilities.splitlines())]
    held = [(number, name, int(bits, 16)) for number, name, bits in held if int(bits, 16)]
    assert held == [(1, "CapPrm:", TOKEN)] * has_token(request) and len(capabilities.splitlines()) == 10
    options = {fields[4]: set(fields[5].split(",")) for fields in map(str.split, table.splitlines())}
    outside_dev = {path: flags for path, flags in options.items() if not path.startswith("/dev/")}
    assert all({"nosuid", "nodev"} <= flags for flags in outside_dev.values())
    writable = {path for path, flags in outside_dev.items() if "rw" in flags}
    own = {"/proc", "/dev", "/sbx-run", "/sbx-run/home", "/tmp", "/var/tmp"}
    assert writable - own == {str(anywhere / "out")}
    assert "usr" in names.split() and "host" not in names.split()
    assert not [path for path in options if path.startswith("/host")]


@ON_BWRAP
def test_the_keepers_of_a_session_have_the_token_and_its_commands_nothing(anywhere, request):
    session = ok(anywhere.sbx("session", "start", "-t", "t")).strip()
    script = "grep -h ^CapPrm /proc/1/status /proc/$PPID/status /proc/self/status"
    try:
        found = ok(anywhere.sbx("exec", "--session", session, "--", "sh", "-c", script)).split()[1::2]
    finally:
        ok(anywhere.sbx("session", "stop", session))
    assert [int(bits, 16) for bits in found] == [TOKEN * has_token(request)] * 2 + [0]


@ON_BWRAP
def test_proc_shows_the_sandbox_alone(anywhere):
    script = "echo /proc/[0-9]*; grep ' /proc ' /proc/mounts"
    processes, mount = ok(anywhere.sh(script)).splitlines()
    assert processes == "/proc/1 /proc/2"
    assert {"nosuid", "nodev", "noexec"} <= set(mount.split()[3].split(","))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root owns the host's /proc and devices")
@pytest.mark.parametrize("number", [0, 1000, 65534])
@pytest.mark.parametrize("mounter", ["keeper", "bubblewrap"])
def test_root_under_any_number_cannot_change_the_hosts_kernel(project, number, mounter):
    """Nothing is written, and the mode asked for is the one that it has."""
    unshare = f"unshare --map-user={number} --map-group={number}"
    script = "id -u; for f in /proc/irq /proc/sys/vm/swappiness; do [ -w $f ] && echo $f; done"
    if "swappiness" not in subprocess.getoutput(f"{unshare} sh -c '{script}'"):
        unavailable("this host's /proc/sys is read-only")
    project.write({"sbx": f'#!/bin/sh\nexec {unshare} {project.program} "$@"'}, project.root / "bin")
    project.program = str(project.root / "bin/sbx")
    env = {"SBX_LANDLOCK_ABI": "0"} | (BY_BUBBLEWRAP if mounter == "bubblewrap" else {})
    result = project.sh(f"{script}; chmod 666 /dev/null", env=env)
    if number and mounter == "bubblewrap":  # it then leaves the keeper no way to seal them
        assert (result.returncode, result.stdout) == (125, "") and "--backend landlock" in result.stderr
        assert ok(project.sh("id -u", env=BY_BUBBLEWRAP, flags=["--backend", "landlock"])) == f"{number}\n"
    else:
        assert result.stdout == f"{number}\n" and "Read-only file system" in result.stderr


@ON_BWRAP
@pytest.mark.parametrize("network", ["*.example.com:443", "example.com:443"], ids=["spawned", "forked"])
def test_the_command_can_reach_into_its_child_but_not_into_its_keeper(anywhere, network):
    anywhere.policy(network=[network], external_side_effect="allowed")
    code = """
child = subprocess.Popen(["sh", "-c", "echo; read _"], stdin=-1, stdout=-1)
child.stdout.readline()
print(*reach(child.pid), "|", *reach(os.getppid()))
"""
    assert ok(anywhere.python(REACH + code)) == "mem environ fd/0 root cwd pidfd_getfd ptrace |\n"


@pytest.mark.parametrize(("network", "mode"), [("*.example.com:443", "2"), ("example.com:443", "0")])
def test_a_keeper_confines_itself_unless_it_has_calls_to_serve(project, network, mode):
    project.policy(network=[network], external_side_effect="allowed")
    assert ok(project.sh("grep -h ^Seccomp: /proc/1/status /proc/self/status")).split()[1::2] == [mode, "2"]


@pytest.mark.parametrize("keeps", [True, False])
def test_the_token_alone_would_keep_the_command_out(keeps):
    """Here the keeper could otherwise be traced, and no Landlock stands between the two."""
    command = REACH + "print(*reach(os.getppid()))"
    keeper = f"""
import subprocess, sys
sys.path.append({os.path.dirname(INSIDE)!r})
from inside import kernel
kernel.drop_capabilities(keep_token={keeps})
subprocess.run([sys.executable, "-c", {command!r}])
"""
    bwrap = ["bwrap", "--unshare-all", "--cap-add", "ALL", "--dev-bind", "/", "/", "--proc", "/proc"]
    found = subprocess.check_output([*bwrap, BASE_PYTHON, "-c", keeper], stdin=subprocess.DEVNULL).split()
    assert found == [] if keeps else b"environ" in found


@ON_BWRAP
def test_no_signal_from_the_command_disturbs_its_keeper(anywhere):
    result = anywhere.sh("for n in $(seq 64); do kill -$n 1 2>/dev/null; done; echo alive; exit 7")
    assert (result.returncode, result.stdout) == (7, "alive\n")


def test_a_keeper_runs_no_bytecode_of_another_version(in_process):
    *python, start, directory = keeper_program()
    other = start.replace(str(sys.hexversion >> 16), str((sys.hexversion >> 16) + 1))
    result = subprocess.run([*python, other, directory], input=keeper_code(), capture_output=True)
    assert result.returncode == 1 and result.stderr.endswith(b"; reinstall sbx\n")


def test_the_keepers_python_is_sbxs_own_version(tmp_path):
    """As in a venv of copies, where several versions share a directory."""
    (tmp_path / "python3").symlink_to("/bin/false")
    (tmp_path / f"python{VERSION}").symlink_to(BASE_PYTHON)
    code = "import sys; sys._base_executable = sys.argv[1]\n"
    code += "from sandbox.enforce.base import BASE_PYTHON; print(BASE_PYTHON)"
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path / "python3"], text=True)
        == f"{BASE_PYTHON}\n"
    )


def test_the_system_looks_the_same_whoever_mounts_it(project):
    listing = "find / /etc /etc/ssl /var /dev /dev/pts -maxdepth 1 ! -name proc -printf '%p %y %m %l\\n'"
    devices = "cut -d' ' -f2,4 /proc/mounts | grep ^/dev | sort"
    state = "grep -E '^(Sig[BI]|Cap|NoNew|Seccomp|Umask)' /proc/self/status; ls /proc/self/fd; pwd"
    script = f"{listing} | sort; cksum /etc/passwd; {devices}; {state}"
    profiles = [ok(project.sbx("profile", "-t", "t", env=env)) for env in ({}, BY_BUBBLEWRAP)]
    assert ["the keeper makes the binds" in profile for profile in profiles] == [True, False]
    assert ok(project.sh(script)) == ok(project.sh(script, env=BY_BUBBLEWRAP))


@pytest.mark.parametrize("swapped", ["src", "src/deep"])
def test_no_link_is_followed_to_what_is_mounted(in_process, monkeypatch, swapped):
    in_process.write({"src/deep/a": "granted\n", "hidden/a": "hidden\n", "hidden/deep/a": "hidden\n"})
    in_process.policy(read_scope=["src/deep/**"])

    def read():
        return sandbox.run(load_policy(), "t", ["cat", "src/deep/a"], capture_output=True).stdout

    def swap_and_start(*arguments, start=Sandbox.start_keeper, **options):
        shutil.rmtree(in_process / swapped)
        (in_process / swapped).symlink_to(in_process / "hidden")
        start(*arguments, **options)

    assert read() == b"granted\n"
    monkeypatch.setattr(Sandbox, "start_keeper", swap_and_start)
    with pytest.raises(SbxError, match="src/deep: it was replaced while the sandbox was being made"):
        read()


def test_an_early_keeper_runs_nothing_that_a_gate_refuses(in_process):
    in_process.policy(command_scope=["touch out/allowed"])
    children = f"/proc/self/task/{os.getpid()}/children"
    with open(children) as file:
        before = file.read()
    for _ in range(2):
        assert sandbox.run(load_policy(), "t", ["touch", "out/allowed"]).status == 0
    with pytest.raises(SbxError, match="may not run"):
        sandbox.run(load_policy(), "t", ["touch", "out/refused"])
    assert os.listdir(in_process / "out") == ["allowed"]
    with open(children) as file:
        assert set(file.read().split()) <= set(before.split())


def test_only_a_bubblewrap_that_was_trusted_starts_early_and_only_after_the_policy_is_read(project):
    log, policy = project.root / "log", (project / "sbx.yaml").read_text()
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"

    def install(word, place):
        project.write({"bwrap": f'#!/bin/sh\necho {word} >> {log}; exec {shutil.which("bwrap")} "$@"'}, place)

    def starts(status):
        log.write_text("")
        assert project.exec("true").returncode == status
        return log.read_text().split()

    install("trusted", project.root / "bin")
    assert [starts(0) for _ in range(3)][-1] == ["trusted"]
    project.write({"sbx.yaml": "routing_policy: 3"})
    assert starts(125) == []
    project.write({"sbx.yaml": policy})
    install("planted", project / "out")
    (project.root / "bin/bwrap").unlink()
    (project.root / "bin/bwrap").symlink_to(project / "out/bwrap")
    assert starts(0) == []


@pytest.mark.parametrize("evidence", [[], ["command-log.txt"]], ids=["direct", "relayed"])
def test_bubblewrap_starts_again_if_the_host_removes_a_mount_meanwhile(project, evidence):
    flag, always = project.root / "failed", project.root / "always"
    complaint = "bwrap: Can't bind mount / on /host: Unable to apply mount flags"
    script = f"""#!/bin/sh
        case "$*" in *"--dev-bind / /host"*) ;; *) exec {shutil.which("bwrap")} "$@" ;; esac
        if [ ! -e {always} ] && rm {flag} 2>/dev/null; then exec {shutil.which("bwrap")} "$@"; fi
        : > {flag}; echo "{complaint}" >&2; exit 1
    """
    project.write({"bwrap": script}, project.root / "bin")
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    project.policy(evidence=evidence)
    assert "the keeper makes the binds" in ok(project.sbx("profile", "-t", "t"))
    for _ in range(2):  # the second keeper starts early
        assert ok(project.sh("cat; echo once", input="given\n")) == "given\nonce\n"
    always.touch()
    refused = project.sh("echo ran")
    assert (refused.returncode, refused.stdout) == (125, "") and complaint in refused.stderr
    assert ok(project.sh("echo ran")) == "ran\n"  # bubblewrap can still make the mounts itself
