"""Keep declared secrets, and what looks like a token, out of every record."""

import os

from sandbox.host.lean import Any, Callable, Iterator, Mapping, NamedTuple
from sandbox.host.tokens import LONGEST_LEAD, LONGEST_SHAPE, tokens_in
from sandbox.policy.model import Envelope

_BREAKS = b"\r\n"


class _Span(NamedTuple):
    start: int
    end: int
    name: str


class Redactor:
    """Replaces each secret with `[redacted:NAME]`. Line breaks inside a secret do not hide it."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._needles: dict[bytes, str] = {}
        for name, value in secrets.items():
            from sandbox.records.spellings import spellings_of

            joined = (form.translate(None, _BREAKS) for form in sorted(spellings_of(value)))
            self._needles |= dict.fromkeys(filter(None, joined), name)
        # No match is longer, even if it is wrapped over many lines.
        self.reach = LONGEST_SHAPE + 2 * max(map(len, self._needles), default=0)

    def text(self, text: str) -> str:
        raw = text.encode(errors="backslashreplace")
        spans = self._spans(raw)
        return _replace(raw, spans).decode(errors="replace") if spans else text

    def data(self, value: Any) -> Any:
        """A JSON value with every string redacted, keys too."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.data(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        return value

    def find(self, raw: bytes) -> str | None:
        """The name of the first secret in `raw`."""
        return next((span.name for span in self._spans(raw)), None)

    def stream(self) -> "Stream":
        return Stream(self)

    def _spans(self, raw: bytes) -> list[_Span]:
        """In order, with overlapping ones joined."""
        spans: list[_Span] = []
        for span in sorted(
            [*self._declared(raw), *map(_Span._make, tokens_in(raw))], key=lambda span: span.start
        ):
            if spans and span.start < spans[-1].end:
                spans[-1] = spans[-1]._replace(end=max(span.end, spans[-1].end))
            else:
                spans.append(span)
        return spans

    def _declared(self, raw: bytes) -> Iterator[_Span]:
        joined = raw.translate(None, _BREAKS) if self._needles else b""
        place = None
        for needle, name in self._needles.items():
            start = joined.find(needle)
            while start >= 0:
                place = place or _places_in(raw)
                yield _Span(place(start), place(start + len(needle) - 1) + 1, name)
                start = joined.find(needle, start + len(needle))

    def _unfinished(self, raw: bytes) -> int:
        """Where a secret may have begun that the next bytes could complete."""
        offset = max(0, len(raw) - self.reach)
        joined = raw[offset:].translate(None, _BREAKS) if self._needles else b""
        earliest = len(joined)
        for needle in self._needles:
            start = joined.find(needle[:1], max(0, len(joined) - len(needle) + 1), earliest)
            while start >= 0 and not needle.startswith(joined[start:]):
                start = joined.find(needle[:1], start + 1, earliest)
            earliest = start if start >= 0 else earliest
        return offset + _places_in(raw[offset:])(earliest) if earliest < len(joined) else len(raw)


class Stream:
    """Redacts bytes that arrive in pieces. It holds back what is not yet decided, mostly one line."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held = bytearray()
        self.found = False  # whether anything was replaced

    def feed(self, data: bytes) -> bytes:
        self._held += data
        reach = self._redactor.reach
        if b"\n" not in data and len(self._held) < 4 * reach:
            return b""
        raw = bytes(self._held)
        spans = self._redactor._spans(raw)
        cut = raw.rfind(b"\n", 0, self._redactor._unfinished(raw)) + 1
        for span in reversed(spans):
            if span.start < cut <= span.end:  # it may go on
                cut = raw.rfind(b"\n", 0, span.start) + 1
        if len(raw) - cut >= 4 * reach:  # a line too long to hold; what lies this far back is decided
            cut = len(raw) - 2 * reach
            near = (span.end for span in spans if span.start - LONGEST_LEAD < cut)
            cut = max(cut, max(near, default=0))
        return self._release(raw[:cut], [span for span in spans if span.end <= cut])

    def finish(self) -> bytes:
        raw = bytes(self._held)
        return self._release(raw, self._redactor._spans(raw))

    def _release(self, raw: bytes, spans: list[_Span]) -> bytes:
        del self._held[: len(raw)]
        self.found = self.found or bool(spans)
        return _replace(raw, spans)


def redactor_for(envelope: Envelope) -> Redactor:
    return Redactor({name: os.environ[name] for name in envelope.secret_names if name in os.environ})


def without_likely_secrets(line: str) -> str:
    """An agent's shell line may quote a secret that no task declares."""
    import re

    from sandbox.host.secrets import secret_positions

    pieces = re.split(r"(\s+)", Redactor({}).text(line))
    for position in secret_positions(tuple(pieces[::2])):
        pieces[2 * position] = "[redacted]"
    return "".join(pieces)


def _replace(raw: bytes, spans: list[_Span]) -> bytes:
    pieces, position = [], 0
    for span in spans:
        pieces += [raw[position : span.start], f"[redacted:{span.name}]".encode()]
        position = span.end
    return b"".join([*pieces, raw[position:]])


def _places_in(raw: bytes) -> Callable[[int], int]:
    """From an index into `raw` without its line breaks to the index into `raw`."""
    import re
    from bisect import bisect_right

    breaks = [match.start() - count for count, match in enumerate(re.finditer(rb"[\r\n]", raw))]
    return lambda index: index + bisect_right(breaks, index)
