"""The bytecode of sbx's modules in one file, since finding and reading each one's takes a tenth of a launch.

The file lies among the package's own .pyc files, is trusted as they are, and is written only where they can
be. A module whose source has changed is loaded as usual, so without the file sbx is only slower.

It holds the size of an index, the index, and then each module's stamp and code.
"""

import marshal
import os
import sys
from _frozen_importlib import ModuleSpec  # `importlib` would import `warnings`
from _frozen_importlib_external import MAGIC_NUMBER, SourceFileLoader, cache_from_source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
else:
    CodeType = type((lambda: None).__code__)

_HERE = os.path.dirname(__file__)
_TOP = os.path.dirname(os.path.dirname(_HERE))  # it holds the package
_PATH = cache_from_source(f"{_HERE}/all-modules.py")


class Bundle:
    """A finder, for sys.meta_path."""

    def __init__(self) -> None:
        self._start = 3 + int.from_bytes(_read(0, 3))
        index = _unmarshalled(_read(3, self._start - 3))
        self._index: dict[str, tuple[int, int]] = index if isinstance(index, dict) else {}  # place and size
        self._added: dict[str, tuple[bytes, CodeType]] = {}

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not name.startswith("sandbox."):
            return None
        stem = f"{_TOP}/{name.replace('.', '/')}"
        for source, inner in ((f"{stem}.py", None), (f"{stem}/__init__.py", [stem])):
            try:
                status = os.stat(source)
            except OSError:
                continue
            stamp = b"%b %d %d %d:" % (MAGIC_NUMBER, status.st_ino, status.st_size, status.st_ctime_ns)
            spec = ModuleSpec(name, _Loader(self, name, source, stamp), origin=source)
            spec.has_location, spec.cached, spec.submodule_search_locations = True, _PATH, inner
            return spec
        return None

    def code_of(self, name: str, source: str, stamp: bytes) -> CodeType | None:
        entry = self._entry(source)
        if entry.startswith(stamp) and isinstance(code := _unmarshalled(entry[len(stamp) :]), CodeType):
            return code
        if loaded := SourceFileLoader(name, source).get_code(name):
            self._added[source] = stamp, loaded
        return loaded

    def _entry(self, source: str) -> bytes:
        """If another sbx has replaced the file meanwhile, it will not have the right stamp."""
        place, size = self._index.get(source, (0, 0))
        return _read(self._start + place, size)

    def save(self) -> None:
        """With the modules that it lacked, if there were any."""
        if not self._added or sys.dont_write_bytecode:
            return
        draft = f"{_PATH}.{os.urandom(6).hex()}"
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), "wb") as file:
                file.writelines(Bundle()._pieces_with(self._added))
            os.replace(draft, _PATH)
        except OSError:
            if os.path.exists(draft):
                os.unlink(draft)

    def _pieces_with(self, added: dict[str, tuple[bytes, CodeType]]) -> list[bytes]:
        entries = {source: self._entry(source) for source in self._index}
        entries |= {source: stamp + marshal.dumps(code) for source, (stamp, code) in added.items()}
        index, place = {}, 0
        for source, entry in entries.items():
            index[source] = place, len(entry)
            place += len(entry)
        head = marshal.dumps(index)
        return [len(head).to_bytes(3), head, *entries.values()]


class _Loader(SourceFileLoader):
    def __init__(self, bundle: Bundle, name: str, source: str, stamp: bytes) -> None:
        super().__init__(name, source)
        self._bundle, self._stamp = bundle, stamp

    def get_code(self, fullname: str) -> CodeType | None:
        return self._bundle.code_of(fullname, self.path, self._stamp)


def _read(place: int, size: int) -> bytes:
    """It is opened each time, since a session's daemon closes every descriptor."""
    try:
        file = os.open(_PATH, os.O_RDONLY)
        try:
            return os.pread(file, size, place)
        finally:
            os.close(file)
    except OSError:
        return b""


def _unmarshalled(data: bytes) -> object:
    try:
        return marshal.loads(data)
    except (EOFError, TypeError, ValueError):  # there is no file, or a power cut has damaged it
        return None
