"""Hosts that lack something, or that change between two runs."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import ok

from sandbox.enforce import linux


def test_libseccomp_is_found_without_ldconfig_or_a_compiler(project):
    ldconfig = os.path.realpath("/sbin/ldconfig")
    host = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--ro-bind", "/dev/null", ldconfig]
    argv = [*host, project.program, "exec", "--backend", "landlock", "--task", "t", "--", "/bin/echo", "ran"]
    env = project.env | {"PATH": str(project.home)}
    assert ok(subprocess.run(argv, env=env, cwd=project.workspace, capture_output=True, text=True)) == "ran\n"


def test_a_replaced_bubblewrap_is_tried_again(project):
    project.write({"bin/bwrap": f'#!/bin/sh\nexec {shutil.which("bwrap")} "$@"'}, project.root)
    project.env |= {"PATH": f"{project.root}/bin:{project.env['PATH']}", "SBX_BACKEND": "auto"}
    assert project.exec("true").stderr == ""
    project.write({"bin/bwrap": "#!/bin/sh\nexit 1"}, project.root)
    result = project.exec("true")
    assert (result.returncode, "using the landlock backend" in result.stderr) == (0, True)


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("/proc/sys/kernel/yama/ptrace_scope", b"9\n"),
        ("/proc/sys/user/max_net_namespaces", b"9\n"),
        ("/sys/kernel/security/apparmor/revision", b"99999\n"),
        ("/proc/self/status", b"Seccomp_filters:\t99\n"),
        ("/proc/1/stat", b"1 (init) S" + b" -1" * 40),
    ],
)
def test_the_probes_key_follows_the_host(monkeypatch, path, content):
    before, read = linux.host_identity(), linux._read
    assert linux.host_identity() == before
    monkeypatch.setattr(linux, "_read", lambda name: content if name == path else read(name))
    assert linux.host_identity() != before


def test_sbxs_process_group_may_lie_outside_its_pid_namespace(project):
    host = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc"]
    options = {"env": project.env, "cwd": project.workspace, "start_new_session": True}
    project.policy(limits={"processes": 1})  # sbx must tell its own processes from the command's
    in_session = """if True:
        import sandbox
        with sandbox.session(sandbox.load_policy(), "t", backend="landlock") as box:
            box.run(["sleep", "0.2"])
            box.run(["echo", "ran"])
    """
    alone = [project.program, "exec", "--backend", "landlock", "--task", "t", "--", "echo", "ran"]
    for argv in (alone, [sys.executable, "-c", in_session]):
        assert ok(subprocess.run([*host, *argv], capture_output=True, text=True, **options)) == "ran\n"
