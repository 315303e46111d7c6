"""sbx runs a command inside one task's capability envelope, and the kernel enforces it.

The names in `__all__` are the public API. Every module beneath this one is private.
"""

import sys

__version__ = "0.2.0"
__all__ = ["Policy", "Result", "SbxError", "load_policy", "run", "session"]

TYPE_CHECKING = False  # importing `typing` would slow every launch
if TYPE_CHECKING:
    from types import ModuleType

    from sandbox.api import Result, run
    from sandbox.api_session import session
    from sandbox.host.errors import SbxError
    from sandbox.policy.load import load_policy
    from sandbox.policy.model import Policy
else:
    ModuleType = type(sys)

_MODULES = {
    "Policy": "policy.model",
    "Result": "api",
    "SbxError": "host.errors",
    "load_policy": "policy.load",
    "run": "api",
    "session": "api_session",
}


class _Package(ModuleType):
    def __getattr__(self, name: str) -> object:
        """Imported on first use, so that the command line pays only for what it needs."""
        if name not in _MODULES:
            raise AttributeError(f"module 'sandbox' has no attribute '{name}'")
        import importlib

        return getattr(importlib.import_module(f"sandbox.{_MODULES[name]}"), name)

    def __setattr__(self, name: str, value: object) -> None:
        """Importing the folder run/ would otherwise put it in the place of the function `run`."""
        if not (name in _MODULES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
