"""A package manager's settings file, without its tokens."""

import re

_SETTING = re.compile(
    rb"(?i)^[^=\n]*?(auth(?!or)|token|passw|secret|credential|[\W_]key\b|^key\b|apikey)[^=\n]*?[=:\s]"
)
_USER_INFO = re.compile(rb"(?<=://)[^/\s@]+@")


def without_credentials(content: bytes) -> bytes:
    lines = content.splitlines(keepends=True)
    # Comments go too: that is where old tokens are left.
    kept = (
        line
        for line in lines
        if not line.lstrip().startswith((b"#", b";")) and not _SETTING.match(line[:500])
    )
    return b"".join(_USER_INFO.sub(b"", line) for line in kept)
