import base64
import html
import json
import random
from urllib.parse import quote, quote_plus
from xml.sax.saxutils import escape

import pytest
from harness import ok

from sandbox.records.redact import Redactor

VALUE = "p4ss w/rd+&<é>?~-5f1c9e0b7a2d4c68-and-long-enough-to-be-wrapped-by-base64"
RAW = VALUE.encode()
LINES = "first-line-of-key\nsecond-line-of-key\n"
KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "QUJDREVG" * 8 + "\nQUJD\n-----END OPENSSH PRIVATE KEY-----"
TOKENS = [
    "ghp_" + "a1" * 18,
    "github_pat_" + "a1_" * 20,
    "glpat-" + "a1" * 10,
    "npm_" + "a1" * 18,
    "pypi-AgE" + "a1" * 40,
    "AKIA" + "A1" * 8,
    "hf_" + "a" * 34,
    "AIza" + "a" * 35,
    "xoxb-" + "1" * 12 + "-abc",
    "sk_live_" + "a1" * 12,
    "sk-ant-" + "a1" * 20,
    "eyJ" + "a" * 12 + ".eyJ" + "b" * 12 + "." + "c" * 20,
    KEY,
]
REDACTOR = Redactor({"A": VALUE, "B": LINES, "UNSET": ""})


@pytest.mark.parametrize(
    "form",
    [
        *(VALUE, quote(VALUE), quote(VALUE, safe=""), quote_plus(VALUE), escape(VALUE), RAW.hex()),
        *(json.dumps(VALUE)[1:-1], base64.b64encode(RAW).decode(), base64.encodebytes(RAW).decode().strip()),
    ],
)
def test_spellings_of_a_declared_secret(form):
    assert REDACTOR.text(f"<{form}>") == "<[redacted:A]>"


def test_a_secret_as_other_languages_escape_it():
    value = 'it\'s "a/b" & c\\d'
    escaped = json.dumps(value)[1:-1]
    for form in (
        *(repr(value)[1:-1], html.escape(value), value.encode().hex().upper()),
        *(escaped.replace("/", r"\/"), escaped.replace("&", r"\u0026")),
        "".join(f"%{byte:02X}" for byte in value.encode()),
    ):
        assert Redactor({"A": value}).text(form) == "[redacted:A]"


@pytest.mark.parametrize(
    "lead",
    ["Authorization: Basic ", "authorization: bearer ", "AWS_SECRET_ACCESS_KEY=", '"SecretAccessKey": "'],
)
def test_a_value_that_its_label_gives_away(lead):
    assert Redactor({}).text(lead + "abcd" * 10).startswith(f"{lead}[redacted:")


@pytest.mark.parametrize("password", ["%s", "$DB_PASSWORD", "${P}", "****", "password"])
def test_a_placeholder_in_a_url_is_no_secret(password):
    assert Redactor({}).find(f"postgres://user:{password}@db".encode()) is None
    assert Redactor({}).find(b"postgres://user:password1@db") == "url-password"


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
@pytest.mark.parametrize("prefix", [b"", b"u", b"u:", b"user:"])
def test_a_secret_inside_longer_base64(encode, prefix):
    left = REDACTOR.text(encode(prefix + RAW + b"\n").decode())
    assert len(left.replace("[redacted:A]", "")) < 14


@pytest.mark.parametrize("token", TOKENS)
def test_token_shapes(token):
    shown = Redactor({}).text(f"use {token} now")
    assert shown.startswith("use [redacted:")
    assert shown.endswith("] now")


def test_ordinary_text_is_left_alone():
    text = "task-runner-with-a-long-name http://localhost:3000/@vite Bearer authentication é \udcff npm_x"
    assert REDACTOR.text(text) == text
    assert REDACTOR.data({VALUE: [1, None, (VALUE,)]}) == {"[redacted:A]": [1, None, ["[redacted:A]"]]}


def test_however_a_stream_is_split_the_result_is_the_same():
    rng = random.Random(4)
    pieces = [
        VALUE,
        LINES,
        LINES.replace("\n", "\r\n"),
        base64.encodebytes(RAW).decode(),
        VALUE[:9],
        "\n",
        *TOKENS,
    ]
    pieces += ["Bearer " + "a1" * 12, "https://user:hunter2@host/", "plain words\n"]
    for _ in range(150):
        text = " ".join(rng.choices(pieces, k=8))
        stream, rest, out = REDACTOR.stream(), text.encode(), b""
        while rest:
            size = rng.choice([1, 2, 7, 60])
            out, rest = out + stream.feed(rest[:size]), rest[size:]
        assert (out + stream.finish()).decode() == REDACTOR.text(text)


@pytest.mark.parametrize("secret", [VALUE, "Bearer " + "a1" * 12])
def test_a_line_too_long_to_hold_is_redacted_wherever_it_is_cut(secret):
    for shift in range(0, 120, 3):
        text = "." * (2 * REDACTOR.reach - shift) + secret + " " * (2 * REDACTOR.reach + shift - len(secret))
        stream = REDACTOR.stream()
        first = stream.feed(text.encode())
        assert first
        assert (first + stream.finish()).decode() == REDACTOR.text(text)


def test_no_record_holds_a_secret(project, recorded):
    value, token = "planted/secret+7f3a91", TOKENS[0]
    scope = {"evidence": ["command-log.txt", "*.txt", "changed-files.txt"], "command_scope": "sh *"}
    project.policy(secrets="TOKEN", **scope)
    script = f"""printf planted/se; sleep 0.1; printf '\\033[1mcret+7f3a91\\n'; echo "$TOKEN" | base64 >&2
        echo {value} {token} | tee out/{token}.txt"""
    result = recorded(script, env={"TOKEN": value})
    assert f"{value} {token}" in ok(result)
    assert project.exec("echo", value, token, env={"TOKEN": value}).returncode == 126
    records = [*project.state.glob("workspaces/**/*"), *result.directory.iterdir()]
    text = "".join(path.name + path.read_text() for path in records if path.is_file())
    for leak in (value, token, base64.b64encode(value.encode()).decode()):
        assert leak not in text
    assert (result.directory / "command-log.txt").read_text().count("[redacted:TOKEN]") == 4
    assert result.predicate["evidence"][1]["files"][0]["redacted"]
    assert value in (project / f"out/{token}.txt").read_text()
