"""Envelope + toolchains + the disk -> what the command will see."""
