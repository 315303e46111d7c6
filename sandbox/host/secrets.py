"""Whether a text, a name or a file looks like a secret. No expression is compiled until it is used."""

import os
import re
from collections.abc import Iterator

from sandbox.host.files import read_small
from sandbox.host.tokens import PREFIXES, tokens_in

_NEARLY_A_SHAPE = (
    rf"://[^/\s@]*:[^/\s@]*@|https?://[^/\s@]+@|(?i:\bbearer\s+\S)|PRIVATE KEY"
    rf"|\b({PREFIXES}|[sr]k_test_|eyJ)[\w.-]{{12}}"
)
_LONG_WORD = r"[A-Za-z0-9]{20,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_SETTING = r"([\w-]{1,80})[\"']?\s*[=:]\s*(?!//)\S"
_LONGEST_PLAIN_VALUE = 4096

# The words in a secret's name, from the sure ones to the doubtful ones.
_SURE = r"token|secret|passw(or)?d|passphrase|api_?key|_auth(?!or)|authident"
_LIKELY = rf"{_SURE}|auth(?!or)|authorization|bearer|credentials?"
_POSSIBLE = rf"{_LIKELY}|passw|authoriz|cookie|(^|[\W_])(keys?|pat|pwd|pass|dsn)($|[\W_])"

IN_HOME = (
    *(".ssh", ".aws", ".azure", ".gnupg", ".kube", ".netrc", ".npmrc", ".pypirc", ".git-credentials"),
    *(".docker/config.json", ".config/gh", ".config/gcloud", ".cargo/credentials.toml"),
    *(".claude/.credentials.json", ".codex/auth.json"),
)
IN_SYSTEM = ("/etc/shadow", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private", "/run/secrets")
_BY_NAME = (
    r"(?i)id_(rsa|dsa|ecdsa|ed25519)(_sk)?|\.(netrc|pgpass|pypirc|git-credentials|htpasswd)"
    r"|.*\.(p12|pfx|jks|keystore|ppk|tfstate(\.backup)?)|master\.key|\.dev\.vars|\.vault[_-]pass(word)?(\.txt)?"
    r"|\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt|env))?"
)
_IN_SECRETS_DIRECTORY = r"(?i)(^|/)\.?(secrets|credentials)/(?!.*(\.md|\.gitkeep|\.gitignore)$)"
_BY_PLACE = r"(^|/)\.(docker/config\.json|kube/config)$"
_BY_CONTENT = (
    r"(?i).*\.(pem|p8|env|tfvars)|.*[._-](key|rsa|ed25519)|\.(npmrc|yarnrc(\.yml)?|mcp\.json|sentryclirc)"
    r"|\.env(?!.*(example|sample|template|dist)$).*|.*(service.?account|key).*\.json|auth\.json|kubeconfig"
)


def is_secret_name(name: str) -> bool:
    """For a variable or an option. Errs towards yes."""
    return bool(re.search(_POSSIBLE, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name), re.IGNORECASE))


def is_secret_setting(key: str) -> bool:
    """Only the end of a key counts, since a host or a scope comes first, as in `@auth0:registry`."""
    return bool(re.search(rf"({_LIKELY}|key)(\[\])?$", key, re.IGNORECASE))


def is_secret_in_git(text: str) -> bool:
    """For a key, a comment or a script in git's settings, whose keys run words together, as in `smtppass`."""
    return bool(re.search(f"{_SURE}|pass|extraheader", text, re.IGNORECASE))


def mentions_secret(text: str) -> bool:
    """If not, the text has no secret setting and no login in a URL."""
    return bool(re.search(rf"{_LIKELY}|auth|passw|key|://\S*@", text, re.IGNORECASE))


def without_logins(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def looks_secret(text: str) -> bool:
    """Errs towards yes: a token's prefix, a password in a URL, `key=...`, or a long random word."""
    return (
        len(text) > _LONGEST_PLAIN_VALUE
        or bool(re.search(_NEARLY_A_SHAPE, text))
        or any(tokens_in(text.encode(errors="replace")))
        or any(map(is_secret_name, re.findall(_SETTING, text)))
        or any(len(re.findall(r"[0-9]+", word)) > 1 for word in re.findall(_LONG_WORD, text))
    )


def secret_positions(words: tuple[str, ...]) -> Iterator[int]:
    """The words of a command that may hold a secret, by themselves or as the value of an option."""
    for position, word in enumerate(words):
        pieces = [*words[max(position - 1, 0) : position], *word.split()]
        follows_option = any(
            re.fullmatch(r"-[\w-]+", option) and is_secret_name(option) and not value.startswith("-")
            for option, value in zip(pieces, pieces[1:], strict=False)  # noqa: RUF007
        )
        if follows_option or looks_secret(word):
            yield position


def is_secret_file(directory: str, path: str) -> bool:
    """Judged by its path in `directory` and, where the name leaves doubt, by its content."""
    name = os.path.basename(path)
    if re.fullmatch(_BY_NAME, name) or re.search(f"{_IN_SECRETS_DIRECTORY}|{_BY_PLACE}", path):
        return True
    is_doubtful = re.fullmatch(_BY_CONTENT, name) or "/.ssh/" in f"/{path}"
    content = read_small(f"{directory}/{path}") if is_doubtful else None
    assigned = rf"PRIVATE KEY-----|(?i:({_SURE})(_key)?[\"']?[ \t]*[=:][ \t]*[\"']?[\w+/-]{{8}})".encode()
    return bool(content and (re.search(assigned, content) or any(tokens_in(content))))
