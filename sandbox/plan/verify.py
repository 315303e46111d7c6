"""A second, dumb reader of a Plan. It shares only the pattern matcher with the planner, and checks that:

1. The plan is of this policy, has each of its exclusions and sbx's own, and grants only what it spells.
2. A rule allows all of each thing of the host's that the plan mounts, gives a path rule or copies.
3. Beneath each such directory, no restriction could match unexamined. If it is writable, none could match.
   With covers, what does match is under a mount of its own, and no directory above that can be renamed.
   In an overlay, it is under a whiteout.
4. Staged writes reach nothing of the host's, and no endpoint or variable is given unless the task has it.
5. The guarantees that the task requires are claimed, and those that the files decide are true.
"""

import os
import stat

from sandbox.host.disk import Disk
from sandbox.host.errors import SbxError
from sandbox.host.files import ancestors, is_the_kernels, status_of
from sandbox.host.lean import Iterable, Iterator, NamedTuple, defaultdict, lru_cache
from sandbox.host.state import installation, state_root
from sandbox.plan.model import BWRAP, COPY, HELD, SKELETON, SPLIT, Mount, Node, Plan
from sandbox.plan.rights import EXECUTE, READ_DIR, READ_FILE
from sandbox.policy.access import Rule
from sandbox.policy.model import RUNS_LATER, Entry, LiteralPath, Policy
from sandbox.policy.patterns import has_wildcard, literal_prefix, name_matches, parse_entry, remainders

_SCOPES = {"read_scope": ("read", "hide"), "write_scope": ("write", "read-only")}
_READS = ("read", "write", "add-read")
_Rest = tuple[str, ...]
_Left = tuple[str, bool, _Rest]  # a rule's effect, whether it is for a directory, and the rest of its pattern


def verify(plan: Plan, policy: Policy) -> None:
    """Raises SbxError unless every check holds."""
    _check_rules(plan, policy)
    reader = _Reader(plan)
    on_workspace = [mount for mount in plan.mounts if mount.target == plan.workspace]
    is_overlay = bool(on_workspace) and all(mount.layered and mount.writable for mount in on_workspace)
    overlaid = _Reader(plan, plan.whiteouts) if is_overlay else None
    _require(not (is_overlay and "scratch-copies" in plan.guarantees), "it claims copies, but has an overlay")
    stores = _object_stores(plan)
    for path, writable in _exposed(plan):
        if path in stores and not writable:
            continue
        _require(not (writable and plan.layout.staged), f"{path} is live, but the writes are staged")
        (overlaid if overlaid and path == plan.workspace else reader).check_whole(path, writable)
    for path in plan.new_directories:
        _require(reader.at(path).allows(True) and not plan.layout.staged, f"{path} may not be made")
    reader.check_copies(plan.nodes)
    reader.check_pins()
    _check_the_rest(plan)


def verify_copies(plan: Plan, nodes: Iterable[Node]) -> None:
    """For what is copied in while the command runs."""
    _Reader(plan).check_copies(nodes)


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise SbxError(
            f"the plan for this run does not match the policy: {fault}",
            "Nothing ran. If files were changing just then, run it again. If not, report this fault.",
        )


