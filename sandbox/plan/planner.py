"""policy + request + host -> Plan. The planner reads the disk through one `Disk`, and changes nothing."""

import functools
import os
import stat
import sys
from collections.abc import Iterator, Sequence

from sandbox.host.disk import Disk
from sandbox.host.files import is_the_kernels, is_within
from sandbox.host.text import some_of
from sandbox.plan.additions import Additions
from sandbox.plan.environment import variables_from, variables_of
from sandbox.plan.guarantees import guarantees_of
from sandbox.plan.layout import (
    asks_for_real_tree,
    choose_layout,
    copied_grants,
    missing_write_directories,
    seatbelt_fits_in_place,
    why_not_real,
    with_throwaway,
)
from sandbox.plan.links import restrictions_behind_links
from sandbox.plan.model import (
    BWRAP,
    COPIED,
    IN_PLACE,
    LANDLOCK,
    SEATBELT,
    Endpoint,
    Host,
    Layout,
    Node,
    Plan,
    Request,
    Services,
)
from sandbox.plan.mounts import with_mounts
from sandbox.plan.repository import repository_rules, with_repository
from sandbox.plan.search import Searcher
from sandbox.plan.syscalls import filters_for, without_mode_bits
from sandbox.plan.tree import TreeBuilder
from sandbox.policy.access import HIDE, SCRATCH, Rule, Rules
from sandbox.policy.load import check_resources
from sandbox.policy.model import Envelope, Policy
from sandbox.policy.scopes import Scopes
from sandbox.toolchains.additions import system_rules
from sandbox.toolchains.definitions import load_definitions
from sandbox.toolchains.dependencies import dependency_rules, shim_directories


def make_plan(policy: Policy, request: Request, host: Host) -> Plan:
    real_tree = asks_for_real_tree(request, policy.task(request.task))
    disk = Disk()  # one for both tries: the second rests on what ruled the first out
    plan = _plan(policy, request, host, disk, real_tree=real_tree)
    if real_tree and (why := why_not_real(plan, disk)):
        tried = plan.search
        plan = _plan(policy, request, host, disk, real_tree=False)
        asked = "" if policy.is_builtin else " that in_place asks for"
        notice = f"working on a copy, not in the real directory{asked}: {why}"
        return plan._replace(notices=(notice, *plan.notices), earlier_search=tried)
    return plan


def _plan(policy: Policy, request: Request, host: Host, disk: Disk, *, real_tree: bool) -> Plan:
    envelope, workspace = policy.task(request.task), policy.workspace
    check_resources(policy, envelope, disk)
    scopes = Scopes(policy, disk)
    definitions = load_definitions(host.system)

    # The rules: the task's own, then those that links imply, then what sbx adds.
    own = Rules([*scopes.rules(envelope), *dependency_rules()])
    system = list(system_rules(definitions.system, scopes, foreign=host.system != sys.platform))
    is_throwaway = bool(envelope.scratch) and own.decide(workspace).access == SCRATCH
    owners = is_throwaway and host.overlays_workspace
    searcher = Searcher(own, disk, (workspace, request.task), in_place=real_tree, owners=owners)
    if followed := restrictions_behind_links(scopes, own, system, searcher):
        own = Rules([*own, *followed])
    services = _services(envelope, request, scopes, own, host)
    added = Additions(scopes, own, envelope, request, definitions)
    if real_tree and host.backend == BWRAP:
        from sandbox.plan.covers import without_roomless_scratch

        added.rules = list(without_roomless_scratch(added.rules, own, disk))
    repository = repository_rules(envelope, request, workspace, own, disk, host.backend)
    rules = Rules([*own, *system, *added.rules, *services.rules, *repository])

    # The rules on this disk.
    missing = tuple(dict.fromkeys(missing_write_directories(rules, disk)))

    @functools.cache
    def lay_out(layout: Layout, new: tuple[str, ...]) -> tuple[Node, ...]:
        return tuple(_builder_for(layout)(rules, layout, workspace, disk, searcher, new).build(scopes.home))

    def fits_in_place() -> bool:
        if envelope.git == "write":  # only a mount can cover .git
            return False
        if host.backend == SEATBELT and seatbelt_fits_in_place(rules, workspace, disk):
            return True
        # Path rules cannot let a server save a single file by a rename.
        copied = copied_grants(rules, lay_out(Layout(IN_PLACE), missing))
        return request.is_plugin and not any(is_within(path, workspace) for path in copied)

    layout = choose_layout(request, envelope, host, fits_in_place, real_tree=real_tree)
    if is_throwaway:
        layout = with_throwaway(layout, request, envelope, host, rules)
    new_directories = () if layout.staged or layout.snapshot else missing
    unmounted = [] if host.backend == BWRAP else definitions.system.variables_without_mounts
    variables = variables_of(
        envelope, [*variables_from(unmounted, "sbx", disk), *added.variables, *services.variables], disk
    )
    is_offline = not envelope.has_proxy or request.is_helper
    plan = Plan(
        policy_files=policy.files,
        presets=policy.presets,
        policy_sha256=policy.sha256,
        workspace=workspace,
        envelope=envelope,
        request=request,
        host=host,
        home=scopes.home,
        rules=rules,
        toolchains=tuple(toolchain.name for toolchain in added.toolchains),
        agents=added.agents,
        arguments=added.arguments,
        programs=tuple(added.programs.items()),
        executables=added.executables,
        variables=variables,
        redirects=tuple(
            pair for pair in added.redirects.items() if all(v.name != pair[0] for v in variables)
        ),
        home_files=tuple(added.home_files),
        endpoints=() if is_offline else (Endpoint("proxy", envelope.hosts, envelope.credentials),),
        layout=layout,
        new_directories=new_directories,
        nodes=lay_out(layout, new_directories),
        services=services.services,
        filters=filters_for(host, services.services),
    )

    if layout.covers and not (envelope.undo or envelope.evidence):
        tops = [node for node in plan.nodes if node.is_live]
        if searcher.holds_many_names([node.path for node in tops]):
            # Where a group shares the tree, every chmod of a directory passes its setgid bit on.
            is_shared = any(node.status and node.status.st_mode & stat.S_ISGID for node in tops)
            bits = (stat.S_ISUID,) if is_shared else (stat.S_ISUID, stat.S_ISGID)
            plan = plan._replace(lists_changes=False, filters=(without_mode_bits(plan.filters[0], bits),))

    # What the backend is given, and what follows from that.
    if host.backend == BWRAP:
        plan = with_mounts(plan)
    elif host.backend == LANDLOCK:
        from sandbox.plan.path_rules import with_path_rules

        originals = plan.nodes if layout.snapshot else lay_out(Layout(IN_PLACE), new_directories)
        plan = with_path_rules(plan, originals, disk)._replace(
            python_path=_editable_sources(plan, disk), shim_directories=shim_directories()
        )
    plan = with_repository(plan, policy, disk)
    return plan._replace(
        guarantees=guarantees_of(plan),
        notices=(*added.notices, *_notices(plan)),
        search=searcher.conclude(),
        facts=disk.facts(),
    )


