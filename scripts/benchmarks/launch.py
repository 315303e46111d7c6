"""What a launch costs, beside raw bubblewrap and two other sandboxes."""

import json
import os
import sys

import psutil
from measure import ROOT, medians, raw_bwrap, runner, scratch_project, show, show_ratio

import sandbox

PEERS = ROOT / ".tools/peers/node_modules"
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


def against_peers(project):
    project.use_tool("node")
    project.write({"out/keep": ""})
    project.write({".codex/config.toml": CODEX_CONFIG, "srt.json": json.dumps(SRT_SETTINGS)}, project.home)
    warm = runner(project, project.program, "exec", "--task", "t", "--", "true")
    policy = (project / "sbx.yaml").read_text()
    edited = project.root / "edited.yaml"
    after_edit = runner(project, project.program, "exec", "--policy", edited, "--task", "t", "--", "true")

    def edit_and_run():
        edited.write_text(f"{policy}\n# {os.urandom(8).hex()}\n")
        after_edit()

    os.environ.clear()
    os.environ.update(project.env)
    loaded = sandbox.load_policy(workspace=project.workspace)
    times = medians(
        {
            "sbx": warm,
            "edited": edit_and_run,
            "api": lambda: sandbox.run(loaded, "t", ["true"]).status and sys.exit("the API's run failed"),
            "bwrap": raw_bwrap(project),
            "codex": runner(project, PEERS / ".bin/codex", "sandbox", "-P", "bench", "--", "true"),
            "srt": runner(project, PEERS / ".bin/srt", "-s", project.home / "srt.json", "true"),
        },
        rounds=30,
    )
    show_ratio("warm exec / codex sandbox", times, "sbx", "codex", 0.6)
    show_ratio("warm exec / srt", times, "sbx", "srt", 0.2)
    show_ratio("first run after a policy edit / srt", times, "edited", "srt", 0.6)
    show_ratio("launch from the Python API / raw bubblewrap", times, "api", "bwrap", 4)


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
    confined = runner(project, project.program, "exec", "--task", "verification", "--", "pnpm", "test")
    times = medians({"sbx": confined, "plain": runner(project, pnpm, "test")}, rounds=20)
    show_ratio("the example's pnpm test / unsandboxed", times, "sbx", "plain", 1.10)


for benchmark in (resident_memory, main_job, against_peers):
    with scratch_project() as scratch:
        benchmark(scratch)
