"""What the people in these tests do."""

import json
import re
import subprocess

from harness import ok
from terminal import Terminal

OWNER = "release-manager"


def make_key(project, name):
    """Returns the private key's path and the public key."""
    path = project.home / name
    subprocess.run([project.use_tool("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", path], check=True)
    return path, path.with_suffix(".pub").read_text().strip()


def guard(project, *more_tasks, signed=True, top=(), **task):
    """Make the task `t` need approval. `project.key` is its owner's, and `project.other_key` is not."""
    if signed and not hasattr(project, "key"):
        project.key, public = make_key(project, "owner")
        project.other_key, other = make_key(project, "other")
        project.owners = {OWNER: public, "someone-else": other}
    guarded = {"external_side_effect": "approval-required", "approval_owner": OWNER, "write_scope": []}
    project.policy(
        *more_tasks, top={"owners": project.owners if signed else {}, **dict(top)}, **guarded | task
    )


def refused(result, cause=""):
    """The id of the request that a refused run filed."""
    assert (result.returncode, result.stdout) == (126, ""), result.stderr
    assert cause in result.stderr
    found = re.search(r"sbx approve ([0-9a-f]{16})", result.stderr)
    return found and found[1]


def sign(project, request, *flags):
    ok(project.sbx("approve", request, "--key", project.key, "--yes", *flags))


def answer(project, request, text, *flags):
    """Answer the prompt at a terminal. Returns the status and the screen."""
    with Terminal(project, "approve", request, *flags) as terminal:
        terminal.expect("Allow once")
        terminal.type(text)
        return terminal.wait(), terminal.screen


def waiting(project):
    return json.loads(ok(project.sbx("approve", "--json")))