def _check_rules(plan: Plan, policy: Policy) -> None:
    envelope = policy.task(plan.request.task)
    is_same = (plan.envelope, plan.workspace, plan.policy_sha256) == (
        envelope,
        policy.workspace,
        policy.sha256,
    )
    _require(is_same, "it was made for another task")

    def place(text: str, base: str, segments: _Rest) -> tuple[str, _Rest]:
        """An absolute entry may have been followed through links."""
        fixed = literal_prefix(segments)
        path = os.path.join(base, *fixed)
        is_absolute = base != plan.workspace or text.removeprefix("!").startswith(("/", "~", "{"))
        return os.path.realpath(path) if is_absolute else path, segments[len(fixed) :]

    stated: dict[tuple[str, str, _Rest, bool], Entry] = {}
    for key, effects in _SCOPES.items():
        for entry in getattr(envelope, key):
            if isinstance(entry, LiteralPath):
                stated[effects[0], os.path.realpath(entry.text), (), entry.text.endswith("/")] = entry
                continue
            for pattern in parse_entry(entry.text):
                base = {"": plan.workspace, "/": "/", "~": plan.home}[pattern.anchor]
                stated[
                    effects[pattern.excludes],
                    *place(entry.text, base, pattern.segments),
                    pattern.is_directory,
                ] = entry
    own = [rule for rule in plan.rules if rule.effect in ("read", "write") or (rule.line and not rule.link)]
    present = {
        (rule.effect, *place(rule.text, rule.base, rule.segments), rule.is_directory): rule for rule in own
    }
    for form, rule in present.items():
        _require(form in stated or rule.effect not in ("read", "write"), f"no entry grants {rule.path}")
    for form, entry in stated.items():
        _require(form in present or form[0] in ("read", "write"), f"it lacks the exclusion '{entry.text}'")

    files = () if policy.is_builtin else policy.files
    literal = {(rule.effect, rule.base) for rule in plan.rules if not rule.segments}
    for effect, path in (
        ("hide", state_root()),
        *(("read-only", path) for path in (*map(os.path.realpath, files), *installation())),
        *(("guard", f"{plan.workspace}/{name}") for name in RUNS_LATER),
        *(("guard", path) for path in policy.guarded),
        ("boundary", plan.workspace),
    ):
        _require((effect, path) in literal, f"it does not protect {path}")


def _seen_and_buried(plan: Plan) -> tuple[list[Mount], set[str]]:
    """The mounts that the command can reach, and the targets of those that a later one hides."""
    if not plan.layout.covers:
        return list(plan.mounts), set()
    seen: dict[str, Mount] = {}
    buried = set()
    for mount in reversed(plan.mounts):
        if any(path in seen for path in (mount.target, *ancestors(mount.target))):
            buried.add(mount.target)
        else:
            seen[mount.target] = mount
    return list(seen.values()), buried


def _exposed(plan: Plan) -> Iterator[tuple[str, bool]]:
    """Each path of the host's that the kernel is told to show, and whether to let it be changed."""
    for source, target, writable, _, layered in _seen_and_buried(plan)[0]:
        if layered:  # the host's directory is the lowest layer, which the kernel never writes
            _require(source == (SKELETON + target if writable else target), f"{source} is laid on {target}")
            _require(not writable or target == plan.workspace, f"{target} has no layer of whiteouts")
            yield target, False
        elif source.startswith("/"):
            _require(source == target or source in _object_stores(plan), f"{source} is mounted at {target}")
            yield source, writable
    for path, rights in plan.path_rules if plan.host.backend != BWRAP else ():
        changes = rights & ~(READ_FILE | READ_DIR | EXECUTE)
        if path.startswith("/") and not is_the_kernels(path) and (changes or rights & READ_FILE):
            yield path, bool(changes)


def _object_stores(plan: Plan) -> list[str]:
    """`git: write` lets a run read these, although the git directory around them is hidden."""
    if not plan.git or not plan.git.stores or plan.envelope.git != "write":
        return []
    from sandbox.git.layout import locate_repository, object_stores

    place = locate_repository(plan.workspace, Disk())
    return object_stores(place.common, Disk()) if place else []


def _check_the_rest(plan: Plan) -> None:
    envelope = plan.envelope
    _require(envelope.in_place or not plan.layout.covers, "it uses the real tree, but the task does not ask")
    for endpoint in plan.endpoints:
        is_granted = envelope.has_proxy and endpoint.hosts == envelope.hosts
        _require(is_granted and not plan.request.is_helper, "it has a network that the task lacks")
        _require(endpoint.credentials == envelope.credentials, "its credentials are not the task's")
    withheld = {credential.env for credential in envelope.credentials}
    _require(all(name not in withheld for name, _, _ in plan.variables), "it passes a credential on")
    if plan.services:
        from sandbox.plan.verify_services import faults_in_services

        for fault in faults_in_services(plan):
            _require(False, fault)
    entries = [entry.partition("=")[0] for entry in (*envelope.env, *envelope.secrets)]
    for name, _, source in plan.variables:
        _require(
            source != "env" or any(name_matches(name, entry) for entry in entries), f"no entry has {name}"
        )
    _require(plan.filters or plan.host.system != "linux" or not plan.path_rules, "it has no seccomp filter")
    _require(set(envelope.require) <= set(plan.guarantees), "it lacks a guarantee that the task requires")
    for node in plan.nodes if "live-writes" in plan.guarantees else ():
        is_copy = node.kind == SPLIT and node.access == "write" and plan.is_rebuilt(node.path)
        _require(not is_copy, f"it claims live writes, but {node.path} is a copy")
    is_claimed = "live-writes" in plan.guarantees
    copies = {node.path for node in plan.nodes if node.kind == SPLIT and plan.is_rebuilt(node.path)}
    for rule in plan.rules if is_claimed else ():
        is_open = rule.effect == "write" and rule.is_directory and rule.is_pattern
        _require(not (is_open and rule.fixed_part in copies), f"a new match of {rule.path} would not be live")


