"""Which contents of a policy a person has accepted, and which an in-place run could have written.

Each policy has a folder in the state directory. `trusted` holds the digest that was accepted. Each other
file stands for a run that could write the policy: it has that run's name, and holds the digest at its start.
"""

import os

from sandbox.host import digest
from sandbox.host import lean_contextlib as contextlib
from sandbox.host.errors import SbxError
from sandbox.host.files import paths_in, read_small, write_atomically
from sandbox.host.state import state_directory, state_root, writing_state
from sandbox.host.text import some_of
from sandbox.policy.load import current_digest
from sandbox.policy.model import POLICY_NAMES, Policy

_TRUSTED, _OWN_EDIT, _RUN = "trusted", "own-edit", "run-"


def is_trusted(policy: Policy) -> bool:
    """Whether a person accepted the policy as it is now, or sbx wrote it for them."""
    return _read(f"{_folder(policy.path)}/{_TRUSTED}") == policy.sha256


def chosen_task(policy: Policy, named: str | None) -> str:
    """The task that the user named, or else the default one. A cloned repository must not choose for them."""
    if named is not None:
        return named
    if policy.default_task is None:
        raise SbxError(
            f"no task is named, and {policy.path} has no default_task",
            f"Add --task with one of: {some_of(policy.tasks, 30)}. `sbx exec --no-policy` needs none.",
        )
    if not is_trusted(policy):
        raise SbxError(
            f"{policy.path} would choose the task '{policy.default_task}', but is not trusted as it is now",
            "Run `sbx trust` to review what it grants and to accept it, or name a task with --task.",
        )
    return policy.default_task


def is_in_doubt(policy: Policy) -> bool:
    """Whether it changed while an in-place run could write it, and nobody has accepted it since."""
    if _is_in_doubt(policy.path, policy.sha256):
        return True
    # An included file may be the policy of another workspace, with runs of its own.
    exposed = [
        path for file in policy.files[1:] for path in {file, os.path.realpath(file)} if _exposures(path)
    ]
    return any(_is_in_doubt(path, current_digest(path)) for path in exposed) and not is_trusted(policy)


def refuse_if_in_doubt(policy: Policy) -> None:
    if is_in_doubt(policy):
        raise SbxError(
            f"{policy.path}{', or a file that it includes,' * bool(policy.included)} "
            "changed while an in-place run could write it",
            "Run `sbx trust` to review what it now grants, and to accept it.",
        )


def trust(path: str, sha256: str) -> None:
    _write(path, _TRUSTED, sha256)
    for record in _exposures(path):
        if not os.path.isdir(f"{state_root()}/live/{os.path.basename(record).removeprefix(_RUN)}"):
            _remove(record)


def record_own_edit(path: str, old_sha256: str, new_sha256: str) -> None:
    """sbx's edit is as good as what it edited: it neither loses a person's trust, nor stands in for it."""
    if _read(f"{_folder(path)}/{_TRUSTED}") == old_sha256:
        trust(path, new_sha256)
    elif not _is_in_doubt(path, old_sha256):
        _write(path, _OWN_EDIT, new_sha256)


def note_exposure(path: str, sha256: str, run_directory: str) -> None:
    """Call before an in-place run starts whose writable tree holds the policy."""
    _write(path, _RUN + os.path.basename(run_directory), sha256)


def end_exposure(path: str, run_directory: str) -> None:
    """Forgets the run, unless the policy changed under it."""
    record = f"{_folder(path)}/{_RUN}{os.path.basename(run_directory)}"
    if began_with := _read(record):
        with contextlib.suppress(SbxError):  # a policy that is gone has changed too
            now = current_digest(path)
            if now in (began_with, *_accepted(path)):
                _remove(record)


def _is_in_doubt(path: str, sha256: str) -> bool:
    differs = any(_read(record) not in (None, sha256) for record in _exposures(path))
    return differs and sha256 not in _accepted(path)


def _accepted(path: str) -> list[str | None]:
    return [_read(f"{_folder(path)}/{name}") for name in (_TRUSTED, _OWN_EDIT)]


def _exposures(path: str) -> list[str]:
    return [record for record in paths_in(_folder(path)) if os.path.basename(record).startswith(_RUN)]


def _folder(path: str) -> str:
    """A run could put a link in the policy's place, or give it its other name. Neither leads elsewhere."""
    directory, name = os.path.split(path)
    place = os.path.join(os.path.realpath(directory), POLICY_NAMES[0] if name in POLICY_NAMES else name)
    return f"{state_root()}/trust/{digest.sha256(os.fsencode(place)).hexdigest()[:32]}"


def _read(record: str) -> str | None:
    data = read_small(record)
    return None if data is None else os.fsdecode(data)


def _write(path: str, name: str, sha256: str) -> None:
    with writing_state():
        folder = state_directory("trust", os.path.basename(_folder(path)))
        write_atomically(f"{folder}/{name}", sha256.encode())


def _remove(record: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(record)