def _services(envelope: Envelope, request: Request, scopes: Scopes, own: Rules, host: Host) -> Services:
    if request.is_helper or not (envelope.hosts or envelope.sockets or envelope.ports or envelope.devices):
        return Services()
    from sandbox.plan.services import services_of

    return services_of(envelope, scopes, own, host)


def _editable_sources(plan: Plan, disk: Disk) -> tuple[str, ...]:
    if plan.layout.placement != COPIED or "python" not in plan.toolchains:
        return ()
    from sandbox.toolchains.editable import editable_sources

    copied = {node.path for node in plan.nodes if plan.is_rebuilt(node.path)}
    given = {name: value for name, value, _ in plan.variables}.get("PATH", os.defpath)
    search_path = disk.variable("PATH") if given is None else given
    directories = [*(os.path.dirname(path) for _, path in plan.programs), *search_path.split(os.pathsep)]
    return tuple(editable_sources(copied, directories, disk))


def exclusions_without_effect(rules: Rules) -> list[Rule]:
    return [rule for rule in rules.having(HIDE) if rule.line and is_the_kernels(rule.path)]


def _notices(plan: Plan) -> Iterator[str]:
    if plan.request.in_place and plan.layout.placement == COPIED:
        needs = "staged writes" if plan.layout.staged else "an approved snapshot"
        yield f"using a private copy of the workspace, since the real tree cannot give {needs}"
    for rule in exclusions_without_effect(plan.rules):
        yield f"{plan.at(rule.line)}: '{rule.text}' hides nothing: every run has its /proc and basic devices"
    for how in dict(plan.narrowed):
        paths = (path for its_how, path in plan.narrowed if its_how == how)
        yield f"under Landlock's path rules {how}: {some_of(paths, 5)}"
    if why := plan.host.why_unsupervised:
        yield (
            "sockets, shared memory and every change of a mode, owner or time are refused, "
            f"since the supervisor cannot start: {why}"
        )


def plan_for_report(policy: Policy, envelope: Envelope, cwd: str = "", programs: Sequence[str] = ()) -> Plan:
    """For a reader that asks what the rules allow, on whichever backend. `envelope` may be a draft."""
    request = Request(envelope.task_class, cwd or policy.workspace, tuple(programs))
    return make_plan(policy.with_task(envelope), request, Host())


def current_nodes(plan: Plan) -> list[Node]:
    """The nodes that the plan would have, as the disk is now."""
    return _builder(plan).build(plan.home)


def current_copies(plan: Plan, path: str) -> list[Node]:
    """Nodes that show `path` as the host has it now, to a run that can take no new mount."""
    return _builder(plan).copies_of(path)


def _builder(plan: Plan) -> TreeBuilder:
    disk = Disk()
    searcher = Searcher(plan.rules, disk, (plan.workspace, plan.request.task), in_place=plan.layout.covers)
    return _builder_for(plan.layout)(plan.rules, plan.layout, plan.workspace, disk, searcher)


def _builder_for(layout: Layout) -> type[TreeBuilder]:
    if layout.overlay:
        from sandbox.plan.throwaway import OverlayBuilder

        return OverlayBuilder
    if not layout.covers:
        return TreeBuilder
    from sandbox.plan.covers import CoveringBuilder

    return CoveringBuilder
