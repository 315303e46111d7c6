"""A sandbox's git: the private directory of `git: write`, or a reader's private index."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable

from sandbox.changes.commits import note_private_repository
from sandbox.changes.keep import unused
from sandbox.enforce.base import Places
from sandbox.enforce.skeleton import Skeleton
from sandbox.git import remotes, settings, unseen
from sandbox.git.exchange import Exchange
from sandbox.git.nested import StandIns
from sandbox.git.private import PrivateRepository
from sandbox.git.program import GitFailed, config_text
from sandbox.git.reader import Reader
from sandbox.git.repository import Repository
from sandbox.git.state import Move, RealRepository
from sandbox.host import files
from sandbox.host.errors import SbxError, describe
from sandbox.host.rundir import GIT_NOTE
from sandbox.host.state import run_records
from sandbox.host.text import say
from sandbox.plan.model import (
    COPIED,
    COVER,
    GIT,
    INDEX,
    MIRROR,
    POINTER,
    PRIVATE,
    PRIVATE_INSIDE,
    SPLIT,
    WHOLE,
    GitView,
    Node,
    Plan,
)
from sandbox.policy.access import NONE, READ, WRITE
from sandbox.records import audit

_SECONDS_BETWEEN_LOOKS = 0.15
_MOST_NAMED = 20


class Reading:
    """One sandbox's view of a repository that it cannot write. A mirror follows the host until `close`."""

    def __init__(self, plan: Plan, view: GitView, places: Places, skeleton: Skeleton) -> None:
        os.makedirs(places.locate(PRIVATE))
        self._mirrors: dict[str, Reader] = {}
        for number, place in enumerate((view.place, *view.submodules)):
            reader = Reader(view.program, place, plan.rules, f"{places.locate(GIT)}/plain{number}")
            if any(mount.source == f"{MIRROR}{number}" for mount in plan.mounts):
                os.mkdir(mirror := places.locate(f"{MIRROR}{number}"))
                for above, name in (os.path.split(mount.target) for mount in plan.mounts):
                    if above == place.directory:
                        os.makedirs(f"{mirror}/{name}", exist_ok=True)
                reader.mirror(mirror)
                self._mirrors[mirror] = reader
                continue
            hides = reader.copy_index(path := places.locate(f"{INDEX}{number}"))
            if number:  # a directory that the skeleton merely links to is the real one
                # In a copy, its core.worktree would lead git to the real tree.
                is_needed = os.path.realpath(copy := skeleton.root + place.top) == copy
            else:
                is_needed = hides or not (view.is_directory and plan.is_rebuilt(f"{place.top}/.git"))
            if is_needed and plan.layout.placement == COPIED:
                _show_index(place, path, f"{places.locate(PRIVATE)}/{number}", skeleton)
        self._ended, self._follower = threading.Event(), threading.Thread(target=self._follow, daemon=True)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are for the command
        self._follower.start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _follow(self) -> None:
        while self._mirrors and not self._ended.wait(_SECONDS_BETWEEN_LOOKS):
            for mirror, reader in self._mirrors.items():
                with contextlib.suppress(OSError):  # the run keeps what it has, until the next look
                    reader.mirror(mirror)

    def close(self) -> None:
        self._ended.set()
        self._follower.join()


def _show_index(place: Repository, path: str, private: str, skeleton: Skeleton) -> None:
    """With no mounts, through the `.git` of the run's copy."""
    marker = f"{place.top}/.git"
    if (origin := skeleton.origins.get(marker)) and origin.node.kind == SPLIT:
        _replace(skeleton, f"{marker}/index", lambda copy: os.rename(path, copy))
        return
    os.mkdir(private)
    os.rename(path, f"{private}/index")
    files.copy_file(f"{place.directory}/HEAD", f"{private}/HEAD")  # git takes no link for it
    is_split = (origin := skeleton.origins.get(place.common)) and origin.node.kind == SPLIT
    common = skeleton.root + place.common if is_split else place.common  # the copy has no credentials
    files.write_atomically(f"{private}/commondir", os.fsencode(f"{common}\n"))
    for name in set(os.listdir(place.directory)) - {*os.listdir(private), "config.worktree"}:
        os.symlink(f"{place.directory}/{name}", f"{private}/{name}")
    _replace(skeleton, marker, lambda copy: os.symlink(private, copy))


