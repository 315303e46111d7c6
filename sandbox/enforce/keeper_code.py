"""A keeper gets its code from sbx, compiled, on its stdin. To find and read each module takes it longer."""

import marshal
import os
import sys
from _frozen_importlib_external import SourceFileLoader

from sandbox.enforce.base import INSIDE, VERSION, bare_python
from sandbox.host.cache import cached
from sandbox.host.files import signature
from sandbox.host.lean import Sequence, cache

# Each comes after those that it imports. A keeper imports any other from inside/, if its run needs it.
_LINUX = ("kernel", "mounts", "confine") if sys.platform == "linux" else ()
_MODULES = ("channel", "descendants", *_LINUX, "children", "keeper")
_SOURCES = {name: f"{INSIDE}/{name}.py" for name in ("start", *_MODULES)}
_START = (
    f"import marshal, sys; sys.hexversion >> 16 == {sys.hexversion >> 16} or "
    f"sys.exit('the Python that sbx was installed with is no longer {VERSION}; reinstall sbx'); "
    "first, rest = marshal.loads(marshal.load(sys.stdin.buffer)); exec(first); start_keeper(rest)"
)


def keeper_program(*, python: Sequence[str] = (), directory: str = INSIDE) -> list[str]:
    """The argv of an interpreter that waits for `keeper_code`."""
    return [*bare_python(python), "-c", _START, directory]


@cache
def keeper_code() -> bytes:
    stamps = [signature(os.stat(path)) for path in (__file__, *_SOURCES.values())]
    return cached(("keeper's code", stamps), _compile)


def _compile() -> bytes:
    code = {name: SourceFileLoader(name, path).get_code(name) for name, path in _SOURCES.items()}
    return marshal.dumps(marshal.dumps((code.pop("start"), code)))  # only bytes are read in one piece
