"""Find the names beneath a granted directory that may need less access than it has.

A search enters no hidden or dependency directory, and says so: whoever needs to know what is in one must
search it too. A directory's outline holds while its stamp does, so a warm search is one `stat` for each
directory. A large walk is kept by itself too, for the plans that must be made anew.
"""

import os

from sandbox.host.cache import code_beside, recall, store
from sandbox.host.disk import (
    DIRECTORY,
    LINK,
    SPECIAL,
    Disk,
    Stamp,
    Stamped,
    changed_directories,
    entries_of,
    paths_of,
    stamp_of,
)
from sandbox.host.files import ancestors, is_the_kernels, is_within
from sandbox.host.lean import Iterable, NamedTuple, Sequence, cached_property
from sandbox.plan.model import Search, Walk
from sandbox.policy.access import HIDE, KEEP_READ_ONLY, Rules, is_hidden_name
from sandbox.policy.model import POLICY_NAMES
from sandbox.policy.patterns import name_matches

MOST_NAMES_LISTED = 10_000
_WORTH_STORING = 1000  # names
_NAMES_PER_DIRECTORY = 5  # what opening one costs
_BETWEEN_PARTS = "\0"

# Its stamp, its number of names, and its outline: the names to enter, and those found, skipped and of links.
_Listing = tuple[Stamp, int, str | None]


class Findings(NamedTuple):
    found: list[str]  # hidden names, special files, and what a wildcard exclusion could match
    skipped: list[str]  # directories, those that cannot be listed among them
    links: list[str]


class _Sought(NamedTuple):
    patterns: tuple[str, ...]
    dependencies: frozenset[str]
    owner: tuple[int, int] | None

    def listing(self, directory: str) -> _Listing:
        """The stamp comes first, so that a change during the listing moves it."""
        if is_the_kernels(directory):
            return (0, 0), 0, None
        try:
            stamp, entries = stamp_of(directory), entries_of(directory)
        except OSError:
            return (0, 0), 0, None
        patterns, dependencies, owner = self
        entered, found, skipped, links = parts = tuple(list[str]() for _ in range(4))
        for name, kind in entries.items():
            is_hidden = name[0] == "." and is_hidden_name(name)
            is_matched = patterns and any(name_matches(name, pattern) for pattern in patterns)
            if is_hidden or is_matched or kind == SPECIAL or (owner and _owner_of(directory, name) != owner):
                found.append(name)
            if kind == DIRECTORY:
                (skipped if is_hidden or name in dependencies else entered).append(name)
            elif kind == LINK:
                links.append(name)
        outline = _BETWEEN_PARTS.join("/".join(sorted(part)) for part in parts) if any(parts) else ""
        return stamp, len(entries), outline


