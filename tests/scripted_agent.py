"""The official MCP client, connected to the installed `sbx mcp serve`, for tests that need no event loop."""

import contextlib
import json
import subprocess

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client


class Agent:
    def __init__(self, portal, client):
        self._portal = portal
        self._client = client

    def begin(self, tool, progress=None, /, **arguments):
        """A future of the result. Cancelling it cancels the call."""
        return self._portal.start_task_soon(
            lambda: self._client.call_tool(tool, arguments, progress_callback=progress)
        )

    def call(self, tool, /, **arguments):
        """Whether the result is an error, and its text."""
        result = self.begin(tool, **arguments).result(120)
        return result.is_error, result.content[0].text

    def ok(self, tool, /, **arguments):
        is_error, text = self.call(tool, **arguments)
        assert not is_error, text
        return text

    def fails(self, tool, /, **arguments):
        is_error, text = self.call(tool, **arguments)
        assert is_error, text
        return text

    def refused(self, tool, /, **arguments):
        text = self.fails(tool, **arguments)
        assert text.startswith("Refused: ") and len(text) < 600 and "\n" in text, text
        return text

    def tools(self):
        return [tool.model_dump() for tool in self._portal.call(self._client.list_tools).tools]

    @property
    def run_id(self):
        return json.loads(self.ok("envelope"))["run_id"]


@contextlib.contextmanager
def connect(project, *options, task="t", mode="auto"):
    argv = [project.program, "mcp", "serve", "--task", task, *map(str, options)]
    if project.uid is not None:  # the SDK cannot start a server as another user
        _hand_over(project)
        argv = ["setpriv", f"--reuid={project.uid}", f"--regid={project.uid}", "--clear-groups", *argv]
    server = StdioServerParameters(command=argv[0], args=argv[1:], env=project.env, cwd=project.workspace)
    log = project.root / "server.log"
    with (
        log.open("a") as errors,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(stdio_client(server, errors), mode=mode)) as client,
    ):
        try:
            yield Agent(portal, client)
        except Exception as error:  # raised in here, it would come out wrapped in the client's groups
            failure = error
        else:
            failure = None
    if failure:
        failure.add_note(f"the server said: {log.read_text()}")
        raise failure
    assert "Traceback" not in log.read_text(), log.read_text()


def _hand_over(project):
    """Gives the project's files to its user. Returns subprocess's options for being that user."""
    return {} if project.uid is None else {"user": project._options({})["user"]}


def audit_entries(project, kind):
    (log,) = project.state.glob("workspaces/*/audit.jsonl")
    return [entry for entry in map(json.loads, log.read_text().splitlines()) if entry["kind"] == kind]


def git(project, *arguments, cwd=None):
    """The user's own git, outside any sandbox."""
    options = {"cwd": cwd or project.workspace, "env": project.env, "text": True, "check": True}
    return subprocess.run(
        ["git", *map(str, arguments)], stdout=subprocess.PIPE, **options | _hand_over(project)
    ).stdout


def commit_all(project, message="First", cwd=None):
    """Makes the repository, if there is none."""
    project.write({".gitconfig": "[user]\nname = Test User\nemail = user@example.test\n"}, project.home)
    git(project, "init", "-q", "-b", "main", cwd=cwd) if message == "First" else None
    git(project, "add", "-A", cwd=cwd)
    git(project, "commit", "-q", "-m", message, cwd=cwd)
