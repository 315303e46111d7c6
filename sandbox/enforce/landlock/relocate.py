"""Make what names the workspace by its real path lead to the private copy.

Landlock refuses the real path of a file that the run may change, since the host's version would be stale.
Only scratch is rewritten, so nothing of this reaches the host, and only files that a build tool generated.
"""

import os
import stat

from sandbox.host import lean_contextlib as contextlib
from sandbox.host.files import ancestors, is_within, read_small, relative_to
from sandbox.host.lean import Callable
from sandbox.host.text import say
from sandbox.plan.model import COPY, Node, Plan
from sandbox.plan.rights import READ_FILE
from sandbox.policy.access import SCRATCH, WRITE

# The file that marks a generated tree, and how the names of the files in it that hold paths end.
_TREES = {
    "CMakeCache.txt": ("/CMakeCache.txt", "/Makefile", ".cmake", ".ninja", ".tcl", "/compile_commands.json"),
    "build.ninja": (".ninja", "/compile_commands.json"),
    "config.status": ("/config.status", "/Makefile", "/libtool", ".la", ".Po", ".Plo"),
    "pyvenv.cfg": ("/pyvenv.cfg", ".pth", ".egg-link", "_finder.py"),
    ".rustc_info.json": (".d",),
}
_BUILDS = ("CMakeCache.txt", "build.ninja", "config.status")
# Without one of these beside its mark, a build tree holds no sources.
_SOURCES = ("CMakeLists.txt", "configure", "meson.build")
_ELF = b"\x7fELF"
_LARGEST = 256 << 20


def relocate(plan: Plan, skeleton: str) -> None:
    copies = {node.path: node for node in plan.nodes if node.kind == COPY and plan.is_rebuilt(node.path)}
    trees: dict[str, str] = {}
    for path, node in copies.items():
        directory, _, name = path.rpartition("/")
        if name in _TREES and node.access == SCRATCH:
            trees.setdefault(directory, name)
        elif name in _BUILDS and node.access == WRITE and _names(skeleton + path, plan.workspace):
            say(
                f"{relative_to(path, plan.workspace)} names the workspace's real path, but the landlock "
                "backend runs in a copy: the build will fail, or miss the run's changes. Move the build "
                "directory from write_scope to scratch, or use --in-place."
            )
    for path, node in copies.items():
        if node.access != SCRATCH:
            continue
        with contextlib.suppress(FileNotFoundError, PermissionError):  # its real path stays refused
            if node.is_link:
                _repoint(skeleton + path, plan.workspace, skeleton)
            elif _is_generated(node, skeleton, trees, copies, plan.shim_directories):
                _rewrite(skeleton + path, plan.workspace, skeleton)


def translator(plan: Plan, skeleton: str) -> Callable[[str], str]:
    """For an argument or a variable, such as `--out=$PWD/out/log` or `PATH=$PWD/.venv/bin:/usr/bin`."""

    def translate(text: str) -> str:
        if plan.workspace not in text:
            return text
        return "=".join(":".join(map(in_copy, part.split(":"))) for part in text.split("="))

    def in_copy(word: str) -> str:
        path = os.path.normpath(word)
        if not is_within(path, plan.workspace):
            return word
        is_granted = any(is_within(path, rule.path) and rule.rights & READ_FILE for rule in plan.path_rules)
        # In a workspace called /app, the word /app/login need not be a path.
        is_path = os.path.lexists(skeleton + path) or (
            os.path.dirname(path) != plan.workspace and os.path.isdir(skeleton + os.path.dirname(path))
        )
        return skeleton + word if is_path and not is_granted else word

    return translate


def _is_generated(
    node: Node, skeleton: str, trees: dict[str, str], copies: dict[str, Node], shims: tuple[str, ...]
) -> bool:
    path = node.path
    is_shim = any(f"/{directory}/" in path for directory in shims)
    if is_shim or (path.endswith(".d") and f"{path[:-2]}.o" in copies):
        return True
    is_program = bool(node.status and node.status.st_mode & stat.S_IXUSR)
    if not trees or not (tree := next(filter(trees.__contains__, ancestors(path)), None)):
        return False
    if path.endswith(_TREES[trees[tree]]) or "/CMakeFiles/" in path:
        return True
    if trees[tree] == "pyvenv.cfg":
        return os.path.dirname(path) == f"{tree}/bin"
    if trees[tree] in _BUILDS and not any(f"{tree}/{name}" in copies for name in _SOURCES):
        return True
    return is_program and _is_built(skeleton + path)


def _is_built(program: str) -> bool:
    """Among sources: a compiled program, or libtool's script that stands for one."""
    with open(program, "rb") as file:
        start = file.read(1024)
    return start.startswith(_ELF) or b"temporary wrapper script" in start


def _names(file: str, workspace: str) -> bool:
    return os.fsencode(workspace) in (read_small(file) or b"")


def _repoint(link: str, workspace: str, skeleton: str) -> None:
    if is_within(target := os.readlink(link), workspace):
        os.unlink(link)
        os.symlink(skeleton + target, link)


def _rewrite(path: str, workspace: str, skeleton: str) -> None:
    import re

    status, old = os.lstat(path), os.fsencode(workspace)
    if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST:
        return
    with open(path, "rb") as file:
        content = file.read()
    if old not in content:
        return
    if b"\0" in content:
        if content.startswith(_ELF):  # its paths cannot grow, so it is made to look out of date
            os.utime(path, (1, 1))
        return
    # At the start of a word, or after an option such as -I. Not in the middle of another path.
    whole = rb"(?<![\w./+})-])(-[A-Za-z]+|file://|)" + re.escape(old) + rb"(?![\w.+-])"
    new = os.fsencode(skeleton) + old
    os.chmod(path, 0o600)
    with open(path, "wb") as file:
        file.write(re.sub(whole, lambda match: match[1] + new, content))
    os.chmod(path, stat.S_IMODE(status.st_mode))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
