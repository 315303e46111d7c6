"""Other tools' permissions and MCP servers, as tasks and plugins. Each tool has a module with `read`."""
