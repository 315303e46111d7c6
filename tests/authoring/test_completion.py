"""Each shell loads the script that sbx prints, and completes a line."""

import os
import subprocess

import pytest

BASH = """
eval "$(_SBX_COMPLETE=bash_source sbx)"
read -ra COMP_WORDS <<< "$1"
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_sbx_completion sbx
printf '%s\\n' "${COMPREPLY[@]}"
"""
FISH = "_SBX_COMPLETE=fish_source sbx | source; complete --do-complete $argv[1]"


@pytest.mark.parametrize("shell", [["bash", "-c", BASH, "bash"], ["fish", "-c", FISH]], ids=lambda s: s[0])
def test_commands_and_task_names(project, shell):
    project.use_tool(shell[0])
    project.policy({"task_class": "verify-all"}, {"task_class": "verification"})
    project.write({"other.yaml": "routing_policy: [{task_class: veneer}]"})
    env = project.env | {"PATH": f"{os.path.dirname(project.program)}:{project.env['PATH']}"}

    def complete(line):
        done = subprocess.run([*shell, line], cwd=project.workspace, env=env, text=True, capture_output=True)
        assert not done.stderr
        return sorted(line.partition("\t")[0] for line in done.stdout.splitlines() if line)

    assert complete("sbx exec --task veri") == ["verification", "verify-all"]
    assert complete("sbx run --policy other.yaml --task ve") == ["veneer"]
    assert complete("sbx import cod") == ["codex"]
    assert complete("sbx ini") == ["init"]
    project.write({"sbx.yaml": "broken: ["})
    assert complete("sbx exec --task veri") == []
