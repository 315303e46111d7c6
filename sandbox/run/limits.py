"""Hold a sandbox's whole process tree to its `limits`."""

import contextlib
import signal
import threading
import time

from sandbox.enforce.process import Exit, Process
from sandbox.host.errors import LIMIT_REACHED
from sandbox.host.lean import Protocol
from sandbox.host.text import say
from sandbox.policy.model import Limits
from sandbox.run.cgroup import Cgroup, delegated_parent

GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.05
# A command's peak includes the keeper's memory, which it had until its exec. That stays below this.
_LEAST_TELLING_PEAK = 32 << 20


class _Meter(Protocol):
    peak_memory: int

    def exceeded(self, factor: int) -> str | None:
        """The name of a limit that the tree has passed `factor` times over."""

    def close(self) -> None: ...


def limit_mechanism() -> str:
    return "cgroup v2" if delegated_parent() else "psutil"


def describe_limit(name: str, limits: Limits) -> str:
    amounts = {
        "timeout": f"{limits.timeout or 0:g}s",
        "memory": f"{(limits.memory or 0) / 2**20:g}MiB",
        "processes": str(limits.processes),
    }
    return f"the {name} limit ({amounts[name]}) was reached; raise limits.{name} if the task needs more"


class Watch:
    """Start it before `go`: the processes that exist then are sbx's, and are not counted."""

    def __init__(self, process: Process, limits: Limits, deadline: float | None, is_session: bool) -> None:
        self._process = process
        self._deadline = deadline
        self._memory = limits.memory
        is_metered = limits.memory or limits.processes
        self._meter = _open_meter(process.pid, limits, is_session) if is_metered else None
        self.reached: str | None = None
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def _watch(self) -> None:
        try:
            self._wait_for_limit_and_grace()
        except Exception as error:
            say(f"ending the command, since its limits can no longer be checked: {error}")
        self._process.kill()

    def _wait_for_limit_and_grace(self) -> None:
        while not self.reached:
            left = threading.TIMEOUT_MAX if self._deadline is None else self._deadline - time.monotonic()
            if self._ended.wait(min(left, _POLL_SECONDS if self._meter else 3600)):
                return
            overdue = self._deadline is not None and time.monotonic() >= self._deadline
            self.reached = "timeout" if overdue else self._meter.exceeded(1) if self._meter else None
        self._process.send_signal(signal.SIGTERM, everyone=True)
        grace_ends = time.monotonic() + GRACE_SECONDS
        # The grace period is for cleaning up. A tree that keeps growing forfeits it.
        while time.monotonic() < grace_ends and not (self._meter and self._meter.exceeded(2)):
            if self._ended.wait(_POLL_SECONDS):
                return

    def conclude(self, ended: Exit) -> Exit:
        self._ended.set()
        self._thread.join()
        if self._meter:
            self.reached = self.reached or self._meter.exceeded(1)
            if self._memory and ended.peak_memory > max(self._memory, _LEAST_TELLING_PEAK):
                self.reached = self.reached or "memory"  # between two samples
            ended = ended._replace(peak_memory=max(ended.peak_memory, self._meter.peak_memory))
            self._meter.close()
        return ended._replace(status=LIMIT_REACHED, limit=self.reached) if self.reached else ended


def _open_meter(pid: int, limits: Limits, is_session: bool) -> _Meter:
    sampler = _Sampler(pid, limits, is_session)
    if parent := delegated_parent():
        with contextlib.suppress(OSError):
            return _CgroupMeter(Cgroup(parent, limits, sampler.own_pids), limits, sampler)
    return sampler


class _Sampler:
    def __init__(self, pid: int, limits: Limits, is_session: bool) -> None:
        import psutil

        self._gone = psutil.Error
        self._limits = limits
        self._root = psutil.Process(pid)
        self.own_pids = [pid, *(child.pid for child in self._root.children(recursive=True))]
        self._keeper = psutil.Process(self.own_pids[-1]) if is_session else None
        self.peak_memory = 0

    def uncounted(self) -> set[int]:
        """sbx's own. In a session, the keeper's child and that one's children are too."""
        pids = set(self.own_pids)
        with contextlib.suppress(self._gone):
            for spawner in self._keeper.children() if self._keeper else ():
                pids |= {spawner.pid, *(keeper.pid for keeper in spawner.children())}
        return pids

    def exceeded(self, factor: int) -> str | None:
        try:
            everyone, own = self._root.children(recursive=True), self.uncounted()
            tree = [child for child in everyone if child.pid not in own]
        except self._gone:
            return None
        if self._limits.processes and len(tree) > self._limits.processes * factor:
            return "processes"
        if not self._limits.memory:
            return None
        resident = {}
        for process in tree:
            with contextlib.suppress(self._gone):
                resident[process] = process.memory_info().rss
        if sum(resident.values()) > self._limits.memory * factor:
            # Pages that forks share were counted in each. The exact figure is slow to get.
            for process, size in resident.items():
                with contextlib.suppress(self._gone):
                    resident[process] = getattr(process.memory_full_info(), "pss", size)
        self.peak_memory = max(self.peak_memory, sum(resident.values()))
        return "memory" if sum(resident.values()) > self._limits.memory * factor else None

    def close(self) -> None:
        """It holds nothing."""


class _CgroupMeter:
    def __init__(self, cgroup: Cgroup, limits: Limits, sampler: _Sampler) -> None:
        self._cgroup = cgroup
        self._limits = limits
        self._sampler = sampler
        self.peak_memory = 0

    def exceeded(self, factor: int) -> str | None:
        self.peak_memory = self._cgroup.peak_memory()
        most = self._limits.processes
        if most and self._cgroup.process_count() - len(self._sampler.uncounted()) > most * factor:
            return "processes"
        return "memory" if factor == 1 and self._cgroup.ran_out_of_memory() else None

    def close(self) -> None:
        self._cgroup.remove()
