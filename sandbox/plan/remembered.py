"""The remembered Plan: what a warm launch uses in place of the planner.

A Plan follows from its key, its facts and its searches, and from nothing else. So one whose key is the same,
whose facts hold and whose searches would find the same is the one that the planner would make.
"""

import os

from sandbox.git.repository import Repository
from sandbox.host.cache import code_beside, holds_token, recall, store
from sandbox.host.disk import Disk, Fact, changed_directories
from sandbox.host.files import Status
from sandbox.host.lean import Any, lru_cache
from sandbox.host.state import PACKAGE, PROFILES, home, installation, named_state_roots, state_root
from sandbox.plan import model
from sandbox.plan.model import Host, Node, Plan, Request, Search
from sandbox.policy.access import Rule, Rules
from sandbox.policy.model import Credential, Policy

CODE = tuple(f"{PACKAGE}/{name}/" for name in ("host", "policy", "toolchains", "git", "plan"))
DATA = tuple(f"{PROFILES}/{name}/" for name in ("system", "toolchains", "presets"))

_SEARCHES = ("search", "earlier_search")
_ROWS: dict[str, Any] = {
    "services": model.Service,
    "path_rules": model.PathRule,
    "facts": Fact,
}


def plan_for(policy: Policy, request: Request, host: Host) -> Plan:
    """What `make_plan` would return."""
    key = _key(policy, request, host)
    if plan := _recall(key, policy, request, host):
        return plan
    from sandbox.plan.planner import make_plan

    plan = make_plan(policy, request, host)
    # No stamp moves when a file changes its owner.
    rests_on_owners = plan.search.owner or plan.earlier_search.owner
    # `--env $TOKEN`, typed for `--env TOKEN`, makes a name of the value.
    names = [entry.partition("=")[0] for entry in (*plan.envelope.env, *plan.envelope.secrets)]
    if not rests_on_owners and not holds_token(names) and key == _key(policy, request, host):
        store(key, _packed(plan))
    return plan


def _key(policy: Policy, request: Request, host: Host) -> tuple[object, ...]:
    user = os.geteuid(), os.getegid(), os.getgroups()
    places = home(), named_state_roots(), state_root(), sorted(installation())
    code = [*map(code_beside, CODE), *(code_beside(folder, ".yaml") for folder in DATA)]
    return "plan", policy, request, host, user, places, os.uname().machine, code


def _recall(key: tuple[object, ...], policy: Policy, request: Request, host: Host) -> Plan | None:
    fields, disk = recall(key), Disk()
    if not fields or not disk.confirms(fields["facts"]):
        return None
    rules = _rules_of(fields["rules"])
    for name in _SEARCHES:
        fields[name] = _searched_now(fields[name], rules)
        if fields[name] is None:
            return None
    fields |= {"envelope": policy.task(request.task), "request": request, "host": host, "rules": rules}
    return _unpacked(fields, disk.statuses_seen())


@lru_cache(4)
def _rules_of(rows: tuple[tuple[Any, ...], ...]) -> Rules:
    """A program that makes many runs builds their matcher once."""
    return Rules(map(Rule._make, rows))


def _searched_now(packed: tuple[Any, ...], rules: Rules) -> Search | None:
    search = Search._make(packed)
    search = search._replace(walks=tuple(map(model.Walk._make, search.walks)))
    changed = [set(changed_directories(walk.root, walk.stamps)) for walk in search.walks]
    if not any(changed):
        return search
    from sandbox.plan.search import listed_again

    return listed_again(search, changed, rules)


def _packed(plan: Plan) -> dict[str, Any]:
    """As marshal can write it, without what the key has and what is read anew."""
    made: dict[int, tuple[Any, ...]] = {}  # many nodes share a rule, which marshal then writes once

    def plain(value: Any) -> Any:
        if isinstance(value, tuple) and id(value) not in made:
            made[id(value)] = tuple([plain(part) if isinstance(part, tuple) else part for part in value])
        return made.get(id(value), value)

    fields: dict[str, Any] = plan._asdict() | {"envelope": None, "request": None, "host": None}
    fields["nodes"] = tuple(node._replace(status=node.status and ()) for node in plan.nodes)  # type: ignore[arg-type]
    # A value from `--env NAME=VALUE` may be a secret.
    fields["variables"] = tuple(
        it._replace(value="") if it.source == "env" and it.value else it for it in plan.variables
    )
    searches = {name: fields.pop(name) for name in _SEARCHES}
    return {name: plain(value) for name, value in fields.items()} | {
        name: tuple(it._replace(walks=tuple(map(tuple, it.walks)))) for name, it in searches.items()
    }


def _unpacked(fields: dict[str, Any], statuses: dict[str, Status]) -> Plan:
    """Times, sizes and inodes decide nothing in a Plan, which only passes them on. So they are today's."""
    for name, kind in _ROWS.items():
        fields[name] = tuple(map(kind._make, fields[name]))
    entries = (*fields["envelope"].env, *fields["envelope"].secrets)
    stated = dict(entry.split("=", 1) for entry in entries if "=" in entry)
    fields["variables"] = tuple(
        model.Variable(name, stated[name] if source == "env" and value is not None else value, source)
        for name, value, source in fields["variables"]
    )
    fields["layout"] = model.Layout._make(fields["layout"])
    fields["filters"] = tuple(tuple(map(model.CallRule._make, rules)) for rules in fields["filters"])
    fields["endpoints"] = tuple(
        model.Endpoint(kind, hosts, tuple(map(Credential._make, credentials)))
        for kind, hosts, credentials in fields["endpoints"]
    )
    fields["nodes"] = tuple(
        node._replace(
            rule=node.rule and Rule._make(node.rule),
            cause=node.cause and Rule._make(node.cause),
            status=None if node.status is None else statuses[node.path],
        )
        for node in map(Node._make, fields["nodes"])
    )
    fields["mounts"] = tuple(
        mount._replace(identity=(statuses[mount.target].st_dev, statuses[mount.target].st_ino))
        if mount.identity
        else mount
        for mount in map(model.Mount._make, fields["mounts"])
    )
    if fields["git"]:
        view = model.GitView._make(fields["git"])
        submodules = tuple(map(Repository._make, view.submodules))
        fields["git"] = view._replace(place=Repository._make(view.place), submodules=submodules)
    return Plan(**fields)
