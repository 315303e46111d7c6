"""The Linux calls that Python does not wrap."""

import ctypes
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)

# Calls added since Linux 5.1 have one number on every architecture.
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_LANDLOCK_ASK_VERSION = _LANDLOCK_PATH_BENEATH = 1
_PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 4, 22, 36, 38
_SECCOMP_MODE_FILTER = 2


def call(function: str, *arguments: int | bytes | None) -> int:
    """Call libc, and raise OSError if it fails."""
    converted = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(_libc, function)(*converted)
    if result == -1:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")
    return result


def landlock_abi() -> int:
    try:
        return call("syscall", _LANDLOCK_CREATE_RULESET, None, 0, _LANDLOCK_ASK_VERSION)
    except OSError:
        return 0


def create_ruleset(files: int, network: int, scoped: int) -> int:
    attributes = struct.pack("QQQ", files, network, scoped)
    return call("syscall", _LANDLOCK_CREATE_RULESET, attributes, len(attributes), 0)


def allow_beneath(ruleset: int, descriptor: int, rights: int) -> None:
    call(
        "syscall",
        _LANDLOCK_ADD_RULE,
        ruleset,
        _LANDLOCK_PATH_BENEATH,
        struct.pack("=Qi", rights, descriptor),
        0,
    )


def restrict_self(ruleset: int) -> None:
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)


def load_filter(program: bytes) -> None:
    instructions = ctypes.create_string_buffer(program, len(program))
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    call("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, header, 0, 0)


def forbid_tracing() -> None:
    call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)


def adopt_orphans() -> None:
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
