"""The git directory that a run with `git: write` has in the place of the real one."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping

from sandbox.git import hostile, settings, sparing, unseen
from sandbox.git.nested import StandIns
from sandbox.git.program import lines, make_repository, split
from sandbox.git.repository import Repository
from sandbox.git.state import (
    FILE,
    HEAD,
    STASH,
    SYMBOLIC,
    RealRepository,
    State,
    read_files,
    read_index,
    read_refs,
    write_files,
)
from sandbox.host import files
from sandbox.policy.access import GUARD, KEEP_READ_ONLY, Rules

_USERS_RULES = {"core.excludesfile": ("ignore", "exclude"), "core.attributesfile": ("attributes",) * 2}
_FIXED = [("core.bare", "false"), ("gc.auto", "0"), ("maintenance.auto", "false")]
_FIXED += [("diff.ignoresubmodules", "dirty"), ("fetch.recursesubmodules", "no")]  # they are stand-ins
_LOG_ENTRY = r"(?m)^[0-9a-f]{40,64} [0-9a-f]{40,64} [^\0\n]*> \d+ [-+]\d{4}(?:\t[^\0\n]*)?\n"
_MOST_COMPARED = 100  # branches
_SPARSE = [("core.sparsecheckout", "true"), ("sparse.expectfilesoutsideofpatterns", "true")]


def rule_files(place: Repository, chosen: Mapping[str, str]) -> dict[str, bytes]:
    """The user's and the repository's rules for ignoring files and for attributes, as files in `info`."""
    contents = {}
    folder = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    for key, (default, name) in _USERS_RULES.items():
        users = os.path.join(place.top, os.path.expanduser(chosen.get(key, f"{folder}/git/{default}")))
        paths = (os.path.realpath(users), f"{place.common}/info/{name}")
        contents[f"info/{name}"] = b"".join((files.read_small(path) or b"") + b"\n" for path in paths)
    return contents


class PrivateRepository:
    def __init__(self, path: str, real: RealRepository) -> None:
        self.path, self._real = path, real
        self._room = real.plain.directory
        self._logged: dict[str, list[str]] = {}
        self._logs_read: dict[str, list[str]] = {}
        self._taken: set[str] = set()
        self._index: tuple[object, State] = (None, {})

    def make(
        self,
        state: State,
        rules: Rules,
        stores: Iterable[str],
        covered: Iterable[str],
        found: Iterable[str],
        stand_ins: StandIns,
        *,
        online: bool,
        has_shell: bool,
    ) -> None:
        """`state` lacks the index. `stores` hold the real objects, as the run sees them.

        git is to ignore the `covered` paths, of which it cannot see all. Nested repositories are among
        the restricted names that were `found`.
        """
        real, place = self._real, self._real.place
        # As a sparse checkout, so that a merge or a reset leaves alone what the task cannot write.
        listed, fixed = self._prepare_index(rules)
        closed = unseen.closed_directories(fixed, place.top, rules)
        outside = {closed.get(path.rpartition("/")[0], path) for path in fixed}
        outside.update(
            files.relative_to(rule.path, place.top)
            for rule in rules.having(GUARD, KEEP_READ_ONLY)
            if files.is_within(rule.path, place.top)
            and not rule.is_pattern
            and not os.path.lexists(rule.path)
            if unseen.is_unwritable(cursor := rules.cursor(rule.path)) and not cursor.leads_to_write_scope
        )
        is_sparse = settings.is_on(dict(real.settings).get("core.sparsecheckout"))
        included = files.read_small(f"{place.directory}/info/sparse-checkout") if is_sparse else None
        refs = {key: value for key, value in state.items() if key.startswith("refs/")}
        packed = {ref: value for ref, value in refs.items() if not value.startswith(SYMBOLIC)}
        patterns = "info/sparse-checkout" if is_sparse else sparing.UNWRITABLE
        contents = rule_files(place, dict(real.settings)) | {
            patterns: (included or b"/*") + b"\n" + unseen.patterns(outside, "!"),
            "objects/info/alternates": os.fsencode(lines(stores)),
            "packed-refs": os.fsencode(lines(f"{value} {ref}" for ref, value in packed.items())),
        }
        for path in unseen.submodules(listed, place.top, rules):
            stand_ins.for_submodule(path)
        nested = set(unseen.untracked_repositories(listed, place.top, rules, found))
        known = set(filter(stand_ins.for_clone, nested))
        contents[sparing.NESTED] = unseen.patterns(known)
        contents["info/exclude"] += unseen.patterns([*closed.values(), *covered, *nested - known])
        if shallow := files.read_small(f"{place.common}/shallow"):
            contents["shallow"] = shallow
        for ref, path in self.real_logs(state).items():
            if log := hostile.read(path):
                contents[f"logs/{ref}"] = os.fsencode(settings.without_credentials(os.fsdecode(log)))
        chosen = [*real.format, *settings.for_a_run(real.settings), *_FIXED]
        spares = has_shell and not is_sparse and self._may_meet_unwritable(state, rules, online)
        chosen += _SPARSE if is_sparse or spares else []
        chosen += sparing.settings(stand_ins.seen_at, is_sparse=spares, has_nested=has_shell and bool(known))
        make_repository(self.path, chosen, contents | sparing.FILES)
        self._logged = {ref: self.log_of(ref) for ref in self.real_logs(state)}
        self._place_index()
        self.write({key: value for key, value in state.items() if key not in packed})

    def _may_meet_unwritable(self, state: State, rules: Rules, online: bool) -> bool:
        """Whether the index, a stash, a branch or a fetched one could differ in an unwritable file."""
        real = self._real
        urls = [url for key, url in real.settings if re.fullmatch(r"remote\..+\.url", key)]
        if STASH in state or any(online or ":" not in url or url.startswith("file:") for url in urls):
            return True
        head = state.get(state[HEAD].removeprefix(SYMBOLIC), state[HEAD])
        tips = {tip for ref, tip in state.items() if ref.startswith(("refs/heads/", "refs/remotes/"))}
        pairs = [f"{tip} {head}" for tip in tips - {head} if SYMBOLIC not in tip + head]
        if SYMBOLIC in head or len(pairs) > _MOST_COMPARED:
            return bool(pairs)
        options = ("-r", "-z", "--name-only", "--no-commit-id", "--stdin")
        paths = set(split(real.plain("diff-tree", *options, given=lines(pairs)))) if pairs else set()
        staged = real.index_at(f"{self._room}/index")("diff-index", "--cached", "-z", "--name-only", head)
        paths.update(split(staged))
        return any(
            unseen.is_unwritable(rules.cursor(f"{real.place.top}/{path}", is_file=True)) for path in paths
        )

    def copy_hooks(self, seen_at: Callable[[str], str]) -> None:
        hooks = os.path.realpath(f"{self._real.place.common}/hooks")
        os.mkdir(f"{self.path}/hooks")
        for path in files.paths_in(hooks):
            copy = f"{self.path}/hooks/{os.path.basename(path)}"
            if os.path.islink(path):
                os.symlink(seen_at(os.path.realpath(path)), copy)
            elif os.path.isdir(path):
                shutil.copytree(path, copy, symlinks=True)
            elif not path.endswith(".sample") and os.path.isfile(path):
                shutil.copy(path, copy)

    def real_logs(self, keys: Iterable[str]) -> dict[str, str]:
        """The real reflog of each."""
        place = self._real.place
        names = (key for key in keys if key == HEAD or key.startswith("refs/heads/"))
        return {name: f"{place.directory if name == HEAD else place.common}/logs/{name}" for name in names}

    def _prepare_index(self, rules: Rules) -> tuple[str, list[str]]:
        """A copy of the real one. Returns its listing, and what in it the task cannot write."""
        hostile.write(draft := f"{self._room}/index", None)
        with contextlib.suppress(FileNotFoundError):
            files.copy_file(f"{self._real.place.directory}/index", draft)
        index = self._real.index_at(draft)
        listed = unseen.listing(index)
        fixed = unseen.tracked_where(listed, self._real.place.top, rules, unseen.is_unwritable)
        fixed += unseen.submodules(listed, self._real.place.top, rules)
        if os.path.exists(draft):
            index("update-index", "--no-split-index", "--force-write-index")
        unseen.skip(index, fixed)
        return listed, fixed

    def _place_index(self) -> None:
        with contextlib.suppress(FileNotFoundError), files.parent_of(f"{self.path}/index") as (parent, name):
            os.rename(f"{self._room}/index", name, dst_dir_fd=parent)

    def renew_index(self, rules: Rules) -> None:
        """Give the run the real index, unless it has changed its own since that was read."""
        self._prepare_index(rules)
        with hostile.locked(f"{self.path}/index"):
            if self._index_mark() != self._index[0]:
                raise FileExistsError
            self._place_index()

    def _index_mark(self) -> object:
        status = files.status_of(f"{self.path}/index")
        return files.signature(status) if status else ()

    def read(self) -> State:
        """Its objects are added to the real repository, after the refs are read, so that none is missing."""
        real = self._real
        head = os.fsdecode(hostile.read(f"{self.path}/HEAD", 1 << 20) or b"").removesuffix("\n")
        if not head:
            raise FileNotFoundError(2, "the run has removed its git directory", ".git/HEAD")
        hostile.copy_refs(self.path, real.plain)
        mark, draft = self._index_mark(), f"{self._room}/index"
        if mark != self._index[0]:
            hostile.write(draft, hostile.read(f"{self.path}/index"))
        in_progress = read_files(self.path, self.path)
        logs = [HEAD, *(name.removeprefix("logs/") for name, _ in hostile.walk(self.path, "logs/refs/heads"))]
        self._logs_read = {ref: self.log_of(ref) for ref in logs}
        hostile.take_objects(self.path, real.git, real.format, f"{self._room}/loose", self._taken)
        if mark != self._index[0]:
            self._index = mark, read_index(real.index_at(draft))
        return self._index[1] | read_refs(real.plain) | in_progress | {HEAD: head}

    def write(self, values: Mapping[str, str | None]) -> None:
        write_files(
            self.path, self.path, {key: value for key, value in values.items() if key.startswith(FILE)}
        )
        for key, value in values.items():
            if key == HEAD or key.startswith("refs/"):
                hostile.write(f"{self.path}/{key}", os.fsencode(f"{value}\n") if value else None)

    def follow(self, key: str, old: str | None, new: str | None) -> None:
        """Move a ref as the host did. Raises FileExistsError if the run is moving it too."""
        with hostile.locked(f"{self.path}/{key}"):
            if hostile.read(f"{self.path}/{key}") not in (None, os.fsencode(f"{old}\n")):
                raise FileExistsError
            if new is None:
                with hostile.locked(path := f"{self.path}/packed-refs"):
                    entry = rb"(?m)^\w+ %s\n(\^\w+\n)?" % re.escape(os.fsencode(key))
                    hostile.write(path, re.sub(entry, b"", hostile.read(path) or b""))
            self.write({key: new})

    def log_of(self, ref: str) -> list[str]:
        """The well-formed entries of the run's reflog."""
        text = os.fsdecode(hostile.read(f"{self.path}/logs/{ref}") or b"")
        return re.findall(_LOG_ENTRY, text)

    def new_log_entries(self, ref: str) -> list[str]:
        """Between the last call and the last `read`."""
        earlier, entries = self._logged.get(ref, []), self._logs_read.get(ref, [])
        self._logged[ref] = entries
        if entries[: len(earlier)] == earlier:
            return entries[len(earlier) :]
        known = set(earlier)  # git has expired some, or renamed the branch
        return [entry for entry in entries if entry not in known]
