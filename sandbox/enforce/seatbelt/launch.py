"""Seatbelt confines the command by path: in place, or in a private copy of the workspace."""

import os

from sandbox.enforce.base import Launch, Places
from sandbox.enforce.keeper_code import keeper_program
from sandbox.enforce.seatbelt import sandbox_exec, temporary
from sandbox.enforce.seatbelt.generate import REHEARSAL, generate
from sandbox.host.cache import cached, code_beside, store
from sandbox.host.files import read_small
from sandbox.host.state import PROFILES
from sandbox.plan.model import SEATBELT, Host, Plan
from sandbox.policy.model import Policy

NOTE = (
    "this backend has not yet been run on a Mac. It has no private loopback:"
    " SBX_HOST_LOOPBACK=1 opens the host's, and gives up no-network"
)


def any_mac() -> Host:
    """Enough to make a profile, which needs no Mac."""
    return Host(
        SEATBELT, "darwin", landlock_abi=0, shares_loopback=os.environ.get("SBX_HOST_LOOPBACK") == "1"
    )


def probe(policy: Policy | None) -> Host:
    cached(_canary_key(), _try_canary)
    return any_mac()


def forget(host: Host) -> None:
    store(_canary_key(), None)


def prepare(plan: Plan, places: Places) -> Launch:
    user_tmp = temporary.make_user_tmp(places.directory)
    arguments = generate(plan, places, user_tmp).arguments()
    # Once the command starts, sandbox-exec's failure could not be told from its status.
    sandbox_exec.run_check(arguments, [REHEARSAL])
    setup = {"prefix": sandbox_exec.prefix(arguments), "marker": f"HOME={places.home}"}
    variables = tuple(temporary.variables(places.tmp, user_tmp).items())
    return Launch(keeper_program(), {"is_init": False, "seatbelt": setup}, places.home, places.tmp, variables)


def profile(plan: Plan, places: Places) -> str:
    generated = generate(plan, places)
    generated.arguments()  # a profile that is too large to run is refused here too
    return str(generated)


def _canary_key() -> tuple[object, ...]:
    build = read_small("/System/Library/CoreServices/SystemVersion.plist")
    base = read_small(f"{PROFILES}/seatbelt/base.sb")
    return "canary", code_beside(__file__), base, build, os.uname().version, sandbox_exec.PROGRAM


def _try_canary() -> bool:
    from sandbox.enforce.seatbelt.canary import try_canary

    return try_canary()
