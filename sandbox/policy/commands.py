"""`command_scope`: entries are split like a shell line and compared word for word."""

from sandbox.host.lean import Sequence
from sandbox.policy.model import Command, Envelope
from sandbox.policy.patterns import name_matches

Word = tuple[str, ...]
ANYTHING: Word = ("", "")
_OPERATORS = "|&;<>"


def split_words(line: str) -> tuple[Word, ...]:
    """Each word as the pieces between its unquoted `*`s. Raises ValueError with the cause."""
    # shlex cannot serve here: it forgets which `*` was quoted.
    words: list[Word] = []
    pieces: list[str] = []
    quote = ""
    chars = iter(line)
    for char in chars:
        if not quote and char in " \t\r\n":
            words += [tuple(pieces)] if pieces else []
            pieces = []
            continue
        pieces = pieces or [""]
        if char == quote:
            quote = ""
        elif char == "\\" and quote != "'":
            escaped = next(chars, None)
            if escaped is None:
                raise ValueError("it ends with a backslash")
            pieces[-1] += char + escaped if quote and escaped not in '"\\$`' else escaped
        elif quote:
            pieces[-1] += char
        elif char in "'\"":
            quote = char
        elif char == "*":
            pieces.append("")
        elif char in _OPERATORS:
            raise ValueError(f"no shell runs it, so `{char}` must be quoted; list commands one by one")
        else:
            pieces[-1] += char
    if quote:
        raise ValueError(f"a {quote} is never closed")
    words += [tuple(pieces)] if pieces else []
    if not words:
        raise ValueError("it is empty")
    return tuple(words)


def allowing_entry(envelope: Envelope, argv: Sequence[str]) -> Command | None:
    return next((command for command in envelope.command_scope if matches(command, argv)), None)


def matches(command: Command, argv: Sequence[str]) -> bool:
    words = command.words
    if words[-1] == ANYTHING:
        words = words[:-1]
        argv = argv[: len(words)]
    return len(words) == len(argv) and all(map(word_matches, words, argv))


def word_matches(word: Word, argument: str) -> bool:
    # Compared in hex, where a `?` or a quoted `*` is no wildcard. The spaces keep the bytes aligned.
    text, *pieces = (each.encode(errors="surrogatepass").hex(" ") for each in (argument, *word))
    return name_matches(text, "*".join(pieces))


def allows_anything(envelope: Envelope) -> bool:
    return any(command.words == (ANYTHING,) for command in envelope.command_scope)


def exact_commands(envelope: Envelope) -> list[tuple[str, ...]]:
    """The argv of each entry that has no wildcard, in order."""
    return [
        tuple(word[0] for word in command.words)
        for command in envelope.command_scope
        if all(len(word) == 1 for word in command.words)
    ]
