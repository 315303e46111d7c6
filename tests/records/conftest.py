import json
import subprocess

import jsonschema
import pytest
from harness import ROOT

VALIDATOR = jsonschema.Draft202012Validator(
    json.loads((ROOT / "docs/schemas/receipt.schema.json").read_text())
)


@pytest.fixture
def recorded(project):
    """Runs a script with required evidence. The result has the receipt's `predicate` and the `directory`."""

    def run(script, *, flags=("--require-evidence",), directory=None, **options):
        directory = directory or project.root / "evidence"
        result = project.sh(script, flags=[*flags, "--evidence-dir", directory], **options)
        statement = json.loads((directory / "receipt.json").read_text())
        VALIDATOR.validate(statement)
        result.directory, result.predicate = directory, statement["predicate"]
        return result

    return run


@pytest.fixture
def validator():
    return VALIDATOR


@pytest.fixture
def make_key(project):
    def make(name, passphrase=""):
        path = project.root / name
        keygen = project.use_tool("ssh-keygen")
        subprocess.run([keygen, "-q", "-t", "ed25519", "-N", passphrase, "-C", name, "-f", path], check=True)
        return path

    return make
