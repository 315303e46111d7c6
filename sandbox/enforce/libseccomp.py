"""Compile seccomp rules with libseccomp. A warm launch finds the result in the cache."""

from ctypes import util
from typing import Any

from sandbox.enforce.inside import kernel
from sandbox.host.errors import SbxError
from sandbox.plan.model import CallRule
from sandbox.plan.syscalls import POSITIVE, PRETENDED, SUPERVISED

# Newer than many a libseccomp. Their numbers are the same on every architecture.
_NUMBERS = {"fchmodat2": 452, "setxattrat": 463, "removexattrat": 466, "file_setattr": 469}
_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC
_BINARY_TREE = 2  # the kernel loads it in half the time of a list
_SONAMES = {"seccomp": "libseccomp.so.2", "c": "libc.so.6"}


def _library() -> Any:
    # pyseccomp asks find_library, which needs ldconfig or a compiler. The loader needs only the names.
    find_library, util.find_library = util.find_library, lambda name: _SONAMES.get(name) or find_library(name)
    try:
        import pyseccomp
    except (ImportError, OSError, RuntimeError) as error:
        raise SbxError(
            f"libseccomp cannot be loaded: {error}", "Install libseccomp2 (or libseccomp)."
        ) from None
    finally:
        util.find_library = find_library
    return pyseccomp


def _for_libseccomp(rule: CallRule) -> list[CallRule]:
    """It can test an argument only once in a rule, so POSITIVE goes bit by bit, with the sign clear."""
    match rule.conditions:
        case [(at, how, _, _)] if how == POSITIVE:
            bits = (1 << bit for bit in range(31))
            return [rule._replace(conditions=((at, "MASKED_EQ", 1 << 31 | bit, bit),)) for bit in bits]
    return [rule]


def compile_rules(rules: tuple[CallRule, ...]) -> tuple[bytes, dict[int, str], int]:
    """The fields of seccomp.Filter."""
    seccomp = _library()

    def number_of(name: str) -> int:
        """Below -1 for a call that this architecture lacks."""
        number = _NUMBERS.get(name) or int(seccomp.resolve_syscall(seccomp.Arch.NATIVE, name))
        if number == -1:
            raise SbxError(f"this libseccomp does not know the call {name}", "Install version 2.5 or later.")
        return number

    compiled = seccomp.SyscallFilter(seccomp.ALLOW)
    calls: dict[int, str] = {}
    for name, code, conditions in (plain for rule in rules for plain in _for_libseccomp(rule)):
        if (number := number_of(name)) >= 0:
            tests = (seccomp.Arg(at, getattr(seccomp, how), *operands) for at, how, *operands in conditions)
            action = seccomp.NOTIFY if code == SUPERVISED else seccomp.ERRNO(0 if code == PRETENDED else code)
            compiled.add_rule(action, number, *tests)
            calls |= {number: name} if code == SUPERVISED else {}
    # Only now is the library known to be 2.5 or later. Before 2.5.4, an empty tree refuses every call.
    if rules:
        compiled.set_attr(seccomp.Attr.CTL_OPTIMIZE, _BINARY_TREE)
    # Not every Python has os.memfd_create.
    with open(kernel.call("syscall", number_of("memfd_create"), b"bpf", _CLOSE_ON_EXEC), "w+b") as file:
        compiled.export_bpf(file)
        file.seek(0)
        return file.read(), calls, number_of("seccomp")
