"""JSON as `json.dumps` writes it. Every run writes some, and importing `json` costs more than its records."""

from _json import encode_basestring_ascii as _quote

_WORDS = {
    "None": "null",
    "True": "true",
    "False": "false",
    "nan": "NaN",
    "inf": "Infinity",
    "-inf": "-Infinity",
}


def compact(value: object) -> bytes:
    return _text(value, "", "", ":").encode()


def indented(value: object) -> bytes:
    return _text(value, "\n", "  ", ": ").encode() + b"\n"


def _text(value: object, margin: str, step: str, colon: str) -> str:
    if isinstance(value, str):
        return _quote(value)
    inner = margin + step
    if isinstance(value, dict):
        ends, items = (
            "{}",
            [_quote(str(key)) + colon + _text(value[key], inner, step, colon) for key in value],
        )
    elif isinstance(value, list | tuple):
        ends, items = "[]", [_text(item, inner, step, colon) for item in value]
    elif value is None or isinstance(value, int | float):
        return _WORDS.get(word := str(value), word)
    else:
        raise TypeError(f"a record cannot hold a {type(value).__name__}")
    return f"{ends[0]}{inner}{f',{inner}'.join(items)}{margin}{ends[1]}" if items else ends
