"""Watch a command, draft the entries that it needs, and try them in a second run."""

import os
from typing import NamedTuple

from sandbox.authoring.credentials import is_secret
from sandbox.authoring.edit import Draft, refuse_included_task
from sandbox.authoring.learn.learning import Additions, additions_for, rehearsal, wide_open
from sandbox.authoring.learn.mounts import needs_staging
from sandbox.authoring.learn.usage import Usage, unbuilt_sources, usage_of
from sandbox.authoring.trace.denials import Denial, denials_of
from sandbox.authoring.trace.observe import Observation, observe
from sandbox.authoring.yaml_text import Value
from sandbox.changes.changeset import TOUCHED
from sandbox.enforce.process import FORWARDED
from sandbox.host.errors import SbxError
from sandbox.host.files import closing, relative_to
from sandbox.host.text import printable, say, shell_line, some_of
from sandbox.plan.obstacles import obstacles_to
from sandbox.plan.planner import make_plan
from sandbox.policy.access import SCRATCH, WRITE
from sandbox.policy.load import current_directory, policy_from_bytes
from sandbox.policy.model import Argv, Envelope, Policy
from sandbox.policy.programs import trusted_program
from sandbox.run.launch import Request

_NOT_STARTED = (126, 127)  # as a shell reports it


class Proposal(NamedTuple):
    draft: Draft
    additions: Additions
    doubts: list[str]  # why it is not confirmed
    denials: list[Denial]  # what was out of reach even while learning
    secrets: list[str]  # what the command read, and the proposal leaves out
    status: int  # the command's, while it was watched


def propose(policy: Policy, task: str, argv: Argv, backend: str) -> Proposal:
    cwd, envelope = current_directory(), policy.tasks.get(task, Envelope(task, 0))
    refuse_included_task(policy, task)
    if task not in policy.tasks:
        _draft(policy, task, {})  # a name that cannot be written should not cost a run
        say(f"the policy has no task '{task}', so a new one is proposed")
    opened_up = wide_open(policy, envelope, argv, cwd)
    say(f"watching {shell_line(argv)} with the workspace readable, writes discarded and no network")
    first = _watch(opened_up, task, (argv,), backend, quiet=False)
    usage = seen_first = usage_of(first)
    edited = _after_an_edit(opened_up, first, seen_first, argv, backend)
    if edited:
        usage = usage.joined(edited[1])
    additions = None
    for generous in (False, True):
        if generous and any(not os.path.lexists(path) for path in usage.written | usage.temporary):
            say("watching it once more, for names that differ from run to run")
            usage = usage.joined(usage_of(_watch(opened_up, task, (argv,), backend)))
        tried, additions = additions, additions_for(usage, policy, envelope, argv, cwd, generous=generous)
        if additions == tried:
            break
        proposed = _policy_with(policy, task, additions)
        say(f"running it again under {'a wider' if generous else 'the'} proposal")
        again = _watch(rehearsal(proposed, proposed.task(task)), task, (argv,), backend)
        # A file that is no longer opened may be a test that is no longer run.
        unread = sorted(seen_first.opened - usage_of(again).opened)
        doubts = _doubts(first, again, unread)
        if not doubts:
            break
    # The rehearsal was staged. What that hides of a real run is read off the real run's plan.
    request = again.plan.request._replace(stage=False)
    plan = make_plan(proposed, request, again.plan.host)
    if needs_staging(again, plan) or (edited and needs_staging(edited[0], plan)):
        additions = {**(additions or {}), "writes": ["staged"]}
        plan = make_plan(_policy_with(policy, task, additions), request, again.plan.host)
    doubts += (f"`sbx exec` would not start: {obstacle.cause}" for obstacle in obstacles_to(plan))
    denials = _denials(first)
    if _status(first) and (_status(first) in _NOT_STARTED or denials):
        doubts.append(f"the command exited {_status(first)} while it was watched, and may have stopped early")
    secrets = [relative_to(path, policy.workspace) for path in unread if is_secret(path, first.plan)]
    draft = _draft(policy, task, additions or {})
    return Proposal(draft, additions or {}, doubts, denials, secrets, _status(first))


