"""The one file of bytecode never changes what sbx does."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import ROOT, ok

SCRIPT = "from sandbox.cli.entry import main; main()"


@pytest.fixture
def package(tmp_path):
    """The entry and the bundle, with a program that says one word."""
    for name in ("__init__.py", "cli/__init__.py", "cli/entry.py", "cli/bundle.py"):
        (tmp_path / "sandbox" / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / "sandbox" / name, tmp_path / "sandbox" / name)
    say(tmp_path, "one")
    return tmp_path


def say(package, word):
    (package / "sandbox/cli/program.py").write_text(f"def run(_):\n print({word!r}, flush=True); return 0\n")


def said(package, *options):
    argv = [sys.executable, "-S", *options, "-c", SCRIPT]
    return ok(subprocess.run(argv, cwd=package, env={}, capture_output=True, text=True, umask=0)).strip()


def bundles(package):
    return list(package.glob("sandbox/cli/__pycache__/all-modules.*"))


def test_it_is_used_until_the_source_changes(package):
    assert (said(package, "-B"), bundles(package)) == ("one", [])
    assert said(package) == "one"
    (bundle,) = bundles(package)
    assert bundle.stat().st_mode & 0o777 == 0o644
    bundle.write_bytes(bundle.read_bytes().replace(b"\x03one", b"\x03ONE"))
    assert said(package) == "ONE"

    os.unlink(next(package.glob("sandbox/cli/__pycache__/program.*")))  # Python's own check is by the second
    say(package, "two")
    assert [said(package), said(package), len(bundles(package))] == ["two", "two", 1]


@pytest.mark.parametrize("kept", [0, 2, 20, -20])
@pytest.mark.parametrize("filler", [b"", b"\0", b"\xff"])
def test_a_damaged_one_is_passed_over(package, kept, filler):
    said(package)
    (bundle,) = bundles(package)
    whole = bundle.read_bytes()
    bundle.write_bytes(whole[:kept] + filler * len(whole[kept:]))
    assert said(package) == "one"