class _Position(NamedTuple):
    """The rules at one path."""

    matched: frozenset[str]  # the effects of those that match it, or a directory above it
    if_directory: frozenset[str]  # and of the grants that match it unless it is a plain file
    pending: frozenset[_Left]

    def allows(self, write: bool, *, is_file: bool = False) -> bool:
        effects = self.matched if is_file else self.matched | self.if_directory
        if write:
            return "write" in effects and effects.isdisjoint(("hide", "read-only"))
        return "hide" not in effects and not effects.isdisjoint(_READS)


@lru_cache(4)  # it follows from the rules alone, and a program may make many runs under the same
class _Matcher:
    def __init__(self, rules: Iterable[Rule]) -> None:
        self.at = lru_cache(1024)(self._step)
        self._starts: dict[str, list[_Left]] = defaultdict(list)  # by the path before a wildcard
        self.restrictions: list[tuple[str, str]] = []  # the effect and the start of each
        for rule in rules:
            fixed = literal_prefix(rule.segments)
            start = os.path.join(rule.base, *fixed)
            self._starts[start].append((rule.effect, rule.is_directory, rule.segments[len(fixed) :]))
            if rule.effect in ("hide", "read-only", "guard", "boundary"):
                self.restrictions.append((rule.effect, start))

    def _step(self, path: str) -> _Position:
        directory, name = os.path.split(path)
        above = self.at(directory) if name else _Position(frozenset(), frozenset(), frozenset())
        matched = set(above.matched | above.if_directory)
        starts = self._starts.get(path, [])
        here = {effect for effect, _, rest in starts if not rest}
        spelled_only = set()  # the grants that pass this name only if they spell it
        if _is_hidden(name) and "dependency" not in matched:
            spelled_only |= set(_READS)
            matched -= {"read", "write"}
            matched |= {"read-only"} if name.lower() == ".git" else set()
        if "guard" in here:
            spelled_only.add("write")
            matched -= {"write"}
        if "boundary" in here:
            spelled_only.add("add-read")
            matched -= {"add-read", "dependency"}

        states = {(effect, whole, left) for effect, whole, rest in starts for left in remainders(rest, [])}
        for effect, is_directory, rest in above.pending:
            if rest[0] != name and not has_wildcard(rest[0]):
                continue
            if rest[0] != name and effect in spelled_only:
                if effect != "write" or _is_hidden(name):
                    continue
                effect = "read"  # a guard leaves it its reading
            states.update([(effect, is_directory, left) for left in remainders(rest, [name])])
        if_directory: set[str] = set()
        for effect, is_directory, rest in states:
            if not rest:
                effects = {"read", "write"} if effect == "write" else {effect}
                (if_directory if is_directory and effect in _READS else matched).update(effects)
        pending = frozenset([state for state in states if state[2]])
        return _Position(frozenset(matched), frozenset(if_directory), pending)


