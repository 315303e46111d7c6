"""The files of one run's record. They lie side by side, under names that are safe to copy anywhere."""

import os

from sandbox.host.digest import digest_of
from sandbox.host.files import closing, open_regular, write_all
from sandbox.host.lean import Any, Callable, Iterable

RECEIPT = "receipt.json"
DRAFT = ".receipt.json"  # until the log names it
SIGNATURE = "receipt.json.sig"
MANIFEST = "manifest.json"
DIFF_FILE = "changes.diff"
APPROVAL_FILE = "approval.json"
KEPT = "kept"  # the run's versions of files that were not applied
OWN_NAMES = (RECEIPT, SIGNATURE, MANIFEST, DIFF_FILE, APPROVAL_FILE, "changed-files.txt", "command-log.txt")
MOST_BYTES = 256 << 20  # of one run's evidence


def is_as_described(path: str, described: dict[str, Any]) -> bool:
    """Whether a plain file has the size and digest that a receipt gives it. No link is followed."""
    with open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        return size == described.get("size") and digest_of(file) == described.get("sha256")


class Store:
    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.size = 0
        self._taken = {*OWN_NAMES, KEPT}

    def free_name(self, wish: str, is_free: Callable[[str], bool]) -> str:
        plain = "".join(char if char.isalnum() or char in "._-" else "_" for char in wish)
        stem, suffix = os.path.splitext(plain if plain[0].isalnum() else f"_{plain}")
        stem, suffix = stem[:40], suffix[:16]  # in any script, this fits the 255 bytes of a name
        name, number = stem + suffix, 1
        while name.casefold() in self._taken or not is_free(name):
            number += 1
            name = f"{stem}-{number}{suffix}"
        self._taken.add(name.casefold())
        return name

    def create(self, name: str) -> int:
        return os.open(f"{self.directory}/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)

    def put(self, name: str, pieces: Iterable[bytes]) -> dict[str, Any]:
        """Returns the file's description for the receipt. After an error nothing of it is left."""
        import hashlib

        digest, size = hashlib.sha256(), 0
        with closing(self.create(name)) as descriptor:
            try:
                for piece in pieces:
                    size += len(piece)
                    if self.size + size > MOST_BYTES:
                        raise ValueError(f"the run's evidence would be larger than {MOST_BYTES >> 20} MiB")
                    digest.update(piece)
                    write_all(descriptor, piece)
            except BaseException:
                os.unlink(f"{self.directory}/{name}")
                raise
        self.size += size
        return {"name": name, "size": size, "sha256": digest.hexdigest()}

    def adopt(self, name: str) -> dict[str, Any]:
        """Like `put`, for a file that was written through `create`."""
        with open(f"{self.directory}/{name}", "rb") as file:
            digest = digest_of(file)
            self.size += file.tell()
            return {"name": name, "size": file.tell(), "sha256": digest}
