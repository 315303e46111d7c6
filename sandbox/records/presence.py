"""Which runs of a workspace are going on. Each holds a lock on a file, where the others leave their ids."""

import fcntl
import os

from sandbox.host import lean_contextlib as contextlib
from sandbox.host.files import closing, write_all
from sandbox.host.state import is_locked, locked

_ACTIVE = "active"


class Presence:
    def __init__(self, records: str, run_id: str) -> None:
        """`records` is the workspace's directory in the state directory."""
        directory = f"{records}/{_ACTIVE}"
        with contextlib.suppress(FileExistsError):
            os.mkdir(directory, 0o700)
        self._path = f"{directory}/{run_id}"
        with locked(directory):
            self._earlier = []
            for other in os.listdir(directory):
                with contextlib.suppress(FileNotFoundError):
                    if is_running(records, other):
                        with closing(os.open(f"{directory}/{other}", os.O_WRONLY | os.O_APPEND)) as file:
                            write_all(file, f"{run_id}\n".encode())
                        self._earlier.append(other)
                    else:
                        os.unlink(f"{directory}/{other}")
            self._file = os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o600)
            fcntl.flock(self._file, fcntl.LOCK_EX)

    def overlapping(self) -> list[str]:
        later = os.pread(self._file, os.fstat(self._file).st_size, 0).decode().split()
        return sorted([*self._earlier, *later])

    def close(self) -> None:
        with closing(self._file), contextlib.suppress(OSError):
            os.unlink(self._path)


def is_running(records: str, run_id: str) -> bool:
    return is_locked(f"{records}/{_ACTIVE}/{run_id}")
