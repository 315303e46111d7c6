"""Writing policies: start one, check it, edit it, and derive it from runs and from other tools."""
