# What each task may do in this project. Whatever is not granted here is out of reach.
#   sbx explain                              what each task may do
#   sbx check                                find mistakes after an edit
#   sbx exec --task NAME --trace -- COMMAND  what was denied, and what would grant it
version: 1

# Names for groups of paths. .env files and .git stay hidden, and a task's
# commands bring their toolchain's manifests, configs and dependencies.
resources:
  source code: $code
  project files: $files

routing_policy:
  # sbx run --task verification
  - task_class: verification
    agent_role: test-agent
    read_scope: ["source code", "project files"]
    # `sbx run` runs the entries without a *, in order. A last * allows any arguments.
    command_scope: $checks
    toolchains: $toolchains
    scratch: $scratch  # writable, and discarded after the run
    env: $env
    evidence: ["command-log.txt"]

  # Narrow write_scope to the part that is being changed.
  - task_class: code-change
    agent_role: coding-agent
    read_scope: ["project files"]
    write_scope: ["source code"]
    command_scope: $commands
    toolchains: $toolchains
    scratch: $scratch
    env: $env
    evidence: ["git diff", "changed-files.txt"]

  # Reads the project. Writes nothing and runs nothing.
  - task_class: planner
    agent_role: planner
    read_scope: ["source code", "project files"]
