"""Write JSON with the standard library's own C encoder, without the `json` package, which imports `re`.

Every launch writes records. To read JSON, import `json`: its scanner's settings change between versions.
"""

from _json import encode_basestring_ascii as _quoted
from _json import make_encoder


def _refuse(value: object) -> None:
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


_encode = make_encoder(
    markers=None,
    default=_refuse,
    encoder=_quoted,
    indent=None,
    key_separator=":",
    item_separator=",",
    sort_keys=False,
    skipkeys=False,
    allow_nan=True,
)


def compact(value: object) -> str:
    """`json.dumps(value, separators=(",", ":"))`"""
    return "".join(_encode(value, 0))


def indented(value: object, margin: str = "\n") -> str:
    """`json.dumps(value, indent=2)`"""
    if isinstance(value, str):
        return _quoted(value)
    inner = margin + "  "
    if value and isinstance(value, dict):
        items = [f"{inner}{_key(key)}: {indented(item, inner)}" for key, item in value.items()]
        return f"{{{','.join(items)}{margin}}}"
    if value and isinstance(value, (list, tuple)):
        items = [_quoted(item) if type(item) is str else indented(item, inner) for item in value]
        return f"[{inner}{f',{inner}'.join(items)}{margin}]"
    return compact(value)


def _key(key: object) -> str:
    return _quoted(key if isinstance(key, str) else compact(key))
