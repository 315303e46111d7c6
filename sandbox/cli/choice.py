"""Which policy, task and workspace a command's options mean. This module must not import click."""

import os

from sandbox.host.cache import cached, code_beside
from sandbox.host.errors import SbxError, describe
from sandbox.host.files import ancestors
from sandbox.host.lean import Any
from sandbox.host.state import PACKAGE, PROFILES
from sandbox.policy.load import current_directory, load_policy
from sandbox.policy.model import POLICY_NAMES, Policy
from sandbox.policy.trust import chosen_task

Options = dict[str, Any]
BUILT_IN_FLAGS = ("read", "write", "read_only", "net", "env", "preset")


def policy_of(options: Options) -> Policy:
    return load_policy(options["policy"], workspace=options["workspace"], sha256=options["policy_sha256"])


def policy_or_builtin(options: Options) -> Policy:
    flags = {name: options[name] for name in BUILT_IN_FLAGS if options.get(name) not in (None, False, ())}
    if not means_builtin(options):
        if flags:
            raise _flag_beside_policy(next(iter(flags)), options.get("preset"))
        return policy_of(options)
    from sandbox.policy.builtin import Flags, builtin_policy

    # A script may call any tool, which no manifest tells.
    data = code_beside(f"{PACKAGE}/toolchains/"), code_beside(f"{PROFILES}/toolchains/", ".yaml")
    toolchains, dependencies = cached(("toolchain names", data), _toolchain_names)
    moved = _moved_hosts(flags["preset"]) if "preset" in flags else {}
    return builtin_policy(builtin_workspace(options), Flags(**flags), toolchains, dependencies, moved)


def _toolchain_names() -> tuple[list[str], frozenset[str]]:
    from sandbox.toolchains.definitions import load_definitions
    from sandbox.toolchains.dependencies import dependency_names

    return list(load_definitions().toolchains), dependency_names()


def _moved_hosts(preset: str) -> dict[str, str]:
    from sandbox.host.disk import Disk
    from sandbox.policy.presets import PREFIX, check_preset
    from sandbox.toolchains.agents import gateways
    from sandbox.toolchains.definitions import toolchain_named

    check_preset(preset)
    agent = toolchain_named(PREFIX + preset)
    return {agent.base_urls[variable]: host for variable, host in gateways(agent, Disk()).items()}


def task_of(options: Options, policy: Policy) -> str:
    return next(iter(policy.tasks)) if policy.is_builtin else chosen_task(policy, options["task"])


def means_builtin(options: Options) -> bool:
    """Only where nothing asks for a policy, and nothing has a policy's name, whatever state it is in."""
    asking = [name for name in ("task", "policy", "policy_sha256") if options.get(name) is not None]
    if options["no_policy"] and asking:
        flag, variable = asking[0].replace("_", "-"), f"SBX_{asking[0].upper()}"
        raise SbxError(f"--no-policy cannot go with --{flag} or {variable}", "Leave one of them out.")
    if options["no_policy"] or asking:
        return not asking
    if directory := policy_directory(options["workspace"]):
        from sandbox.changes.sweep import sweep

        sweep(directory)  # a run that was killed may have made that policy
    return not (directory and policy_directory(options["workspace"]))


def builtin_workspace(options: Options) -> str:
    from sandbox.policy.builtin import project_of

    if not options["workspace"]:
        return project_of(current_directory())
    if not os.path.isdir(workspace := os.path.realpath(options["workspace"])):
        raise SbxError(f"the workspace {workspace} is not a directory", "Correct --workspace.")
    return str(workspace)


def policy_directory(workspace: str | None) -> str | None:
    """The nearest with something of a policy's name."""
    start = os.path.realpath(workspace) if workspace else current_directory()
    for directory in (start, *ancestors(start)):
        for name in POLICY_NAMES:
            try:
                os.lstat(os.path.join(directory, name))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                raise SbxError(
                    f"cannot tell whether there is a policy: {describe(error)}", "Check the permissions."
                ) from None
            return directory
    return None


def _flag_beside_policy(name: str, preset: str | None) -> SbxError:
    in_policy = f"Run `sbx init --preset {preset}` to give the policy a task for it" if preset else None
    return SbxError(
        f"--{name.replace('_', '-')} adjusts only the built-in task, never a policy's",
        f"{in_policy or 'Grant it in the policy'}, or use the built-in task: --no-policy, and no --task.",
    )
