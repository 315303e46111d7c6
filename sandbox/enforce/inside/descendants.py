"""Find and signal every process that a keeper's command has started."""

import posix as os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection


def signal_all(number: int, *, is_init: bool) -> None:
    # For the first process of a PID namespace, -1 means everyone else in it.
    signal_each([-1] if is_init and os.getpid() == 1 else descendants(), number)


def signal_each(pids: "Collection[int]", number: int) -> bool:
    """Returns whether there were any."""
    for pid in pids:
        try:
            os.kill(pid, number)
        except ProcessLookupError:
            continue
    return bool(pids)


def is_any_busy() -> bool:
    """Whether one runs, waits for a processor, or waits for the disk."""
    return not {b"R", b"D"}.isdisjoint(descendants().values())


def descendants(sparing: "Collection[int]" = ()) -> dict[int, bytes]:
    """Each with its state. The children in `sparing` are left out, with theirs."""
    children: dict[int, list[int]] = {}
    states = {}
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        try:
            states[pid], parent = stat_fields(pid)[:2]
        except (OSError, ValueError):
            continue
        children.setdefault(int(parent), []).append(pid)
    found = [pid for pid in children.pop(os.getpid(), []) if pid not in sparing]
    for pid in found:
        found += children.pop(pid, [])
    return {pid: states[pid] for pid in found}


def stat_fields(process: int | str) -> list[bytes]:
    """Those of /proc/PROCESS/stat from the state on. The name before it can hold anything."""
    with open(f"/proc/{process}/stat", "rb", buffering=0) as file:
        return file.read().rpartition(b")")[2].split()
