"""What a run is shown of a file that must lose its credentials."""

from sandbox.git.config import without_secrets
from sandbox.policy.access import Rule
from sandbox.toolchains.settings import without_credentials


def filtered(rule: Rule, name: str, content: bytes) -> bytes:
    """The name alone does not tell the format: git and cargo both have a `config`."""
    return without_secrets(content) if rule.is_gits else without_credentials(name, content)
