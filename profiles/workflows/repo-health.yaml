# What has changed, what was last committed, and whether the task's checks pass.
version: 1
steps:
  - tool: git_status
  - tool: git_log
    with: {limit: 5}
  - check: all
