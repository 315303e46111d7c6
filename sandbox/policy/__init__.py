"""Parse and validate sbx.yaml, and decide the access to a path."""
