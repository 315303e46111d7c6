"""Keep git from taking a tracked file that the sandbox hides for one that was deleted or emptied."""

import collections
import functools
import os
import re
from collections.abc import Callable, Iterable

from sandbox.git.program import Git, join, split
from sandbox.host import cache, digest
from sandbox.policy import access
from sandbox.policy.access import HIDE, WRITE, Cursor, Rules


def is_unseen(cursor: Cursor) -> bool:
    return not cursor.shows_host or cursor.is_filtered


def is_unwritable(cursor: Cursor) -> bool:
    return cursor.access != WRITE


def listing(index: Git) -> str:
    """What the next three functions take as `listed`. It stays one text, which is quick to hash."""
    return index("ls-files", "-z")


def tracked_where(listed: str, top: str, rules: Rules, test: Callable[[Cursor], bool]) -> list[str]:
    code = cache.code_beside(__file__), cache.code_beside(access.__file__)
    key = ("tracked", code, top, tuple(rules), test.__name__, digest.sha256(os.fsencode(listed)).hexdigest())
    found, as_files = cache.cached(key, lambda: _passing(split(listed), top, rules, test))
    return sorted([*found, *(p for p in as_files if not os.path.isdir(f"{top}/{p}"))])  # not a submodule


def submodules(listed: str, top: str, rules: Rules) -> list[str]:
    """Those whose `.git` file `git: write` hides. git would stop at the empty file that covers one."""
    places = [os.path.dirname(rule.path) for rule in rules.having(HIDE) if rule.is_gits]
    inner = {place.removeprefix(f"{top}/") for place in places if place.startswith(f"{top}/")}
    return sorted(inner.intersection(split(listed))) if inner else []


def untracked_repositories(listed: str, top: str, rules: Rules, found: Iterable[str]) -> list[str]:
    """With its `.git` hidden, git would add such a directory's files, or clean them away."""
    markers = [path for path in found if path.endswith("/.git") and is_unseen(rules.cursor(path))]
    places = [path[len(top) + 1 : -len(".git")] for path in markers if path.startswith(f"{top}/")]
    if not (places := list(filter(None, places))):
        return []
    tracked = "\0" + listed.replace("\0", "/\0")
    return [place.removesuffix("/") for place in places if f"\0{place}" not in tracked]


def _passing(
    tracked: list[str], top: str, rules: Rules, test: Callable[[Cursor], bool]
) -> tuple[list[str], list[str]]:
    """Those that pass the test whatever they are, and those that pass it only as files."""

    @functools.cache
    def cursor_at(directory: str) -> Cursor:
        above, _, name = directory.rpartition("/")
        return cursor_at(above).step(name) if directory else rules.cursor(top)

    directories = collections.defaultdict(list)
    for path in tracked:
        directory, _, name = path.rpartition("/")
        directories[directory].append(name)
    found: list[str] = []
    as_files: list[str] = []
    for directory, names in directories.items():
        special = cursor_at(directory).singles_out(names)
        for alike in filter(None, [list(set(names) - special), *([name] for name in special)]):
            cursor = cursor_at(directory).step(alike[0])
            if test(cursor.as_file()):
                paths = [f"{directory}/{name}".removeprefix("/") for name in alike]
                (found if test(cursor) else as_files).extend(paths)
    return found, as_files


def skip(index: Git, paths: list[str]) -> None:
    """Have git take these from the index, and never look at their working files."""
    unmerged = {row.partition("\t")[2] for row in split(index("ls-files", "-u", "-z"))} if paths else set()
    if paths := [path for path in paths if path not in unmerged]:
        index("update-index", "--skip-worktree", "-z", "--stdin", given=join(paths))


def closed_directories(paths: Iterable[str], top: str, rules: Rules) -> dict[str, str]:
    """For each directory of these paths, the topmost one at or above it in which nothing can be written."""
    found = {}
    for directory in {path.rpartition("/")[0] for path in paths} - {""}:
        cursor, names = rules.cursor(top), directory.split("/")
        for depth, name in enumerate(names, 1):
            cursor = cursor.step(name)
            if cursor.access != WRITE and not cursor.leads_to_write_scope:
                found[directory] = "/".join(names[:depth])
                break
    return found


def patterns(paths: Iterable[str], sign: str = "") -> bytes:
    """Each path as a line of gitignore(5) that matches it alone."""
    spelled = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?") for path in sorted(set(paths)))
    return os.fsencode("".join(f"{sign}/{path}\n" for path in spelled))
