"""Landlock and seccomp alone, for hosts that refuse namespaces. A supervisor checks what they cannot."""

import os
import sys

from sandbox.enforce.base import INSIDE, Launch, Places
from sandbox.enforce.keeper_code import keeper_program
from sandbox.enforce.landlock.relocate import relocate, translator
from sandbox.enforce.linux import (
    confinement,
    host_identity,
    landlock_abi,
    path_rule_lines,
    supervision,
    try_supervisor,
)
from sandbox.enforce.seccomp import compile_filter
from sandbox.host.cache import code_beside, recall, store
from sandbox.host.errors import SbxError
from sandbox.host.files import is_the_kernels, is_within
from sandbox.host.text import printable
from sandbox.plan.model import COPIED, IN_PLACE, LANDLOCK, Host, Plan
from sandbox.plan.rights import OLDEST_ABI, TRUNCATE_ABI, WRITE_FILE
from sandbox.policy.access import NONE
from sandbox.policy.model import Policy

# The supervisor knows the calls and structures of these.
_MACHINES = ("x86_64", "aarch64")


def probe(policy: Policy | None) -> Host:
    abi = landlock_abi()
    if abi < OLDEST_ABI:
        has = f"Landlock ABI {abi}" if abi else "no Landlock, or a container hides it"
        raise SbxError(
            f"this kernel has {has}, and without namespaces sbx needs ABI {OLDEST_ABI}",
            "Use Linux 5.19 or later, with `landlock` in the lsm= boot parameter.",
        )
    if os.uname().machine not in _MACHINES or sys.maxsize < 2**32:
        raise SbxError(
            f"the landlock backend needs a 64-bit Python on {' or '.join(_MACHINES)}",
            "Use such a Python, or run `sbx doctor` to see what bubblewrap needs here.",
        )
    if not os.path.exists("/proc/self/fd"):
        raise SbxError("/proc is not mounted, so a run's processes cannot be found", "Mount it.")
    return Host(LANDLOCK, landlock_abi=abi, why_unsupervised=None if recall(_key()) else _try_supervisor())


def _key() -> tuple[object, ...]:
    return "supervisor", code_beside(f"{INSIDE}/"), host_identity()


def _try_supervisor() -> str | None:
    if not (why_not := try_supervisor()):
        store(_key(), True)
    return why_not


def forget(host: Host) -> None:
    store(_key(), None)


def prepare(plan: Plan, places: Places) -> Launch:
    setup = confinement(plan, places) | {"is_init": False, "identities": []}
    if plan.host.why_unsupervised:
        setup["more_filters"] = [compile_filter(plan.filters[1]).program]
    else:
        memory = f"{places.directory}/shm"
        os.mkdir(memory)
        writable = [
            path for path, rights in plan.path_rules if rights & WRITE_FILE and not is_the_kernels(path)
        ]
        granted = [
            node.path for node in plan.nodes if is_within(node.path, "/dev/shm") and node.access != NONE
        ]
        setup["supervisor"] = supervision(plan) | {
            "writable": [*map(places.locate, writable), memory],
            "workspace": plan.workspace if plan.layout.placement == COPIED else None,
            "tmp": places.tmp,
            "truncation": plan.host.landlock_abi < TRUNCATE_ABI,
            "shared_memory": (memory, granted),
        }
    launch = Launch(keeper_program(), setup, places.home, places.tmp)
    if plan.layout.placement != COPIED or plan.request.is_helper:
        return launch
    if not plan.layout.snapshot:  # what was approved must stay
        relocate(plan, places.skeleton)
    return launch._replace(translate=translator(plan, places.skeleton))


def profile(plan: Plan, places: Places) -> str:
    where = "in place" if plan.layout.placement == IN_PLACE else f"a copy in {places.skeleton}"
    calls = compile_filter(plan.filters[1]).calls.values()
    lines = [
        f"# Landlock ABI {plan.host.landlock_abi}; the workspace is {where}",
        *path_rule_lines(plan, places),
        f"# supervised: {' '.join(sorted(calls)) or 'nothing'}",
        *(f"# {notice}" for notice in plan.notices),
    ]
    return "\n".join(map(printable, lines))
