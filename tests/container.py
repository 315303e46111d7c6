"""A real container with no image and no network, under a seccomp profile that refuses what Docker's does."""

import json
import os
import shutil
import sys

from harness import ROOT, unavailable

_NAMESPACE_FLAGS = (0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000)
_REFUSED = "unshare setns mount umount2 pivot_root pidfd_getfd kcmp io_uring_setup keyctl bpf"
SECCOMP = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [
        {"names": _REFUSED.split(), "action": "SCMP_ACT_ERRNO", "errnoRet": 1},
        {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38},
        *(
            {
                "names": ["clone"],
                "action": "SCMP_ACT_ERRNO",
                "errnoRet": 1,
                "args": [{"index": 0, "value": flag, "valueTwo": flag, "op": "SCMP_CMP_MASKED_EQ"}],
            }
            for flag in _NAMESPACE_FLAGS
        ),
    ],
}


def missing():
    """Why no container can be run here, if none can."""
    if os.geteuid() != 0 or not all(map(shutil.which, ("podman", "runc", "unshare"))):
        return "the container needs root, podman and runc"
    return None


def container(project, *options):
    """The argv that runs a program, to be appended, as PID 1 in the project's workspace."""
    if reason := missing():
        unavailable(reason)
    base = project.root / "container"
    rootfs = base / "rootfs"
    if not rootfs.exists():
        for name in ("usr", "etc", "tmp"):
            (rootfs / name).mkdir(parents=True)
        (rootfs / "tmp").chmod(0o1777)
        shutil.copy("/etc/ld.so.cache", rootfs / "etc")
        for name in ("bin", "sbin", "lib", "lib64"):
            (rootfs / name).symlink_to(f"usr/{name}")
        (base / "seccomp.json").write_text(json.dumps(SECCOMP))
    programs = ["/usr", ROOT, sys.prefix, sys.base_prefix, os.path.dirname(os.path.dirname(project.program))]
    programs += project.env["PATH"].split(":")
    shown = []
    for path in sorted({os.path.realpath(path) for path in programs if os.path.isdir(path)}):
        if not any(path.startswith(f"{above}/") for above in shown):
            shown.append(path)
    variables = project.env | {"SBX_STATE_DIR": "/tmp/state", "HOME": "/tmp/home"}
    return [
        # Podman's own mounts end with this namespace.
        *("unshare", "--mount", "podman", "--runtime=runc", "--storage-driver=vfs"),
        *("--cgroup-manager=cgroupfs", "--events-backend=none"),
        *(f"--{name}={base}/{name}" for name in ("root", "runroot", "tmpdir")),
        *("run", "--rm", "--network=none", "--ulimit=nofile=4096", "--ulimit=nproc=4096"),
        f"--security-opt=seccomp={base}/seccomp.json",
        *(f"--volume={path}:{path}:ro" for path in shown),
        f"--volume={project.workspace}:{project.workspace}",
        f"--workdir={project.workspace}",
        *(f"--env={name}={value}" for name, value in variables.items()),
        *options,
        *("--rootfs", str(rootfs)),
    ]
