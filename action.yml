name: sbx
description: Run a task inside its capability envelope, enforced by the kernel.

inputs:
  task:
    description: The task's task_class.
    required: true
  command:
    description: One command, with each word on a line of its own. Without it, the task's own commands run.
    default: ""
  policy:
    description: The policy file, if not the nearest sbx.yaml.
    default: ""
  policy-sha256:
    description: Refuse a policy with another digest.
    default: ""
  working-directory:
    description: Where the command starts. With `policy`, this is the workspace.
    default: .
  backend:
    description: auto, bwrap or landlock.
    default: auto
  evidence-dir:
    description: Where to put the receipt and the evidence.
    default: ""

runs:
  using: composite
  steps:
    - name: Install sbx
      shell: bash
      # -I, so that Python imports nothing from the checkout.
      run: |
        if [ ! -x "$RUNNER_TEMP/sbx/bin/sbx" ]; then
          python3 -I -m venv "$RUNNER_TEMP/sbx"
          "$RUNNER_TEMP/sbx/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
        fi
    - name: Run the task
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs travel in variables, so the shell never parses them.
      env:
        SBX_TASK: ${{ inputs.task }}
        SBX_POLICY: ${{ inputs.policy }}
        SBX_POLICY_SHA256: ${{ inputs.policy-sha256 }}
        SBX_BACKEND: ${{ inputs.backend }}
        SBX_EVIDENCE_DIR: ${{ inputs.evidence-dir }}
        WORDS: ${{ inputs.command }}
      run: |
        if [ -z "$WORDS" ]; then
          exec "$RUNNER_TEMP/sbx/bin/sbx" run
        fi
        mapfile -t words < <(printf %s "$WORDS")
        exec "$RUNNER_TEMP/sbx/bin/sbx" exec -- "${words[@]}"
