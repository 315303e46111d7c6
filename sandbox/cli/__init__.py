"""The command line: thin click commands over the layers beneath."""
