"""The policy as a git commit has it."""

import os
import subprocess

from sandbox.host.errors import SbxError
from sandbox.policy.model import Policy
from sandbox.policy.scopes import POLICY_NAMES
from sandbox.view.lookup import trusted_program


def content_at(policy: Policy, ref: str) -> bytes | None:
    """None if the commit has no such file."""
    git = trusted_program("git", policy)
    if not git:
        raise SbxError("--against needs git, which is not on PATH", "Install git.")
    directory, name = os.path.split(policy.path)

    def ask(*arguments: str, request: bytes = b"") -> bytes:
        # A task could make its directory look like a bare repository, with a config of its choice.
        command = [git, "-c", "safe.bareRepository=explicit", "-C", directory, *arguments]
        environment = os.environ | {"GIT_NO_LAZY_FETCH": "1"}
        result = subprocess.run(command, input=request, capture_output=True, env=environment)
        if result.returncode:
            complaint = os.fsdecode(result.stderr).strip().partition("\n")[0] or "there is no such commit"
            raise SbxError(
                f"git cannot read '{ref}' in {directory}: {complaint}",
                "Name a commit, branch or tag that has been fetched, such as origin/main.",
            )
        return result.stdout

    commit = ask("rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    for candidate in dict.fromkeys([name, *(POLICY_NAMES if name in POLICY_NAMES else ())]):
        request = b"%s:./%s\n" % (commit, os.fsencode(candidate))
        header, _, body = ask(
            "cat-file", "--batch=%(objecttype)", "--follow-symlinks", request=request
        ).partition(b"\n")
        if header == b"blob":
            return body[:-1]
    return None
