"""Whether one entry allows all that another does. Where that cannot be shown, the answer is no."""

from collections.abc import Sequence

from sandbox.network.rules import Destination, is_public
from sandbox.policy.access import is_hidden_name
from sandbox.policy.commands import ANYTHING, matches
from sandbox.policy.hosts import ANY, parse_host_entry
from sandbox.policy.model import RUNS_LATER, Command
from sandbox.policy.patterns import ANY_DEPTH, Pattern, has_wildcard, name_matches, remainders

_WRITE_GUARDED = frozenset(name.rpartition("/")[2] for name in RUNS_LATER)
_MOST_SEGMENTS = 100


def pattern_covers(wide: Pattern, narrow: Pattern, *, writing: bool) -> bool:
    """Both are grants, or both are exclusions."""
    if (wide.anchor, wide.segments) == (narrow.anchor, narrow.segments):
        return True
    # Outside the workspace an entry is followed through links, so a longer one can lead anywhere.
    if wide.anchor or narrow.anchor or max(len(wide.segments), len(narrow.segments)) > _MOST_SEGMENTS:
        return False

    def fits(segment: str, name: str) -> bool:
        if not narrow.excludes and (is_hidden_name(name) or (writing and name in _WRITE_GUARDED)):
            return segment == name  # only an entry that spells it grants it
        return segment == ANY_DEPTH or name_covers(segment, name)

    left = remainders((*wide.segments, ANY_DEPTH), ())  # a directory's name grants all of it
    for name in narrow.segments:
        after = [rest if rest[0] == ANY_DEPTH else rest[1:] for rest in left if rest and fits(rest[0], name)]
        left = {tail for rest in after for tail in remainders(rest, ())}
    return () in left


def name_covers(wide: str, narrow: str) -> bool:
    """For one name with `*` and `?`. Only a `*` may stand for a wildcard."""
    if narrow == ANY_DEPTH or (has_wildcard(narrow) and "?" in wide):
        return wide == narrow
    return name_matches(narrow, wide)


def command_covers(wide: Command, narrow: Command) -> bool:
    # A NUL is in no entry, so only a wildcard matches it.
    words: Sequence[str] = ["\0".join(word) for word in narrow.words]
    if narrow.words[-1] != ANYTHING:
        return matches(wide, words)
    return wide.words[-1] == ANYTHING and matches(wide, words[:-1])


def is_public_host(entry: str) -> bool:
    """Only by listing an address, or localhost, does a task reach what is not public."""
    host = parse_host_entry(entry).host
    address = Destination(host, 0).address
    return is_public(address) if address else host != "localhost"


def host_covers(wide: str, narrow: str) -> bool:
    """`wide` is no method and path rule."""
    outer, inner = parse_host_entry(wide), parse_host_entry(narrow)
    if outer.host == ANY:
        return outer.port in (None, inner.port) and is_public_host(narrow)
    beneath = outer.subdomains and inner.host.endswith(f".{outer.host}") and not inner.host[-1].isdigit()
    return outer[:3] == inner[:3] or (beneath and outer.port == inner.port)
