"""A keeper gets its code from sbx, compiled, on its stdin. To find and read each module takes it longer."""

import marshal
import sys
from _frozen_importlib_external import SourceFileLoader

from sandbox.enforce.base import INSIDE, bare_python
from sandbox.host.cache import cached, code_beside
from sandbox.host.lean import Any, Sequence, cache

# Each comes after those that it imports. A keeper imports any other from inside/, if its run needs it.
_LINUX = ("kernel", "mounts", "confine") if sys.platform == "linux" else ()
_MODULES = ("channel", "descendants", *_LINUX, "children", "keeper")
_START = (
    "import marshal, sys; first, rest = marshal.loads(marshal.load(sys.stdin.buffer)); "
    "exec(first); start_keeper(rest)"
)


def keeper_program(*, python: Sequence[str] = (), directory: str = INSIDE) -> list[str]:
    """The argv of an interpreter that waits for `keeper_code`."""
    return [*bare_python(python), "-c", _START, directory]


@cache
def keeper_code() -> bytes:
    return cached(("keeper's code", code_beside(__file__), code_beside(f"{INSIDE}/")), _compile)


def _compile() -> bytes:
    def code_of(name: str) -> Any:
        return SourceFileLoader(name, f"{INSIDE}/{name}.py").get_code(name)

    both = code_of("start"), {name: code_of(name) for name in _MODULES}
    return marshal.dumps(marshal.dumps(both))  # from a stream, only bytes are read in one piece
