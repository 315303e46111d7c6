"""The one place that decides the access to a path.

Rules are matched one name at a time, so that the same code answers for a single path (`decide`)
and steers a walk over a tree (`Cursor`).
"""

import os
import sys

from sandbox.host.files import names_of
from sandbox.host.lean import Callable, Iterable, Iterator, NamedTuple, cached_property, lru_cache
from sandbox.policy.patterns import ANY_DEPTH, has_wildcard, literal_prefix, name_matches

NONE, READ, SCRATCH, WRITE = "none", "read", "scratch", "write"

HARMLESS_ENV = (".example", ".sample", ".template")

# What a rule does. Grants:
GRANT_READ, GRANT_WRITE, GRANT_SCRATCH = "read", "write", "scratch"
ADD_READ, ADD_SCRATCH = "add-read", "add-scratch"  # sbx's own additions
# Restrictions:
HIDE, KEEP_READ_ONLY, NO_SCRATCH = "hide", "read-only", "no-scratch"
GUARD = "guard"  # only a write entry that spells this name passes
BOUNDARY = "boundary"  # additions for a directory above do not reach into this one
# Installed packages hold no secret of the project's, and are too large to search for one.
DEPENDENCY = "dependency"  # no name is hidden beneath this one

_GRANTS = frozenset({GRANT_READ, GRANT_WRITE, GRANT_SCRATCH, ADD_READ, ADD_SCRATCH})
_WRITES = frozenset({GRANT_WRITE, GRANT_SCRATCH, ADD_SCRATCH})
_ADDITIONS = frozenset({ADD_READ, ADD_SCRATCH})
_NOTHING: frozenset[str] = frozenset()
_STOPS = {GUARD: _WRITES, BOUNDARY: _ADDITIONS}
_HIDDEN = "hidden-name"
# Where volumes ignore case, a restriction holds under every spelling. A guard does everywhere.
_CASELESS = frozenset({GUARD, HIDE, KEEP_READ_ONLY, NO_SCRATCH} if sys.platform == "darwin" else {GUARD})


class Rule(NamedTuple):
    effect: str
    base: str  # an absolute path, taken literally
    segments: tuple[str, ...]  # the pattern beneath it
    source: str  # the policy's key, or what made sbx add the rule
    text: str  # as it is shown
    line: int = 0
    is_directory: bool = False
    without_credentials: bool = False
    link: str = ""  # the link by which a restriction came to this place
    beside_manifest: bool = False  # a toolchain's scratch, in a project of that toolchain
    is_gits: bool = False  # it names a file in one of git's formats, or a git directory

    @property
    def path(self) -> str:
        """The whole pattern."""
        return os.path.join(self.base, *self.segments)

    @property
    def fixed_part(self) -> str:
        """The path up to the first wildcard."""
        return os.path.join(self.base, *literal_prefix(self.segments))

    @property
    def is_pattern(self) -> bool:
        return any(map(has_wildcard, self.segments))


class Decision(NamedTuple):
    access: str
    rule: Rule | None  # None: nothing grants the path


_HIDDEN_NAME = Rule(HIDE, "/", (), "guarded name", "hidden unless an entry spells its name")
_GIT_READ_ONLY = Rule(KEEP_READ_ONLY, "/", (), "guarded name", ".git is never writable")


def is_hidden_name(name: str) -> bool:
    name = name.lower()  # some volumes ignore case
    return name in (".env", ".git") or (name.startswith(".env.") and not name.endswith(HARMLESS_ENV))


def _folded(name: str) -> str:
    if name.isascii():
        return name.lower()
    import unicodedata

    return unicodedata.normalize("NFC", name).casefold()


class _State:
    """A point in the patterns of one effect. Shared prefixes are matched once."""

    __slots__ = ("any_depth", "deep", "effect", "example", "file_rule", "literal", "loops", "rule", "wild")

    def __init__(self, effect: str, example: Rule, *, loops: bool = False, deep: bool = False) -> None:
        self.effect = effect
        self.example = example  # one of the rules that pass through here
        self.loops = loops
        self.deep = deep or loops  # a `**` lies on the way here
        self.literal: dict[str, _State] = {}
        self.wild: dict[str, _State] = {}
        self.any_depth: _State | None = None
        self.rule: Rule | None = None  # one that ends here
        self.file_rule: Rule | None = None  # one that also holds if this is a plain file

    def add(self, rule: Rule) -> None:
        state = self
        for name in names_of(rule.base):
            state = state._edge(state.literal, name, rule)
        for segment in rule.segments:
            if segment == ANY_DEPTH:
                state.any_depth = state.any_depth or _State(self.effect, rule, loops=True)
                state = state.any_depth
            else:
                state = state._edge(state.wild if has_wildcard(segment) else state.literal, segment, rule)
        if state.rule is None or rule.is_directory > state.rule.is_directory:
            state.rule = rule
        if not (rule.is_directory and self.effect in _GRANTS):
            state.file_rule = state.file_rule or rule

    def _edge(self, edges: dict[str, "_State"], label: str, rule: Rule) -> "_State":
        if label not in edges:
            edges[label] = _State(self.effect, rule, deep=self.deep)
        return edges[label]

    def after(self, name: str, *, wildcards: bool) -> Iterator["_State"]:
        if self.effect in _CASELESS:
            name = _folded(name)
            yield from (state for label, state in self.literal.items() if _folded(label) == name)
        elif name in self.literal:
            yield self.literal[name]
        if wildcards:
            for segment, state in self.wild.items():
                if name_matches(name, _folded(segment) if self.effect in _CASELESS else segment):
                    yield state
            if self.loops:
                yield self


