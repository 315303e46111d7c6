"""A launch is mostly imports, so what it may import is written down."""

import sys

from harness import ok

# Beyond what the interpreter has at its start, with the names that other versions of Python give them.
STANDARD = """
    _collections _functools _json _operator _sha2 _sha256 _socket binascii errno fcntl gc itertools
"""
MOST_OF_OUR_OWN = 90
# pip before 25.2 writes a script that imports `re` itself.
PROGRAM = """
import os, sys
before, leave = set(sys.modules), os._exit
os._exit = lambda status: print("\\nimported:", *set(sys.modules) - before, flush=True) or leave(status)
from sandbox.cli.entry import main
main()
"""


def imported(project, *arguments):
    return set(ok(project.sbx(*arguments)).rpartition("imported:")[2].split())


def test_what_a_warm_exec_and_help_import(project):
    project.write({"sbx": f"#!{sys.executable}{PROGRAM}"}, project.root)
    project.program = str(project.root / "sbx")
    for name in "abcd":  # each changes `out`, which the next must list again
        modules = imported(project, "exec", "--task", "t", "--", "touch", f"out/{name}")
    own = {name for name in modules if name.partition(".")[0] == "sandbox"}
    assert modules - own <= set(STANDARD.split())
    assert {"sandbox.plan.verify", "sandbox.plan.search"} <= own and "sandbox.plan.planner" not in own
    assert len(own) <= MOST_OF_OUR_OWN, sorted(own)

    modules = imported(project, "--help")
    assert "click" in modules
    assert not modules & {"rich", "yaml", "sandbox.cli.exec_command", "sandbox.policy.load"}
