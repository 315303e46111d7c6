"""The ways in which programs commonly print a secret."""

import base64
import json
import os
import re
from string import ascii_letters, digits

_SHORTEST_ENCODED = 6  # a shorter piece of base64 or hex would be found everywhere
_UNRESERVED = f"{ascii_letters}{digits}_.~-".encode()
_URL_SAFE = (b"", b"/", b"*", b"!*'()", b"!*'();/?:@&=+$,#")  # what one encoder or another leaves as it is


def spellings_of(value: str) -> set[bytes]:
    raw = os.fsencode(value.strip())
    plain = {raw, *_quoted(raw), *_in_markup(raw), *_in_urls(raw)}
    return plain | {form for form in _encoded(raw) if len(form) >= _SHORTEST_ENCODED}


def _quoted(raw: bytes) -> set[bytes]:
    """In a string of a shell, of Python or of JSON, where PHP escapes `/` and Go escapes markup."""
    text = os.fsdecode(raw)
    forms = {text.replace("'", "'\"'\"'"), repr(text)[1:-1]}
    for ascii_only in (True, False):
        escaped = json.dumps(text, ensure_ascii=ascii_only)[1:-1]
        forms |= {escaped, escaped.replace("/", "\\/")}
        forms.add(re.sub("[&<>]", lambda match: f"\\u{ord(match[0]):04x}", escaped))
    return {form.encode(errors="backslashreplace") for form in forms}


def _in_markup(raw: bytes) -> set[bytes]:
    text = raw.replace(b"&", b"&amp;").replace(b"<", b"&lt;").replace(b">", b"&gt;")
    attribute = text.replace(b'"', b"&quot;")
    return {text, *(attribute.replace(b"'", quote) for quote in (b"'", b"&apos;", b"&#39;", b"&#x27;"))}


def _in_urls(raw: bytes) -> set[bytes]:
    forms = set()
    for kept in (b"", *(_UNRESERVED + safe for safe in _URL_SAFE)):
        for escape in (b"%%%02X", b"%%%02x"):
            url = b"".join(b"%c" % byte if byte in kept else escape % byte for byte in raw)
            forms |= {url, url.replace(b"%20", b"+")}
    return forms


def _encoded(raw: bytes) -> set[bytes]:
    forms = {raw.hex().encode(), raw.hex().upper().encode()}
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        forms.add(encode(raw))
        # Inside a longer text a secret begins at one of three offsets, and its edges mix with its neighbours.
        for shift, mixed in ((0, 0), (1, 2), (2, 3)):
            forms.add(encode(bytes(shift) + raw)[mixed : (shift + len(raw)) * 4 // 3])
    return forms
