"""Programs that a bare interpreter runs between sbx and the command.

They import the standard library and each other only, and little of it: each launch waits for them. So those
that every launch needs take the C modules behind `os`, `signal`, `socket`, `stat`, `struct` and `ctypes`.
"""

import sys
from _frozen_importlib_external import SourceFileLoader

# Each comes after those that it imports.
_LINUX = ("kernel", "mounts", "confine") if sys.platform == "linux" else ()
_KEEPER = ("channel", "children", "descendants", *_LINUX, "keeper")


def run(program: str) -> None:
    """The keeper's modules are loaded by name, since the search that `import` makes would take longer."""
    for name in _KEEPER if program == "keeper" else (program,):
        module = sys.modules[f"{__name__}.{name}"] = globals()[name] = type(sys)(f"{__name__}.{name}")
        module.__package__ = __name__
        loader = SourceFileLoader(module.__name__, f"{__path__[0]}/{name}.py")
        loader.exec_module(module)
    module.main()
