"""A Plan's seccomp rules as BPF."""

import os

from sandbox.host.cache import cached, code_beside
from sandbox.host.files import signature, status_of
from sandbox.host.lean import NamedTuple
from sandbox.plan.model import CallRule


class Filter(NamedTuple):
    program: bytes
    calls: dict[int, str]  # what it sends to the supervisor, by number
    seccomp_call: int


def compile_filter(rules: tuple[CallRule, ...]) -> Filter:
    libraries = status_of("/etc/ld.so.cache")  # it changes when libseccomp does
    inputs = [tuple(rule) for rule in rules], os.uname().machine, libraries and signature(libraries)

    def compute() -> tuple[object, ...]:
        from sandbox.enforce.libseccomp import compile_rules

        return compile_rules(rules)

    return Filter._make(cached(("seccomp", code_beside(__file__), inputs), compute))