def _after_an_edit(
    policy: Policy, first: Observation, usage: Usage, argv: Argv, backend: str
) -> tuple[Observation, Usage] | None:
    """In a built tree a build does nothing, and so shows nothing of what it will need."""
    rules = first.plan.rules
    sources = [path for path in unbuilt_sources(usage) if rules.decide(path).access in (WRITE, SCRATCH)]
    if not sources or not (program := trusted_program("touch", policy)):
        return None
    say("watching it again, as after an edit to its sources")
    touch = (program, "-c", "--", *(os.path.relpath(path, first.plan.cwd) for path in sources))
    seen = _watch(policy, first.plan.envelope.task_class, (touch, argv), backend)
    if len(seen.outcome.ending.commands) < 2 or _status(seen) != _status(first):
        return None
    rebuilt = usage_of(seen)
    programs = {path for path in rebuilt.programs if os.path.realpath(path) != os.path.realpath(program)}
    changed = {change.path for change in seen.outcome.ending.changes if change.kind != TOUCHED}
    return seen, rebuilt._replace(written=rebuilt.written - (set(sources) - changed), programs=programs)


def _doubts(first: Observation, again: Observation, unread: list[str]) -> list[str]:
    doubts = list(again.outcome.ending.problems)
    if _status(again) != _status(first):
        doubts.append(f"under the proposal the command exits {_status(again)}, not {_status(first)}")
    elif _status(again):  # so the status cannot tell whether it now fails for one more reason
        known = {denial.grant for denial in _denials(first)}
        if new := [denial.target for denial in _denials(again) if denial.grant not in (None, *known)]:
            doubts.append(f"under the proposal the command is denied {some_of(new)}")
    if unread:
        names = (relative_to(path, first.plan.workspace) for path in unread)
        doubts.append(f"under the proposal the command does not open {some_of(names)}")
    return doubts


def _denials(seen: Observation) -> list[Denial]:
    # Its stray writes are what is being learned, and no denial.
    outcome = seen.outcome._replace(ending=seen.outcome.ending._replace(discarded=[]))
    return [denial for denial in denials_of(seen._replace(outcome=outcome)) if denial.operation != "list"]


def _watch(
    policy: Policy, task: str, commands: tuple[Argv, ...], backend: str, *, quiet: bool = True
) -> Observation:
    request = Request(policy, task, commands, mode="learn", backend=backend, dry_run=True)
    with closing(os.open(os.devnull, os.O_RDWR)) as null:
        output = null if quiet else 2  # stdout is for the proposal
        seen = observe(request, (null, output, output), lambda count: say(f"{count:,} accesses so far"))
    ending = seen.outcome.ending
    if not ending.commands or ending.commands[-1].limit or ending.status - 128 in FORWARDED:
        raise SbxError(
            "the command was stopped, so nothing is proposed",
            "\n".join([*map(printable, ending.problems), "Let it run to its end."]),
            ending.status,
        )
    return seen


def _status(observation: Observation) -> int:
    return observation.outcome.ending.commands[-1].status


def _policy_with(policy: Policy, task: str, additions: Additions) -> Policy:
    return policy_from_bytes(_draft(policy, task, additions).text.encode(), policy.path, policy.workspace)


def _draft(policy: Policy, task: str, additions: Additions) -> Draft:
    draft = Draft.open(policy.path, policy.workspace)
    values: dict[str, Value] = {key: new[0] if key == "writes" else new for key, new in additions.items()}
    if task not in policy.tasks:
        draft.add_task({"task_class": task, **values})
        return draft
    for key, value in values.items():
        kept = [] if key == "writes" else draft.entries(task, key)
        replaces = not kept or (key, kept) == ("toolchains", ["auto"])
        draft.set_task_key(task, key, value if replaces else kept + additions[key])
    return draft
