"""sbx doctor"""

import contextlib
from typing import Any

import click

from sandbox.backends.base import GUARANTEES
from sandbox.backends.select import BACKENDS, open_backend
from sandbox.cli.execute import policy_of
from sandbox.cli.options import json_option, policy_options
from sandbox.cli.output import print_json, print_line, print_table
from sandbox.host.errors import CANNOT_START, SbxError
from sandbox.policy.model import Policy
from sandbox.runtime.limits import limit_mechanism


@click.command("doctor")
@policy_options
@json_option
def command(as_json: bool, **options: Any) -> int:
    """Show what this host can enforce."""
    policy = None
    with contextlib.suppress(SbxError):  # it only says which programs not to trust
        policy = policy_of(options)
    backends = {name: _examine(name, policy) for name in BACKENDS}
    working = {name: found for name, found in backends.items() if found["available"]}
    if as_json:
        print_json({"backends": backends, "limits": limit_mechanism()})
    else:
        rows = [
            [name, *("yes" if name in found["guarantees"] else "no" for found in working.values()), meaning]
            for name, meaning in GUARANTEES.items()
        ]
        print_table(["guarantee", *working, "meaning"], rows)
        print_line(f"limits: {limit_mechanism()}")
        for name, found in backends.items():
            if name not in working:
                print_line(f"{name}: {found['cause']}. {found['fix']}")
    return 0 if working else CANNOT_START


def _examine(name: str, policy: Policy | None) -> dict[str, Any]:
    try:
        return {"available": True, "guarantees": sorted(open_backend(name, policy).guarantees)}
    except SbxError as error:
        return {"available": False, "cause": error.cause, "fix": error.fix}
