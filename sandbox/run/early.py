"""Start a keeper as soon as the policy is read, since that takes as long as all of the gates do.

It is started as the task's last one was. It holds none of the command's streams, and gets only its own code
until the gates have passed. Even then it is used only if the verified Plan asks for the very same.
"""

import os

from sandbox.enforce.process import Process, SetupFailed, Streams
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.cache import recall, store
from sandbox.host.files import signature
from sandbox.host.lean import Iterator
from sandbox.policy.model import Policy


@contextlib.contextmanager
def early_keeper(
    policy: Policy, task: str, backend: str, streams: Streams, *, share_terminal: bool
) -> Iterator[Process | None]:
    argv, program = recall(_key(policy, task, backend)) or ([], None)
    keeper = None
    with contextlib.suppress(OSError, SetupFailed):  # the gates will say what is wrong
        if argv and signature(os.stat(argv[0])) == program:  # the very file that this policy let sbx trust
            keeper = Process(argv, streams, share_terminal=share_terminal)
    try:
        yield keeper
    finally:
        if keeper:
            keeper.dismiss()


def make_way() -> None:
    """bubblewrap's unmounts wait for a thread of the kernel's, which Linux may have queued behind sbx."""
    os.sched_yield()


def remember_keeper(policy: Policy, task: str, backend: str, argv: list[str] | None) -> None:
    """None where it cannot be started early."""
    key, value = _key(policy, task, backend), argv and (argv, signature(os.stat(argv[0])))
    if recall(key) != value:
        store(key, value)


def _key(policy: Policy, task: str, backend: str) -> tuple[object, ...]:
    return "keeper", policy.sha256, policy.workspace, task, backend