class Cursor:
    """The rules as they stand at one path: those that matched, and those that still could."""

    __slots__ = ("_inherited", "_matched", "_pending", "_root_of", "_states", "access", "rule")

    def __init__(self, states: list[_State], inherited: dict[str, Rule], *, is_file: bool = False) -> None:
        self._states, self._inherited = states, inherited
        self._matched = matched = dict(inherited)
        self._pending: list[_State] = []
        self._root_of: Rule | None = None
        for state in states:
            if rule := state.file_rule if is_file else state.rule:
                matched[state.effect] = rule
                self._root_of = rule if state.effect == GRANT_WRITE else self._root_of
            for candidate in (state, state.any_depth):
                if candidate and (candidate.literal or candidate.wild) and candidate not in self._pending:
                    self._pending.append(candidate)
        self.access, self.rule = _judge(matched)

    def step(self, name: str, *, is_file: bool = False) -> "Cursor":
        """The cursor for the child `name`. A grant spelled `dir/` or `dir/**` matches no plain file."""
        unspelled = _NOTHING  # the effects that reach this child only by spelling its name
        passing = _NOTHING  # of those, the ones that still pass from a directory above
        own: dict[str, Rule] = {}
        if is_hidden_name(name) and not self.in_dependency:
            unspelled, passing = _GRANTS, _ADDITIONS | {GRANT_SCRATCH}
            own[_HIDDEN] = _HIDDEN_NAME
            if name.lower() == ".git":
                own[KEEP_READ_ONLY] = _GIT_READ_ONLY
        at_boundary = False
        for state in self._pending:
            if state.effect in _STOPS and any(end.rule for end in state.after(name, wildcards=False)):
                unspelled, passing = unspelled | _STOPS[state.effect], passing - _STOPS[state.effect]
                at_boundary |= state.effect == BOUNDARY
        states = [
            following
            for state in self._pending
            for following in state.after(name, wildcards=state.effect not in unspelled)
        ]
        inherited = self._matched
        if unspelled:
            stopped = (unspelled - passing) | ({DEPENDENCY} if at_boundary else _NOTHING)
            inherited = {effect: rule for effect, rule in inherited.items() if effect not in stopped} | own
        if at_boundary:  # a workspace is no dependency, wherever it lies and whatever its name
            states = [state for state in states if not (state.effect == DEPENDENCY and state.rule)]
        return Cursor(states, inherited, is_file=is_file)

    def singles_out(self, names: Iterable[str]) -> set[str]:
        """Those that some rule may treat unlike the rest. Every other name steps to the same rules."""
        labels = {_folded(label) for state in self._pending for label in state.literal}
        wild = [state for state in self._pending if state.wild]
        return {
            name
            for name in names
            if is_hidden_name(name)
            or _folded(name) in labels
            or (wild and any(end is not state for state in wild for end in state.after(name, wildcards=True)))
        }

    def as_file(self) -> "Cursor":
        """This cursor, now that its path is known to be a plain file."""
        is_same = all(state.rule is state.file_rule for state in self._states)
        return self if is_same else Cursor(self._states, self._inherited, is_file=True)

    @property
    def in_dependency(self) -> bool:
        return DEPENDENCY in self._matched

    @property
    def granted_by_policy(self) -> bool:
        """Whether the task's own scopes, and not only an addition, make this path readable."""
        return self.access != NONE and GRANT_READ in self._matched

    @property
    def shows_host(self) -> bool:
        """Whether what the host has here is visible. Scratch alone starts empty."""
        if self.access == SCRATCH and self.in_dependency and GRANT_SCRATCH not in self._matched:
            return False  # a tool's cache, which may be huge
        return self.access != NONE and (GRANT_READ in self._matched or ADD_READ in self._matched)

    @property
    def is_filtered(self) -> bool:
        """Whether the run gets a copy without credentials, in place of the host's file."""
        return self.rule is not None and self.rule.without_credentials

    @property
    def write_blocker(self) -> Rule | None:
        """The restriction that keeps this path from being written, if there is one."""
        return self._matched.get(HIDE) or self._matched.get(KEEP_READ_ONLY) or self._matched.get(GUARD)

    def _gains(self) -> list[_State]:
        """The pending grants that would give something beneath this path more than it has."""
        if HIDE in self._matched or self.access == WRITE:
            return []
        useful = _NOTHING if KEEP_READ_ONLY in self._matched else _WRITES
        if not self.shows_host:
            useful |= {GRANT_READ, ADD_READ}
        return [state for state in self._pending if state.effect in useful]

    @property
    def may_gain(self) -> bool:
        return bool(self._gains())

    @property
    def may_gain_writes(self) -> bool:
        return any(state.effect in _WRITES for state in self._gains())

    @property
    def leads_to_write_scope(self) -> bool:
        return any(state.effect == GRANT_WRITE for state in self._gains())

    @property
    def write_scope_at_any_depth(self) -> bool:
        return any(state.effect == GRANT_WRITE and state.loops for state in self._gains())

    @property
    def names_write_scope(self) -> bool:
        """Whether the write scope lies beneath this path, with no wildcard at the next step."""
        return self.leads_to_write_scope and not self.wildcard_may_write

    def gaining_names(self, *, at_any_depth: bool = True) -> set[str]:
        """The children that pending grants name literally, with or without those after a `**`."""
        return {name for state in self._gains() if at_any_depth or not state.deep for name in state.literal}

    @property
    def wildcard_may_gain(self) -> bool:
        return any(state.wild or state.loops for state in self._gains())

    @property
    def wildcard_may_write(self) -> bool:
        return any((state.wild or state.loops) and state.effect in _WRITES for state in self._gains())

    def _losses(self) -> list[_State]:
        """The pending restrictions that would give something beneath this path less than it has."""
        effects = {HIDE}
        if self.access in (WRITE, SCRATCH):
            effects |= {KEEP_READ_ONLY, GUARD}
        if self.access == SCRATCH:
            effects.add(NO_SCRATCH)
        if not self.granted_by_policy or self.in_dependency:
            effects.add(BOUNDARY)
        return [state for state in self._pending if state.effect in effects]

    @property
    def may_lose(self) -> bool:
        return bool(self._losses())

    def losing_names(self) -> set[str]:
        """The children that pending restrictions name literally, with no `**` before them."""
        return {name for state in self._losses() if not state.loops for name in state.literal}

    @property
    def pending_restriction(self) -> Rule | None:
        """For a report: one rule that could take access away beneath this path."""
        return min((state.example for state in self._losses()), key=lambda rule: not rule.line, default=None)

    @property
    def pending_grant(self) -> Rule | None:
        """For a report: one rule that could give more access beneath this path, a write grant if any."""
        gains = sorted(self._gains(), key=lambda state: state.effect != GRANT_WRITE)
        return gains[0].example if gains else None

    @property
    def wildcard_may_lose(self) -> bool:
        return any(state.wild or state.loops for state in self._losses())

    @property
    def must_not_be_link(self) -> bool:
        """A link here would steer the next run: in the place of .github, or of an outside grant."""
        root = self._root_of
        followed = root is not None and root.is_directory and root.text.startswith(("/", "~", "{"))
        return followed or any(state.effect == GUARD for state in self._pending)


