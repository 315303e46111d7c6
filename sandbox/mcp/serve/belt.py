"""The tools. The list is the same for every task, so a client's prompt and its cache never change."""

from sandbox.mcp.serve.command_tools import Checks, RunCommand, ShowEnvelope
from sandbox.mcp.serve.delegation import Delegate
from sandbox.mcp.serve.file_tools import EditFile, ListFiles, ReadFile, Search, WriteFile
from sandbox.mcp.serve.git_tools import GitCommit, GitDiff, GitLog, GitStatus
from sandbox.mcp.serve.tool import Tool
from sandbox.mcp.serve.workflows import Workflow

_ALL: tuple[type[Tool], ...] = (
    ShowEnvelope,
    ReadFile,
    ListFiles,
    Search,
    WriteFile,
    EditFile,
    RunCommand,
    Checks,
    GitStatus,
    GitDiff,
    GitLog,
    GitCommit,
    Workflow,
    Delegate,
)
TOOLS = {tool.name: tool for tool in _ALL}
