"""Tokens of a known shape. Every run looks for them in its records, mostly without importing `re`."""

from sandbox.host.lean import Iterator

_START = rb"(?<![A-Za-z0-9])"
_KEY_BODY = rb"(?:[A-Za-z0-9+/=:,\s\\]|-(?!-))"
_AWS_VALUE = rb"[\"' :=]{1,8}(?P<secret>[A-Za-z0-9/+]{40})"
_NO_PLACEHOLDER = rb"(?!(?:%s|\$[A-Z_]+|\*+|(?i:pass|password))@)"
# Each shape has a substring that it must hold, so that ordinary text compiles no expression.
_PREFIXED = (  # here it is how the token starts
    *(("github-token", b"gh%c_" % kind, rb"gh%c_[A-Za-z0-9]{36,255}" % kind) for kind in b"pousr"),
    ("github-token", b"github_pat_", rb"github_pat_\w{22,255}"),
    ("gitlab-token", b"glpat-", rb"glpat-[\w.-]{20,255}"),
    ("npm-token", b"npm_", rb"npm_[A-Za-z0-9]{36,255}"),
    ("pypi-token", b"pypi-AgE", rb"pypi-AgE[\w-]{50,4096}"),
    ("aws-key-id", b"AKIA", rb"AKIA[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("hugging-face-token", b"hf_", _START + rb"hf_[A-Za-z0-9]{34,255}"),
    ("google-key", b"AIza", _START + rb"AIza[\w-]{35}"),
    ("slack-token", b"xox", rb"xox[abeprs]-[A-Za-z0-9-]{10,255}"),
    *(("stripe-key", b"%ck_live_" % kind, rb"%ck_live_[A-Za-z0-9]{16,255}" % kind) for kind in b"rs"),
    ("api-key", b"sk-", _START + rb"sk-(?:(?:ant|proj|svcacct|admin)-[\w-]{20,512}|[A-Za-z0-9]{32,512})"),
)
_SHAPES = (
    *_PREFIXED,
    ("aws-key-id", b"ASIA", rb"ASIA[A-Z0-9]{16}(?![A-Za-z0-9])"),
    *(
        ("aws-secret-key", name, name + _AWS_VALUE)
        for name in (b"secret_access_key", b"SECRET_ACCESS_KEY", b"SecretAccessKey")
    ),
    ("jwt", b".eyJ", _START + rb"eyJ[\w-]{8,1024}+\.eyJ[\w-]{8,8192}+\.[\w-]{0,2048}"),
    ("bearer-token", b"earer ", rb"(?<=[Bb]earer )(?=[\w.~+/-]{0,64}\d)[\w.~+/-]{20,8192}=*"),
    (
        "authorization",
        b"uthorization: ",
        rb"uthorization: (?i:basic|bearer|token) (?P<secret>[\w.~+/-]{16,8192}=*)",
    ),
    (
        "url-password",
        b"://",
        rb"://[^\s:/@\"'<>]{0,255}+:" + _NO_PLACEHOLDER + rb"(?P<secret>[\w.~%!$&*+,;=:-]{1,1024}+)@",
    ),
    (
        "private-key",
        b"PRIVATE KEY",
        rb"-----BEGIN[A-Z ]{0,20} PRIVATE KEY(?: BLOCK)?-----"
        rb"(?:%b{32,16000}(?:-----END[A-Z ]{1,40}-----)?|%b{0,32}\Z)" % (_KEY_BODY, _KEY_BODY),
    ),
)
LONGEST_SHAPE = 1 << 14
LONGEST_LEAD = 512  # what must come before a match, such as `Bearer `
PREFIXES = b"|".join(prefix for _, prefix, _ in _PREFIXED).decode()


def may_hold_token(raw: bytes) -> bool:
    return any(hint in raw for _, hint, _ in _SHAPES)


def tokens_in(raw: bytes) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each token of a known shape. Sure enough to redact."""
    for kind, hint, pattern in _SHAPES:
        if hint in raw:
            import re

            for match in re.finditer(pattern, raw):
                yield *match.span(match.lastgroup or 0), kind