class _Reader:
    def __init__(self, plan: Plan, whiteouts: Iterable[str] = ()) -> None:
        self._plan = plan
        self._whiteouts = frozenset(whiteouts)
        matcher = _Matcher(plan.rules)
        self.at = matcher.at
        self._roots, self._skipped = set(plan.search.roots), set(plan.search.skipped)
        self._below: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for kind, path in (
            *matcher.restrictions,
            *(("found", path) for path in plan.search.found),
            *(("skipped", path) for path in plan.search.skipped),
        ):
            for directory in ancestors(path):
                self._below[directory][kind].add(path)
        self._checked: set[tuple[str, bool]] = set()
        seen, self._pinned = _seen_and_buried(plan) if plan.layout.covers else ([], set())
        held = [Mount("", node.path, False) for node in plan.nodes if node.kind == HELD and node.is_link]
        self._mounts = {mount.target: mount for mount in (*seen, *held)}

    def check_copies(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node.kind == COPY and self._plan.is_rebuilt(node.path):
                position = self.at(node.path)
                # A link grants nothing, so it is enough that nothing excludes it.
                allowed = (
                    "hide" not in position.matched if node.is_link else position.allows(False, is_file=True)
                )
                _require(allowed, f"no rule lets {node.path} be copied in")

    def check_pins(self) -> None:
        for target in self._mounts.keys() - {"/"}:
            above = list(ancestors(target))
            holder = self._mounts[next(path for path in above if path in self._mounts)]
            if holder.writable and holder.source.startswith("/"):
                for parent in above[: above.index(holder.target)]:
                    _require(parent in self._pinned, f"{parent} could be renamed, with {target} in it")

    def _shows(self, directory: str, path: str, write: bool) -> bool:
        """Whether `path` is reached through `directory`. Another mount is checked by itself."""
        if not self._plan.layout.covers:
            return not self._whiteouts or self._whiteouts.isdisjoint((path, *ancestors(path)))
        between = (up for up in (path, *ancestors(path)) if len(up) > len(directory))
        return not any(up in self._mounts for up in between) and (write or not os.path.islink(path))

    def check_whole(self, path: str, write: bool) -> None:
        if (path, write) in self._checked:
            return
        self._checked.add((path, write))
        position, below = self.at(path), self._below.get(path, {})
        mode = os.lstat(path).st_mode if os.path.lexists(path) else stat.S_IFDIR
        verb = "written" if write else "read"
        _require(position.allows(write, is_file=stat.S_ISREG(mode)), f"no rule lets {path} be {verb}")
        if not stat.S_ISDIR(mode):
            return
        restricting = ("hide", "read-only", "guard") if write else ("hide",)
        # Whatever is there now, the command could make a restricted name. With covers, that is set aside.
        if write and not self._plan.layout.covers:
            is_met = any(effect in restricting for effect, _, _ in position.pending)
            _require(
                not is_met and not any(map(below.get, restricting)), f"a restriction can match in {path}"
            )
        exclusions = [rest for effect, _, rest in position.pending if effect in restricting]
        named = [os.path.join(path, rest[0]) for rest in exclusions if not has_wildcard(rest[0])]
        starts = [start for effect in (*restricting, "boundary") for start in below.get(effect, ())]
        for start in (*named, *starts):
            # `status_of` finds nothing behind a link.
            if os.path.lexists(start) and status_of(start) and self._shows(path, start, write):
                self.check_whole(start, write)

        sought = {rest[-1] for rest in exclusions if has_wildcard(rest[0])}
        effects = position.matched | position.if_directory
        may_hide_names = "dependency" not in effects and (write or "add-read" not in effects)
        if sought or may_hide_names:
            is_searched = self._is_searched(path) and sought <= set(self._plan.search.patterns)
            _require(is_searched, f"{path} was not searched for what must stay hidden")
            for found in below.get("found", ()):
                is_fine = self.at(found).allows(write) or not self._shows(path, found, write)
                _require(is_fine, f"{found} would be {verb} with {path}")
            for skipped in below.get("skipped", ()):
                if self._shows(path, skipped, write):
                    self.check_whole(skipped, write)

    def _is_searched(self, path: str) -> bool:
        nearest = next(
            (up for up in (path, *ancestors(path)) if up in self._roots or up in self._skipped), None
        )
        return nearest in self._roots


def _is_hidden(name: str) -> bool:
    name = name.lower()
    is_harmless = name.endswith((".example", ".sample", ".template"))
    return name in (".env", ".git") or (name.startswith(".env.") and not is_harmless)
