"""What the benchmarks share. Each compares work that is interleaved in one run, as a ratio."""

import contextlib
import random
import select
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests"))

from harness import Project  # noqa: E402

from sandbox.host.files import remove_tree  # noqa: E402


@contextlib.contextmanager
def scratch_project(**options):
    root = tempfile.mkdtemp(prefix="sbxb-")
    try:
        project = Project(root, **options)
        project.write({"src/a.txt": "alpha\n"})
        project.policy()
        yield project
    finally:
        remove_tree(root)


def runner(project, *argv):
    """Work that runs a command in the project, and fails if it does."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}

    def run():
        result = subprocess.run(argv, cwd=project.workspace, env=project.env, **streams)
        if result.returncode:
            sys.exit(f"{argv[:8]} exited with {result.returncode}: {result.stderr.decode()}")

    return run


def exec_in(project, *argv, task="t"):
    """Work that runs a command, or else `true`, in a task."""
    return runner(project, project.program, "exec", "--task", task, "--", *(argv or ["true"]))


def answer_and_memory(project, client, *, direct=False):
    """The line that a client prints before it waits for its input to end, and sbx's peak memory till then."""
    argv = client if direct else [project.program, "exec", "--task", "t", "--", *client]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, cwd=project.workspace, env=project.env, **pipes) as process:
        sizes, has_answered = [], False
        while not has_answered:
            has_answered = select.select([process.stdout], [], [], 0.02)[0]
            sizes.append(psutil.Process(process.pid).memory_info().rss)
        line = process.stdout.readline()
    if process.returncode:
        sys.exit(f"the client exited with {process.returncode}")
    return line, max(sizes)


def mebibytes(ru_maxrss):
    return ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def medians(work, rounds, warm_up=1):
    """The median seconds of each of {name: function}, called in shuffled rounds."""
    shuffle = random.Random(0).shuffle
    times = {name: [] for name in work}
    for _ in range(warm_up + rounds):
        order = list(work)
        shuffle(order)
        for name in order:
            start = time.perf_counter()
            work[name]()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken[warm_up:]) for name, taken in times.items()}


def show(what, figure, *, at_most=None, at_least=None, detail=""):
    """One line of a benchmark's report."""
    bar = verdict = ""
    if at_most is not None:
        bar, verdict = f"at most {at_most:g}", "ok" if figure <= at_most else "MISSED"
    elif at_least is not None:
        bar, verdict = f"at least {at_least:g}", "ok" if figure >= at_least else "MISSED"
    print(f"{what:<58} {figure:8.{3 if figure < 0.2 else 2}f}  {bar:<14} {verdict:<7} {detail}", flush=True)


def show_ratio(what, times, name, baseline, at_most=None):
    detail = f"{times[name] * 1000:.1f} ms / {times[baseline] * 1000:.1f} ms"
    show(what, times[name] / times[baseline], at_most=at_most, detail=detail)


def raw_bwrap(project, *binds):
    """Work that runs `true` under bubblewrap alone."""
    system = [
        argument
        for path in ("/usr", "/bin", "/lib", "/lib64", *binds)
        for argument in ("--ro-bind-try", str(path), str(path))
    ]
    return runner(project, "bwrap", "--unshare-all", *system, "--proc", "/proc", "--dev", "/dev", "true")