def _replace(skeleton: Skeleton, path: str, make: Callable[[str], object], access: str = READ) -> None:
    """Put something of sbx's own in the skeleton, where it will not pass for the command's work.

    Only with no `access` may the command remove it.
    """
    copy = skeleton.root + path
    os.makedirs(os.path.dirname(copy), exist_ok=True)
    with files.writable_directory(os.path.dirname(copy)):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(copy)
        make(copy)
    skeleton.record(Node(path, WHOLE, access, None, None), os.lstat(copy), None)


def _room_for(marker: str, skeleton: Skeleton) -> str | None:
    """The cover of a hidden `.git`, or a new file where a split directory leaves it out."""
    if origin := skeleton.origins.get(marker):
        return skeleton.root + marker if origin.node.kind == COVER else None
    if not (above := skeleton.origins.get(os.path.dirname(marker))) or above.node.kind != SPLIT:
        return None
    _replace(skeleton, marker, _touch, NONE)
    return skeleton.root + marker


class History:
    """What one sandbox does to the repository."""

    def __init__(self, plan: Plan, view: GitView, places: Places, skeleton: Skeleton, run_id: str) -> None:
        self._plan, self._directory = plan, places.locate(GIT)
        self._real = real = RealRepository(view.program, view.place, f"{self._directory}/plain")
        first_index, base = real.keep_index(), real.read_all_but_index()
        private = PrivateRepository(places.locate(PRIVATE), real)
        top, is_copy = view.place.top, plan.layout.placement == COPIED
        targets = {mount.source: mount.target for mount in plan.mounts}
        covered = [
            files.relative_to(path, top)
            for path in (mount.target for mount in plan.mounts)
            if path.startswith(f"{top}/")
            and path != f"{top}/.git"
            and unseen.is_unseen(cursor := plan.rules.at(path))
            if not cursor.may_gain and cursor.access != WRITE
        ]
        seen_at = private.path if is_copy else targets[PRIVATE]
        private.make(
            base,
            plan.rules,
            (targets.get(store, store) for store in view.stores),
            covered,
            plan.search.found,
            StandIns(real, private.path, seen_at, lambda marker: _room_for(marker, skeleton)),
            online=bool(plan.endpoints),
            has_shell=plan.executables is None,
        )
        private.copy_hooks(lambda path: skeleton.root + path if is_copy and plan.is_rebuilt(path) else path)
        self._config = f"{private.path}/config", files.read_small(f"{private.path}/config")

        files.write_atomically(places.locate(POINTER), f"gitdir: {PRIVATE_INSIDE}\n".encode())
        marker = f"{top}/.git"
        if is_copy:
            _replace(skeleton, marker, lambda copy: os.symlink(private.path, copy))
        elif os.path.isdir(skeleton.root + top) and not os.path.lexists(skeleton.root + marker):
            _replace(skeleton, marker, os.mkdir if view.is_directory else _touch)
        author = [pair for pair in real.settings if pair[0] in ("user.name", "user.email")]
        if not os.path.lexists(users := f"{places.home}/.gitconfig"):  # for the run's own repositories
            files.write_atomically(users, config_text(settings.plain(author)))

        self._exchange = Exchange(real, private, base, run_id, first_index)
        self._marks = self._exchange.marks(of_host=False), self._exchange.marks(of_host=True)
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._failure: str | None = None
        self._unanswered: dict[str, str] = {}
        self._view, self._is_live = view, plan.layout.covers
        self._on_landing: Callable[[GitView, dict[str, Move]], None] = lambda view, moves: None
        self._run_id = run_id
        self._note()

    def _note(self) -> None:
        if not self._plan.layout.staged:  # a staged run that is killed applies nothing
            base = self._exchange.base
            note_private_repository(self._directory, self._run_id, self._plan.workspace, self._view, base)

    def begin(self, on_landing: Callable[[GitView, dict[str, Move]], None]) -> None:
        """In the real tree each side sees the other's files at once, so history is kept in step too."""
        self._on_landing = on_landing

        def look() -> None:
            while not self._ended.wait(_SECONDS_BETWEEN_LOOKS):
                self._carry_out(both_ways=True)

        if self._is_live:
            threading.Thread(target=look, daemon=True).start()

    def _carry_out(self, *, both_ways: bool, is_last: bool = False) -> None:
        exchange = self._exchange
        with self._lock:
            if self._ended.is_set() and not is_last:
                return
            landed = dict(exchange.landed)
            try:
                marks = exchange.marks(of_host=False), exchange.marks(of_host=True)
                is_owed = bool(self._failure or exchange.problems)
                if (
                    marks[0] != self._marks[0]
                    or (is_owed and is_last)
                    or (both_ways and marks != self._marks)
                ):
                    self._marks = marks
                    exchange.carry_out(
                        self._plan.rules, self._remote_tips, both_ways=both_ways and not is_last
                    )
                    self._failure = None
                    if not is_last:
                        self._note()
            except (OSError, SbxError) as error:
                failure = describe(error)
                # The run's git may have been half-way through, or hold a lock.
                if failure != self._failure or isinstance(error, FileExistsError):
                    self._failure, self._marks = failure, ([], [])
            if exchange.landed != landed:
                self._on_landing(self._view, exchange.landed)

    def _remote_tips(self) -> list[str]:
        tips = []
        for name, remote in remotes.reachable_remotes(self._real, self._plan.rules, self._reaches).items():
            fields = {"run_id": self._run_id, "task": self._plan.envelope.task_class, "remote": name}
            audit.append(self._plan.workspace, "ls-remote", fields)
            try:
                tips += remotes.tips_of(self._real, remote)
                self._unanswered.pop(name, None)
            except GitFailed as error:
                self._unanswered[name] = settings.without_credentials(error.cause)
        return tips

    def _reaches(self, authority: str, path: str | None) -> bool:
        """As the proxy would decide. Only HTTP has a path."""
        from sandbox.network.access import resolve_host
        from sandbox.network.rules import HostRules, Refused, parse_destination

        for endpoint in self._plan.endpoints:
            with contextlib.suppress(Refused, ValueError):
                hosts, destination = HostRules(endpoint.hosts), parse_destination(authority)
                hosts.check_request(destination, "GET" if path else "CONNECT", path or "")
                if hosts.route(destination, resolve_host):
                    return True
        return False

    def take_the_hosts(self) -> None:
        """Between commands: let the run see what the host has committed."""
        self._carry_out(both_ways=True)

    def sync(self) -> list[str]:
        """While the command runs."""
        self._carry_out(both_ways=self._is_live)
        return self._problems()

    def finish(self, *, withheld: bool) -> list[str]:
        """Once the command is over. Returns what did not reach the real repository, and why."""
        self._ended.set()
        if withheld:
            if self._exchange.marks(of_host=False) != self._marks[0]:
                say("git: the run's changes to history are withheld with its other writes")
            return []
        self._carry_out(both_ways=False, is_last=True)
        for name, cause in self._unanswered.items() if self._exchange.problems else ():
            say(f"git: the remote {name} could not be asked which commits are its own: {cause}")
        with contextlib.suppress(SbxError):
            if stale := self._exchange.stale_files(self._plan.rules):
                names = ", ".join(stale[:_MOST_NAMED]) + (" and more" if stale[_MOST_NAMED:] else "")
                say(f"git: changed in history but not on the disk: {names}. `git restore` updates them")
        if files.read_small(self._config[0]) != self._config[1]:
            say("git: the settings that the run changed ended with it")
        if self._failure:
            kept = unused(f"{run_records(self._plan.workspace, self._run_id)}/kept/git")
            with contextlib.suppress(OSError):
                os.makedirs(kept)
                os.rename(f"{self._directory}/private", f"{kept}/untrusted")
                self._failure += f". Its git directory is kept in {kept}; run no git in it"
        return self._problems()

    def _problems(self) -> list[str]:
        problems = self._exchange.problems
        more = [f"git: and {len(problems) - _MOST_NAMED} more"] if len(problems) > _MOST_NAMED else []
        failure = (
            [f"git: the run's history could not be taken over: {self._failure}"] if self._failure else []
        )
        return [*problems[:_MOST_NAMED], *more, *failure]

    def close(self, *, settled: bool) -> None:
        self._ended.set()
        with self._lock, contextlib.suppress(FileNotFoundError):
            if settled:
                os.unlink(f"{os.path.dirname(self._directory)}/{GIT_NOTE}")


def _touch(path: str) -> None:
    files.write_atomically(path, b"")
