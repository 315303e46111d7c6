# Commit to the run's branch once the task's checks pass and a person has approved the diff.
version: 1
inputs:
  message:
steps:
  - check: all
  - tool: git_status
  - approval: Commit this diff
  - tool: git_commit
    with:
      message: ${{ message }}