def _judge(matched: dict[str, Rule]) -> Decision:
    if HIDE in matched:
        return Decision(NONE, matched[HIDE])
    scratch = matched.get(GRANT_SCRATCH) or matched.get(ADD_SCRATCH)
    if KEEP_READ_ONLY not in matched:
        if GRANT_WRITE in matched:
            return Decision(WRITE, matched[GRANT_WRITE])
        if scratch and NO_SCRATCH not in matched:
            return Decision(SCRATCH, scratch)
    if read := matched.get(GRANT_READ) or matched.get(ADD_READ):
        return Decision(READ, read)
    return Decision(NONE, matched.get(_HIDDEN))


class Rules(tuple[Rule, ...]):
    """Every rule of one run. Their order never matters."""

    def __new__(cls, rules: Iterable[Rule] = ()) -> "Rules":
        return super().__new__(cls, dict.fromkeys(rules))

    def __getstate__(self) -> None:
        """What is cached below follows from the rules."""

    @cached_property
    def root(self) -> Cursor:
        starts: dict[str, _State] = {}
        for rule in self:
            # Write implies read, also where writing is excluded.
            for effect in (GRANT_WRITE, GRANT_READ) if rule.effect == GRANT_WRITE else (rule.effect,):
                if effect not in starts:
                    starts[effect] = _State(effect, rule)
                starts[effect].add(rule)
        return Cursor(list(starts.values()), {})

    @cached_property
    def _step(self) -> Callable[[Cursor, str], Cursor]:
        """Most paths that are asked about share their directories."""
        return lru_cache(1024)(Cursor.step)

    @cached_property
    def dependency_names(self) -> frozenset[str]:
        return frozenset(name for rule in self.having(DEPENDENCY) for name in rule.segments[-1:])

    def having(self, *effects: str) -> list[Rule]:
        return [rule for rule in self if rule.effect in effects]

    def cursor(self, path: str, *, is_file: bool = False) -> Cursor:
        """At an absolute path that has no link and no `..` in it."""
        cursor = self.root
        for name in names_of(path):
            cursor = self._step(cursor, name)
        return cursor.as_file() if is_file else cursor

    def at(self, path: str) -> Cursor:
        """The cursor for what is at that path now."""
        return self.cursor(path, is_file=os.path.isfile(path) and not os.path.islink(path))

    def decide(self, path: str, *, is_file: bool = False) -> Decision:
        cursor = self.cursor(path, is_file=is_file)
        return Decision(cursor.access, cursor.rule)
