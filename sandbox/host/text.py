"""Text on its way to a terminal. File names and arguments are other people's, so they stay inert."""

import os

from sandbox.host import lean_contextlib as contextlib
from sandbox.host.errors import SbxError
from sandbox.host.lean import Iterable, Iterator, Sequence

_MOST_HELD = 1000
_held: list[list[str]] = []  # while a command has the terminal, one list of what waits to be said


def printable(text: str) -> str:
    """`text` on one line, with control characters and undecodable bytes spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def defused(lines: str, hash_sign: str = r"\x23") -> str:
    """Whole lines of output, in which a CI service finds no command to itself.

    GitHub obeys `::name::` after any indentation. It and others obey `##[name]` or `##vso[name]` anywhere.
    """
    if "::" not in lines and "##" not in lines:
        return lines
    import re

    lines = re.sub(r"(?m)^([ \t]*):(?=:.*::)", r"\1\\x3a", lines)
    return re.sub(r"(?<=#)#(?=[A-Za-z]*\[)", lambda found: hash_sign, lines)


def shell_line(argv: Sequence[str]) -> str:
    import shlex

    return printable(shlex.join(argv))


def some_of(items: Iterable[str], most: int = 10) -> str:
    """The first few of `items`, and a count of the rest."""
    listed = [printable(item) for item in items]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def nearest(word: str, choices: Iterable[str]) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word, list(choices), n=1, cutoff=0.5)), None)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A question to put before the rest of a fix, or nothing if no choice is near."""
    guess = nearest(word, choices)
    return f"Did you mean '{guess}'? " if guess else ""


def say(message: str) -> None:
    """One line of sbx's own, on stderr."""
    _write(f"sbx: {printable(message)}\n")


def report(error: SbxError) -> None:
    """Every line of the fix is indented, so a name with a line break cannot pose as a message."""
    say(error.cause)
    _write("".join(f"     {printable(line)}\n" for line in error.fix.split("\n")))


@contextlib.contextmanager
def holding_messages() -> Iterator[None]:
    """What any thread says meanwhile is written afterwards, since it would garble a full-screen program."""
    _held.append(waiting := list[str]())
    try:
        yield
    finally:
        _held.pop()
        _write("".join(waiting))
        if len(waiting) >= _MOST_HELD:
            say("later messages were left out")


def _write(text: str) -> None:
    for waiting in _held[-1:]:
        if len(waiting) < _MOST_HELD:
            waiting.append(text)
        return
    with contextlib.suppress(OSError):  # a closed stderr must not change the exit status
        os.write(2, defused(text).encode())
