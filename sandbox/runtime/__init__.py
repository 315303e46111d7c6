"""Start a sandbox, watch it, and bring its writes to the host."""
