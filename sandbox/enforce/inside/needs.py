"""List the files that this interpreter needs to run a keeper. Writes them to stdout, marshalled."""

import ctypes
import importlib
import marshal
import sys
from typing import Any

_AT_BASE = 7  # where the dynamic loader lies in memory


class _Loaded(ctypes.Structure):
    """The start of struct dl_phdr_info."""

    _fields_ = (("address", ctypes.c_ulong), ("name", ctypes.c_char_p))


def main() -> None:
    for module in ("inside.keeper", "inside.session", "inside.supervisor"):
        importlib.import_module(module)
    libc = ctypes.CDLL(None)
    libc.getauxval.restype = ctypes.c_ulong
    loaded: dict[int, bytes] = {}

    def note(entry: Any, size: int, data: None) -> int:
        loaded[entry.contents.address] = entry.contents.name or b""
        return 0

    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(_Loaded), ctypes.c_size_t, ctypes.c_void_p)
    libc.dl_iterate_phdr(callback(note), None)
    loader = loaded.get(libc.getauxval(_AT_BASE), b"")
    # The last entry of the path is sbx's own.
    marshal.dump((sys.path[:-1], list(loaded.values()), loader), sys.stdout.buffer)
