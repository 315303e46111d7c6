"""The two forms in which records are JSON. Both are ASCII, so any file name survives them."""

import json


def compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def indented(value: object) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"
