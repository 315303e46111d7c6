"""What a launch costs, beside raw bubblewrap and other sandboxes.

SBX_BASELINE names the first release's `sbx`. Without it, that comparison is left out.
"""

import json
import os
import sys

import psutil
from measure import ROOT, exec_in, medians, raw_bwrap, runner, scratch_project, show, show_ratio
from repositories import host

import sandbox
from sandbox.enforce.linux import landlock_abi

PEERS = ROOT / ".tools/peers/node_modules"
SANDLOCK = ROOT / ".tools/peers/sandlock"
SANDLOCK_RUN = f"""
import sys
sys.path.insert(0, {str(SANDLOCK)!r})
from sandlock import Sandbox
box = Sandbox(fs_readable=["/usr", "/lib", "/bin", "/etc", "src"], fs_writable=["out"])
sys.exit(not box.run(["true"]).success)
"""
CODEX_ARGUMENTS = ("sandbox", "-P", "bench", "--", "true")
CODEX_CONFIG = f"""
check_for_update_on_startup = false
[analytics]
enabled = false
[permissions.bench.filesystem]
":minimal" = "read"
"{PEERS}" = "read"
[permissions.bench.filesystem.":workspace_roots"]
"src" = "read"
"out" = "write"
"""
SRT_SETTINGS = {
    "network": {"allowedDomains": [], "deniedDomains": []},
    "filesystem": {"denyRead": ["~", "."], "allowRead": ["src"], "allowWrite": ["out"], "denyWrite": []},
}


def installed(project):
    """sbx as the README installs it, since the peers are installed too. A .venv has more to load at start."""
    uv = [f"{sys.prefix}/bin/uv", "--offline", "--no-config", "tool", "install", "--python", sys.executable]
    runner(project, *uv, "--no-index", "--find-links", ROOT / ".tools/wheels", ROOT)()
    return project.home / ".local/bin/sbx"


def against_peers(project):
    project.use_tool("node")
    project.env["TMPDIR"] = str(project.root)  # srt leaves a socket there each time
    project.write({"out/keep": ""})
    project.write({".codex/config.toml": CODEX_CONFIG, "srt.json": json.dumps(SRT_SETTINGS)}, project.home)
    from_checkout = exec_in(project)
    project.program = installed(project)
    warm = exec_in(project)
    policy = (project / "sbx.yaml").read_text()
    edited = project.root / "edited.yaml"
    after_edit = runner(project, project.program, "exec", "--policy", edited, "--task", "t", "--", "true")

    def edit_and_run():
        edited.write_text(f"{policy}\n# {os.urandom(8).hex()}\n")
        after_edit()

    os.environ.clear()
    os.environ.update(project.env)
    loaded = sandbox.load_policy(workspace=project.workspace)
    peers = {
        "codex": runner(project, PEERS / ".bin/codex", *CODEX_ARGUMENTS),
        "native": runner(project, next(PEERS.glob("@openai/codex-*/vendor/*/bin/codex")), *CODEX_ARGUMENTS),
        "srt": runner(project, PEERS / ".bin/srt", "-s", project.home / "srt.json", "true"),
    }
    if SANDLOCK.is_dir() and landlock_abi() >= 6:  # which it needs
        peers["sandlock"] = runner(project, sys.executable, "-c", SANDLOCK_RUN)
    times = medians(
        {
            "sbx": warm,
            "checkout": from_checkout,
            "edited": edit_and_run,
            "api": lambda: sandbox.run(loaded, "t", ["true"]).status and sys.exit("the API's run failed"),
            "bwrap": raw_bwrap(project),
            **peers,
        },
        rounds=100,
        warm_up=3,
    )
    show_ratio("warm exec / codex sandbox", times, "sbx", "codex", 0.5)
    show_ratio("warm exec / srt", times, "sbx", "srt", 0.15)
    show_ratio("the same from this checkout's .venv / srt", times, "checkout", "srt")
    show_ratio("warm exec / Codex's native binary", times, "sbx", "native")
    if "sandlock" in peers:
        show_ratio("warm exec / a script that calls sandlock", times, "sbx", "sandlock")
    show_ratio("first run after a policy edit / srt", times, "edited", "srt", 0.6)
    show_ratio("launch from the Python API / raw bubblewrap", times, "api", "bwrap", 4)


def in_a_real_project(project):
    """The example, in git and with its node_modules. `init`'s task has `git: write`, a diff and undo."""
    (project / "src/a.txt").unlink()
    small = (project / "sbx.yaml").rename(project.root / "small.yaml")
    project.use_example("shop")
    (project / "sbx.yaml").unlink()
    project.write({".gitignore": "node_modules\n"})
    host(
        project,
        "git init -q; git add -A; git -c user.name=Ada -c user.email=ada@example.com commit -qm first",
    )
    runner(project, project.program, "init")()
    work = {
        "a task that reads src": ("--policy", small, "--workspace", ".", "--task", "t"),
        "init's code-change task": ("--task", "code-change"),
        "no policy": ("--no-policy",),
    }
    runs = {name: runner(project, project.program, "exec", *it, "--", "true") for name, it in work.items()}
    times = medians(runs, rounds=15, warm_up=5)
    plain, *others = work
    for name in others:
        show_ratio(f"warm exec, {name} / {plain}", times, name, plain)


def help_page(project):
    if baseline := os.environ.get("SBX_BASELINE"):
        work = {
            "sbx": runner(project, project.program, "--help"),
            "first": runner(project, baseline, "--help"),
        }
        show_ratio("sbx --help / the first release's", medians(work, rounds=20), "sbx", "first", 0.5)


def resident_memory(project):
    with project.spawn("exec", "-t", "t", "--", "sh", "-c", "echo up; exec sleep 60") as sbx:
        sbx.stdout.readline()
        own = [psutil.Process(sbx.pid), *psutil.Process(sbx.pid).children(recursive=True)[:-1]]
        sizes = [process.memory_full_info() for process in own]
        sbx.terminate()
    together = f"{sum(size.pss for size in sizes) / 2**20:.1f} MiB (PSS) with bwrap and the keeper"
    show("sbx's resident memory while a command runs, MiB", sizes[0].rss / 2**20, at_most=25, detail=together)


def main_job(project):
    (project / "src/a.txt").unlink()
    project.use_example("shop")
    pnpm = project.use_tool("pnpm")
    confined = exec_in(project, "pnpm", "test", task="verification")
    times = medians({"sbx": confined, "plain": runner(project, pnpm, "test")}, rounds=20)
    show_ratio("the example's pnpm test / unsandboxed", times, "sbx", "plain", 1.10)


if __name__ == "__main__":
    for benchmark in (resident_memory, main_job, in_a_real_project, help_page, against_peers):
        with scratch_project() as scratch:
            benchmark(scratch)
