"""The bytecode of sbx's modules in one file, since finding and reading each one's takes a tenth of a launch.

The file lies among the package's own .pyc files, is trusted as they are, and is written only where they can
be. A module whose source has changed is loaded as usual, so without the file sbx is only slower.

It holds the size of an index, the index, and the code.
"""

import marshal
import mmap
import os
import sys
from _frozen_importlib import ModuleSpec  # `importlib` would import `warnings`
from _frozen_importlib_external import MAGIC_NUMBER, SourceFileLoader, cache_from_source
from types import CodeType

_HERE = os.path.dirname(__file__)
_PATH = cache_from_source(f"{_HERE}/all-modules.py")
# Where each package lies. Those of the standard library are the ones that every launch needs.
_PLACES = {"sandbox": os.path.dirname(os.path.dirname(_HERE))} | dict.fromkeys(
    ("collections", "contextlib", "functools", "keyword", "operator", "reprlib"), os.path.dirname(os.__file__)
)

Stamp = tuple[bytes, int, int, int]  # the bytecode's version; the source's inode, size and ctime


class Bundle:
    """A finder, for sys.meta_path."""

    def __init__(self) -> None:
        self._index: dict[str, tuple[Stamp, int, int]] = {}  # by source, with where its code starts and ends
        self._added: dict[str, tuple[Stamp, CodeType]] = {}
        try:
            with open(_PATH, "rb", buffering=0) as file:
                content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            self._code = content[4 + int.from_bytes(content[:4]) :]
            self._index = marshal.loads(content[4:])
        except (OSError, EOFError, ValueError):
            pass

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not (place := _PLACES.get(name.partition(".")[0])):
            return None
        stem = f"{place}/{name.replace('.', '/')}"
        for source, inner in ((f"{stem}.py", None), (f"{stem}/__init__.py", [stem])):
            if os.access(source, os.F_OK):
                spec = ModuleSpec(name, _Loader(self, name, source), origin=source)
                spec.has_location, spec.cached, spec.submodule_search_locations = True, _PATH, inner
                return spec
        return None

    def code_of(self, name: str, source: str) -> CodeType | None:
        status = os.stat(source)
        stamp = MAGIC_NUMBER, status.st_ino, status.st_size, status.st_ctime_ns
        known, start, end = self._index.get(source, (None, 0, 0))
        try:
            if known == stamp and isinstance(code := marshal.loads(self._code[start:end]), CodeType):
                return code
        except (EOFError, ValueError):
            pass  # a power cut
        if loaded := SourceFileLoader(name, source).get_code(name):
            self._added[source] = stamp, loaded
        return loaded

    def save(self) -> None:
        """With the modules that it lacked, if there were any."""
        if not self._added or sys.dont_write_bytecode:
            return
        try:
            with open(draft := f"{_PATH}.{os.urandom(6).hex()}", "xb", opener=_for_its_owner) as file:
                file.writelines(self._pieces())
            os.replace(draft, _PATH)
        except OSError:
            if os.path.exists(draft):
                os.unlink(draft)

    def _pieces(self) -> list[bytes]:
        modules = {source: (it[0], bytes(self._code[it[1] : it[2]])) for source, it in self._index.items()}
        modules |= {source: (stamp, marshal.dumps(code)) for source, (stamp, code) in self._added.items()}
        index, end = {}, 0
        for source, (stamp, code) in modules.items():
            index[source] = stamp, end, (end := end + len(code))
        head = marshal.dumps(index)
        return [len(head).to_bytes(4), head, *(code for _, code in modules.values())]


def _for_its_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o644)  # whatever the umask, nobody else may change it


class _Loader(SourceFileLoader):
    def __init__(self, bundle: Bundle, name: str, source: str) -> None:
        super().__init__(name, source)
        self._bundle = bundle

    def get_code(self, fullname: str) -> CodeType | None:
        return self._bundle.code_of(fullname, self.path)
