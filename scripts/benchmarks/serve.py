"""How long a file tool of `sbx mcp serve` takes to answer the official client, among 1,000 files."""

import contextlib
import itertools
import sys

from measure import medians, scratch_project, show

from scripted_agent import connect  # isort: skip  (measure puts tests/ on the path)

FILES = {f"src/part{number // 25}/file{number}.txt": "a line of text\n" * 100 for number in range(1000)}


def calls_of(agent):
    versions = itertools.count()

    def edit():
        version = next(versions)
        agent.ok("edit_file", path="out/edited.txt", old_text=f"v{version}", new_text=f"v{version + 1}")

    return {
        "envelope": lambda: agent.ok("envelope"),  # the protocol and the audit log, with no sandbox
        "read_file": lambda: agent.ok("read_file", path="src/part0/file0.txt"),
        "list_files": lambda: agent.ok("list_files", path="src/part0"),
        "search": lambda: agent.ok("search", path="src/part0", pattern="absent"),
        "write_file": lambda: agent.ok("write_file", path="out/written.txt", content="text\n" * 100),
        "edit_file": edit,
    }


for backend in ["seatbelt"] if sys.platform == "darwin" else ["bwrap", "landlock"]:
    with contextlib.ExitStack() as stack:
        project = stack.enter_context(scratch_project(env={"SBX_BACKEND": backend}))
        project.write(FILES | {"out/edited.txt": "v0\n"})
        if project.exec("true").returncode:
            print(f"{backend} does not start here")
            continue
        times = medians(calls_of(stack.enter_context(connect(project))), rounds=150, warm_up=5)
    baseline = times.pop("envelope")
    for tool, seconds in times.items():
        detail = f"{seconds / baseline:.1f} times a call that touches no file"
        show(f"{tool} on {backend}, median ms", seconds * 1000, at_most=5, detail=detail)
