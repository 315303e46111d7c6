"""Write Seatbelt's profile language. Paths and patterns are parameters, so none is ever parsed as code."""

from collections.abc import Iterable
from typing import NamedTuple

from sandbox.host.errors import SbxError
from sandbox.host.state import PROFILES
from sandbox.host.text import printable

# One rule's patterns must compile into 65,535 bytes, and everything must fit in sandbox-exec's arguments.
LARGEST_RULE = 12_000
LARGEST_PROFILE = 200_000


class Filter(NamedTuple):
    text: str  # with {} for each value
    values: tuple[str, ...] = ()


DIRECTORY = Filter("(vnode-type DIRECTORY)")
SYMLINK = Filter("(vnode-type SYMLINK)")


def literal(path: str) -> Filter:
    return Filter("(literal {})", (path,))


def subpath(path: str) -> Filter:
    return regex("^/") if path == "/" else Filter("(subpath {})", (path,))


def regex(expression: str) -> Filter:
    return Filter("(regex {})", (expression,))


def within(form: str, inner: Filter) -> Filter:
    return Filter(f"({form} {inner.text})", inner.values)


def all_of(*filters: Filter) -> Filter:
    if len(filters) == 1:
        return filters[0]
    values = tuple(value for part in filters for value in part.values)
    return Filter(f"(require-all {' '.join(part.text for part in filters)})", values)


def excepting(wanted: Filter, unwanted: Iterable[Filter]) -> Filter:
    return all_of(wanted, *(within("require-not", part) for part in unwanted))


class Profile:
    """The base profile and the rules added to it. Of two rules for one operation, the later wins."""

    def __init__(self) -> None:
        with open(f"{PROFILES}/seatbelt/base.sb", encoding="utf-8") as file:
            self._lines = file.read().splitlines()
        self._names: dict[str, str] = {}

    def allow(self, why: str, operations: str, filters: Iterable[Filter]) -> None:
        self._add(why, f"allow {operations}", filters)

    def deny(self, why: str, operations: str, filters: Iterable[Filter]) -> None:
        self._add(why, f'deny {operations} (with message (param "RUN"))', filters)

    def _add(self, why: str, head: str, filters: Iterable[Filter]) -> None:
        # No filters must give no rule: a rule without any matches everything.
        rules: list[list[str]] = []
        room = 0
        for text, values in dict.fromkeys(filters):
            size = sum(map(_size, values))
            if not rules or size > room:
                rules.append([])
                room = LARGEST_RULE
            room -= size
            rules[-1].append("  " + text.format(*map(self._parameter, values)))
        self._lines += ["", f"; {why}"] if rules else []
        for *lines, last in rules:
            self._lines += [f"({head}", *lines, f"{last})"]

    def _parameter(self, value: str) -> str:
        return f'(param "{self._names.setdefault(value, f"P{len(self._names)}")}")'

    def arguments(self) -> list[str]:
        """sandbox-exec's options, but for RUN and PROXY."""
        arguments = ["-p", "\n".join(self._lines), *(f"-D{n}={value}" for value, n in self._names.items())]
        if (size := sum(map(_size, arguments))) > LARGEST_PROFILE:
            raise SbxError(
                f"the scopes need a Seatbelt profile of {size:,} bytes, and {LARGEST_PROFILE:,} is the most",
                "Use patterns or parent directories in place of long lists.",
            )
        return arguments

    def __str__(self) -> str:
        """The profile, with each parameter's value in a comment where it is first used."""
        import re

        unseen = {name: value for value, name in self._names.items()}
        lines = []
        for line in self._lines:
            names = [name for name in re.findall(r'"(P\d+)"', line) if name in unseen]
            lines += [f"  ; {name}={printable(unseen.pop(name))}" for name in dict.fromkeys(names)]
            lines.append(line)
        return "\n".join(lines)


def _size(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))
