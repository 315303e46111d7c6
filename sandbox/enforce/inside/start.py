"""Become a keeper, from the modules that sbx sent (enforce/keeper_code.py)."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType


def start_keeper(modules: "dict[str, CodeType]") -> None:
    package = sys.modules["inside"] = type(sys)("inside")
    package.__path__ = [sys.argv[1]]
    for name, code in modules.items():
        module = sys.modules[f"inside.{name}"] = vars(package)[name] = type(sys)(f"inside.{name}")
        module.__package__ = "inside"
        exec(code, vars(module))
    package.keeper.main()