def _owner_of(directory: str, name: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(f"{directory}/{name}")
    except OSError:
        return None
    return status.st_uid, status.st_gid


class Searcher:
    def __init__(
        self,
        rules: Rules,
        disk: Disk,
        identity: tuple[str, ...],
        *,
        in_place: bool = False,
        owners: bool = False,
    ) -> None:
        """`identity` tells apart the plans that are unlikely to search the same directories.

        `in_place` also finds what is read-only by a pattern, and policies. `owners` finds what belongs to
        another user or group, as it did when its directory last changed.
        """
        self._disk = disk
        restrictions = rules.having(HIDE, KEEP_READ_ONLY) if in_place else rules.having(HIDE)
        patterns = {rule.segments[-1] for rule in restrictions if rule.is_pattern}
        self._sought = _Sought(
            tuple(sorted(patterns.union(POLICY_NAMES if in_place else ()))),
            rules.dependency_names,
            (os.geteuid(), os.getegid()) if owners else None,
        )
        self._identity = identity
        self._listings: dict[str, _Listing] = {}
        self._results: dict[str, Findings] = {}
        self._walks: dict[str, Walk] = {}
        self._earlier: dict[str, list[str]] = {}  # for each root, those of earlier searches that it came to
        self._skipped: set[str] = set()
        self._counted: tuple[str, ...] = ()

    def search(self, root: str) -> Findings:
        if root not in self._results:
            self._walks[root], self._earlier[root], findings = self._recall_or_walk(root)
            for directory in self._earlier[root]:
                for paths, more in zip(findings, self.search(directory), strict=True):
                    paths += more
            self._results[root] = findings
            self._skipped.update(findings.skipped)
        return self._results[root]

    def _recall_or_walk(self, root: str) -> tuple[Walk, list[str], Findings]:
        key = *self._key, root, sorted(other for other in self._results if is_within(other, root))
        if stored := recall(key):
            walk = Walk._make(stored[0])
            changed = set(changed_directories(root, walk.stamps))
            if not changed:
                return walk, stored[1], Findings._make(stored[2])
            for path, stamp, size, outline in zip(paths_of(root, walk.stamps), *walk[1:], strict=True):
                if path not in changed:
                    self._listings.setdefault(path, (stamp[1:], size, outline))
        walk, earlier, findings = self._walk(root)
        if _cost(walk.sizes) >= _WORTH_STORING:
            store(key, (tuple(walk), earlier, tuple(findings)))
        return walk, earlier, findings

    def _walk(self, root: str) -> tuple[Walk, list[str], Findings]:
        stamps: list[Stamped] = []
        sizes, outlines, earlier, findings = [], [], [], Findings([], [], [])
        pending, start = [root], len(root.rstrip("/")) + 1
        while pending:
            directory = pending.pop()
            if directory in self._results:
                earlier.append(directory)
                continue
            if directory not in self._listings:
                self._listings[directory] = self._sought.listing(directory)
            stamp, size, outline = self._listings[directory]
            stamps.append((directory[start:], *stamp))
            sizes.append(size)
            outlines.append(outline)
            if outline:
                prefix = directory.rstrip("/")
                for paths, names in zip((pending, *findings), outline.split(_BETWEEN_PARTS), strict=True):
                    paths += [f"{prefix}/{name}" for name in names.split("/") if name]
            elif outline is None and self._disk.kind(directory):
                findings.skipped.append(directory)
        return Walk(root, tuple(stamps), tuple(sizes), tuple(outlines)), earlier, findings

    def root_above(self, path: str) -> str:
        """The root of an earlier search that went through `path`, or else `path` itself."""
        for place in (path, *ancestors(path)):
            if place in self._results:
                return place
            if place in self._skipped:
                break
        return path

    def sizes(self, root: str) -> list[tuple[str, int]]:
        """Each directory that a search of `root` enters, with the number of its names."""
        self.search(root)
        walk = self._walks[root]
        own = zip(paths_of(root, walk.stamps), walk.sizes, strict=True)
        return [*own, *(pair for directory in self._earlier[root] for pair in self.sizes(directory))]

    def holds_many_names(self, roots: list[str]) -> bool:
        """In the directories that were searched at or beneath these."""
        self._counted = tuple(roots)
        return _holds_many_names(self._walks.values(), self._counted)

    @cached_property
    def _key(self) -> tuple[object, ...]:
        folders = (__file__, os.path.join(os.path.dirname(os.path.dirname(__file__)), "policy/"))
        patterns, dependencies, owner = self._sought
        return "walk", *map(code_beside, folders), self._identity, patterns, sorted(dependencies), owner

    def conclude(self) -> Search:
        """All that was searched."""
        results = self._results
        return Search(
            self._sought.patterns,
            tuple(root for root, findings in results.items() if root not in findings.skipped),
            tuple(sorted({path for findings in results.values() for path in findings.found})),
            tuple(sorted(self._skipped)),
            tuple(self._walks.values()),
            self._counted,
            self._sought.owner,
        )


def _cost(sizes: Sequence[int]) -> int:
    """Of listing directories of these sizes, in names."""
    return sum(sizes) + _NAMES_PER_DIRECTORY * len(sizes)


def _holds_many_names(walks: Iterable[Walk], roots: Sequence[str]) -> bool:
    beneath = tuple(f"{root}/" for root in roots)
    count = 0
    for walk in walks:
        if f"{walk.root}/".startswith(beneath):
            count += sum(walk.sizes)
        elif any(is_within(path, walk.root) for path in roots):
            sizes = zip(paths_of(walk.root, walk.stamps), walk.sizes, strict=True)
            count += sum(size for path, size in sizes if f"{path}/".startswith(beneath))
    return count > MOST_NAMES_LISTED


def listed_again(search: Search, changed: Sequence[set[str]], rules: Rules) -> Search | None:
    """The search as it would be now, given the directories of each walk whose stamps have moved.

    None if it would find something else, or if so much has changed that it is better made and stamped anew.
    """
    sought, walks, left = _Sought(search.patterns, rules.dependency_names, None), [], _WORTH_STORING
    for walk, directories in zip(search.walks, changed, strict=True):
        stamps, sizes = list(walk.stamps), list(walk.sizes)
        for index, path in enumerate(paths_of(walk.root, walk.stamps) if directories else ()):
            if path in directories:
                if _cost([sizes[index]]) > left:
                    return None
                stamp, sizes[index], outline = sought.listing(path)
                left -= _cost([sizes[index]])
                if outline != walk.outlines[index] or left < 0:
                    return None
                stamps[index] = (stamps[index][0], *stamp)
        walks.append(walk._replace(stamps=tuple(stamps), sizes=tuple(sizes)))
    if _holds_many_names(walks, search.counted) != _holds_many_names(search.walks, search.counted):
        return None
    return search._replace(walks=tuple(walks))
