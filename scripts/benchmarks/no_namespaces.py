"""The example's `pnpm test` on the landlock backend, against the same run with no sandbox."""

from measure import medians, runner, scratch_project, show_ratio

# isort: split
import container

with scratch_project(env={"SBX_BACKEND": "landlock"}) as project:
    project.use_example("shop")
    bare = ["pnpm", "test"]
    confined = [project.program, "exec", "--task", "verification", "--", *bare]
    places = {"on the host": []}
    if reason := container.missing():
        print(f"not run in a container: {reason}")
    else:
        places["as a container's entrypoint"] = container.container(project)
    for place, prefix in places.items():
        work = {"sbx": runner(project, *prefix, *confined), "bare": runner(project, *prefix, *bare)}
        show_ratio(f"landlock: pnpm test {place}", medians(work, rounds=7), "sbx", "bare", at_most=1.10)
