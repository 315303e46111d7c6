"""What the gateway adds to a tool call, against the same server with nothing in between."""

import contextlib
import json
import subprocess

from measure import medians, scratch_project, show, show_ratio

SERVER = """import json, sys
for line in sys.stdin.buffer:
    request = json.loads(line)
    result = {"content": [{"type": "text", "text": request["params"]["arguments"]["text"]}]}
    reply = {"jsonrpc": "2.0", "id": request["id"], "result": result}
    sys.stdout.buffer.write(json.dumps(reply).encode() + b"\\n")
    sys.stdout.buffer.flush()
"""
COMMAND = ["python3", "src/server.py"]


def caller(process, size):
    params = {"name": "echo", "arguments": {"text": "x" * size}}
    request = (
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode() + b"\n"
    )

    def call():
        process.stdin.write(request)
        process.stdin.flush()
        reply = process.stdout.readline()
        if len(reply) < size or not reply.endswith(b'x"}]}}\n'):
            raise SystemExit(f"not the echo: {reply[:300]}")

    return call


with scratch_project() as project, contextlib.ExitStack() as stack:
    project.write({"src/server.py": SERVER, "CHANGELOG.md": "# 1.0\n"})
    project.policy(
        {"task_class": "staged", "read_scope": ["src/**"], "write_scope": ["CHANGELOG.md"]},
        top={
            "plugins": {
                task: {"task": task, "command": COMMAND, "tools": ["echo"]} for task in ("t", "staged")
            }
        },
    )
    options = {
        "cwd": project.workspace,
        "env": project.env,
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
    }
    commands = {
        "direct": COMMAND,
        "live": [project.program, "mcp", "run", "t"],
        "staged": [project.program, "mcp", "run", "staged"],
    }
    servers = {
        name: stack.enter_context(subprocess.Popen(argv, **options)) for name, argv in commands.items()
    }

    times = medians({name: caller(server, 100) for name, server in servers.items()}, 2000, warm_up=50)
    for name in ("live", "staged"):
        added = (times[name] - times["direct"]) * 1000
        detail = f"{times[name] * 1000:.2f} ms - {times['direct'] * 1000:.2f} ms"
        show(f"ms added to a median call, {name} write scope", added, at_most=1, detail=detail)

    times = medians({name: caller(servers[name], 50_000_000) for name in ("direct", "live")}, 3)
    show_ratio("a 50 MB call with a 50 MB reply / direct", times, "live", "direct", at_most=5)
