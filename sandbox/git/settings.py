"""Which of git's settings pass into a run, and which may come out of one. Both are allowlists."""

import re
from collections.abc import Iterable

Settings = list[tuple[str, str]]

# They name no program, file or credential.
_PLAIN = r"""(?x)
    (user|author|committer)\.(name|email)
  | core\.(autocrlf|eol|safecrlf|filemode|symlinks|ignorecase|precomposeunicode|logallrefupdates)
  | branch\..+\.(remote|merge|rebase|pushremote)
  | remote\..+\.(url|pushurl|fetch|tagopt|prune)
"""
# What these run, they run inside. Without its filter, git-crypt's file would be committed in the clear.
_FOR_A_RUN = r"""(?x)
    core\.(hookspath|whitespace|commentchar|quotepath|abbrev)
  | filter\..+\.(clean|smudge|process|required)
  | remote\..+\.(promisor|partialclonefilter)
  | submodule\.(active|.+\.(url|active))
  | init\.defaultbranch | pull\.(rebase|ff) | push\.(default|autosetupremote) | fetch\.prune
  | merge\.(ff|conflictstyle) | rebase\.(autostash|autosquash) | branch\.autosetup(merge|rebase)
  | status\.showuntrackedfiles | diff\.(renames|algorithm) | commit\.cleanup
"""
_LOGIN = re.compile(r"(?i)\b((?!ssh:)[a-z][a-z+]*://)[^/\s]*@|(\bssh://[^/:@\s]*):[^/\s]*(?=@)")
_QUERY = re.compile(r"(?i)(\bhttps?://[^\s?]*)\?[^\s\"]*")
# `ext::` and its like name a program, and a URL that begins with a dash would be read as an option.
_PLAIN_URL = r"(?!.*::)((https?|ssh|git|file)://(?!-)|(?!.*://)[\w./~]).*"


def without_credentials(text: str) -> str:
    """Over HTTP even the user's name can be a token. Over ssh it is needed."""
    return _QUERY.sub(r"\1", _LOGIN.sub(lambda match: match[1] or match[2], text))


def for_a_run(settings: Iterable[tuple[str, str]]) -> Settings:
    return [
        (without_credentials(key), without_credentials(value))
        for key, value in settings
        if re.fullmatch(_PLAIN, key) or re.fullmatch(_FOR_A_RUN, key)
    ]


def plain(settings: Iterable[tuple[str, str]]) -> Settings:
    """Those of a run's own settings that git on the host may be given."""
    return [
        (key, value)
        for key, value in settings
        if re.fullmatch(_PLAIN, key)
        and (not key.endswith(("url", "remote")) or re.fullmatch(_PLAIN_URL, value))
    ]


def is_on(value: str | None) -> bool:
    return (value or "").lower() in ("true", "yes", "on", "1")
