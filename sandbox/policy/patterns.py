"""The syntax of a path entry, and the one glob matcher.

The tool server sends this file's text into the sandbox, so it may import only the standard library.
"""

from _collections_abc import Sequence  # `collections` would slow a launch

MOST_EXPANSIONS = 1024
LONGEST_ENTRY = 4096
ANY_DEPTH = "**"
_LONGEST_NAME = 255


class Pattern:
    """One alternative of an entry."""

    def __init__(self, anchor: str, segments: tuple[str, ...], excludes: bool, is_directory: bool) -> None:
        self.anchor = anchor  # "" for the workspace, "/" or "~"
        self.segments = segments
        self.excludes = excludes
        self.is_directory = is_directory  # spelled `dir/` or `dir/**`


def parse_entry(text: str) -> list[Pattern]:
    """Raises ValueError with the cause."""
    excludes = text.startswith("!")
    body = text.removeprefix("!")
    if len(body) > LONGEST_ENTRY:
        raise ValueError(f"it is longer than {LONGEST_ENTRY} characters")
    if body != body.strip():
        raise ValueError("it begins or ends with a space")
    if "\\" in body and "/" not in body and (excludes or body.endswith("*")):
        raise ValueError("directories are separated by /, not by \\")
    return [_pattern(alternative, excludes) for alternative in expand_braces(body)]


def _pattern(text: str, excludes: bool) -> Pattern:
    if not text:
        raise ValueError("it is empty")
    if text.startswith("!"):
        raise ValueError("`!` must come first, and once; for a name that starts with it, write ./!name")
    names = text.split("/")
    anchor = "/" if text.startswith("/") else "~" if names[0] == "~" else ""
    segments: list[str] = []
    for name in names[1:] if anchor else names:
        if name == "..":
            raise ValueError("it contains `..`; name a place outside the workspace by its absolute path")
        if ANY_DEPTH in name and name != ANY_DEPTH:
            raise ValueError("`**` must stand alone between slashes, as in src/**/*.ts")
        if len(name) > _LONGEST_NAME:
            raise ValueError(f"no file's name has more than {_LONGEST_NAME} characters")
        if name not in ("", ".") and not (name == ANY_DEPTH and segments[-1:] == [ANY_DEPTH]):
            segments.append(name)
    is_directory = names[-1] in ("", ".", ANY_DEPTH)
    if segments[-1:] == [ANY_DEPTH]:
        segments.pop()  # a directory's name already grants all of it
    return Pattern(anchor, tuple(segments), excludes, is_directory)


def expand_braces(text: str) -> list[str]:
    """Braces without a comma, and unbalanced ones, are literal, as in a shell."""
    done, pending = [], [text]
    while pending:
        current = pending.pop()
        cuts = _first_group(current)
        if not cuts:
            done.append(current)
            continue
        head, tail = current[: cuts[0]], current[cuts[-1] + 1 :]
        choices = [current[start + 1 : end] for start, end in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
        pending += [head + choice + tail for choice in reversed(choices)]
        if len(done) + len(pending) > MOST_EXPANSIONS:
            raise ValueError(f"its braces expand to more than {MOST_EXPANSIONS} patterns")
    return list(dict.fromkeys(done))


def _first_group(text: str) -> list[int]:
    """Where the braces and commas are of the first group to close that has a comma."""
    open_groups: list[list[int]] = []
    for index, char in enumerate(text if "{" in text else ""):
        if char == "{":
            open_groups.append([index])
        elif char == "," and open_groups:
            open_groups[-1].append(index)
        elif char == "}" and open_groups and len(group := open_groups.pop()) > 1:
            return [*group, index]
    return []


def has_wildcard(segment: str) -> bool:
    return "*" in segment or "?" in segment


def name_matches(name: str, segment: str) -> bool:
    """`*` and `?` are wildcards; everything else, brackets too, is literal."""
    if "?" in segment:
        import fnmatch  # and with it `re`, which most launches can do without

        return fnmatch.fnmatchcase(name, segment.replace("[", "[[]"))
    if "*" not in segment:
        return name == segment
    first, *middle, last = segment.split("*")
    start, end = len(first), len(name) - len(last)
    if start > end or not name.startswith(first) or not name.endswith(last):
        return False
    for piece in middle:
        if (found := name.find(piece, start, end)) < 0:
            return False
        start = found + len(piece)
    return True


def remainders(segments: tuple[str, ...], names: Sequence[str]) -> set[tuple[str, ...]]:
    """What can be left of the pattern once it has consumed all the names. `()` is an exact match.

    `**` matches zero or more names, so what starts with it is listed both with it and without.
    """
    left = _with_skips(segments)
    for name in names:
        consumed: set[tuple[str, ...]] = set()
        for rest in filter(None, left):
            if rest[0] == ANY_DEPTH:
                consumed |= _with_skips(rest)
            elif name_matches(name, rest[0]):
                consumed |= _with_skips(rest[1:])
        left = consumed
    return left


def _with_skips(segments: tuple[str, ...]) -> set[tuple[str, ...]]:
    found = {segments}
    while segments[:1] == (ANY_DEPTH,):
        found.add(segments := segments[1:])
    return found


def path_matches(segments: tuple[str, ...], names: Sequence[str]) -> bool:
    return () in remainders(segments, names)


def literal_prefix(segments: tuple[str, ...]) -> tuple[str, ...]:
    end = next((index for index, segment in enumerate(segments) if has_wildcard(segment)), len(segments))
    return segments[:end]


def through_last_wildcard(segments: tuple[str, ...]) -> int:
    """How many segments there are up to the last one with a wildcard."""
    return max((index + 1 for index, segment in enumerate(segments) if has_wildcard(segment)), default=0)
