"""A receipt in a few lines, for a terminal or as Markdown. What a command chose stays text in both."""

import re
from collections.abc import Iterator
from datetime import datetime

from sandbox.host.lean import Any, NamedTuple
from sandbox.host.text import printable, shell_line, some_of
from sandbox.policy.hosts import host_and_port
from sandbox.records.receipt import Predicate


class Row(NamedTuple):
    label: str  # sbx's own word
    subject: str
    detail: str = ""


def verdict(predicate: Predicate) -> str:
    return f"failed with status {predicate['status']}" if predicate["status"] else "passed"


def rows(predicate: Predicate) -> Iterator[Row]:
    for command in predicate["commands"]:
        taken = datetime.fromisoformat(command["ended"]) - datetime.fromisoformat(command["started"])
        detail = f"{taken.total_seconds():.1f} s, {command['peak_memory_bytes'] >> 20} MiB"
        yield Row(
            f"exit {command['status']}" if command["status"] else "ok", shell_line(command["argv"]), detail
        )
    for item in predicate["evidence"]:
        yield Row(item["state"], item["entry"], "; ".join(_details(item)))
    took_effect = predicate["applied"] or predicate["allowed"]["writes"] == "live"
    conflicts = {conflict["path"] for conflict in predicate["conflicts"]}
    changed = [change["path"] for change in predicate["changes"]]
    for label, applied in (("changed", True), ("not applied", False)):
        if paths := [path for path in changed if (took_effect and path not in conflicts) == applied]:
            yield Row(label, some_of(paths, 5))
    if in_place := predicate.get("in_place"):
        if not in_place["changes_listed"]:
            yield Row("changed", "not listed in a tree this large, without `undo: true` or evidence")
        if in_place["moved"]:
            yield Row("moved away", some_of((item["path"] for item in in_place["moved"]), 5))
        if in_place["replaced"]:
            yield Row("covered again", some_of(in_place["replaced"], 5))
    yield from _connections(predicate["connections"])
    if predicate["authorised"]:
        yield Row("approved", predicate["allowed"]["approval_owner"] or "by a person")
    if predicate["overlapping_runs"]:
        yield Row("overlapped", some_of(predicate["overlapping_runs"], 5))


def _connections(connections: list[dict[str, Any]]) -> Iterator[Row]:
    hosts: dict[str, set[str]] = {"connected": set(), "unreachable": set(), "blocked": set()}
    for each in connections:
        failed = "error" in each and "address" not in each
        label = "blocked" if not each["allowed"] else "unreachable" if failed else "connected"
        hosts[label].add(host_and_port(each["host"], each["port"]).removesuffix(":0"))
    hosts["unreachable"] -= hosts["connected"]  # it came up in the end
    return (Row(label, some_of(sorted(names), 5)) for label, names in hosts.items() if names)


def _details(item: dict[str, Any]) -> Iterator[str]:
    if item["detail"]:
        yield item["detail"]
    if reports := [file["tests"] for file in (*item["files"], *item.get("artifacts", ())) if "tests" in file]:
        totals = {outcome: sum(tests[outcome] for tests in reports) for outcome in reports[0]}
        yield ", ".join(f"{count} {outcome}" for outcome, count in totals.items() if count)
    if names := [file["name"] for file in item["files"] if file["name"] != item["entry"]]:
        yield some_of(names, 5)
    if "artifacts" in item:
        yield some_of((artifact["path"] for artifact in item["artifacts"]), 5)
    if "url" in item:
        yield f"{item['url']}, whose host the run {'reached' if item['reached'] else 'did not reach'}"


def as_lines(predicate: Predicate, ending: str | None = None) -> Iterator[str]:
    yield f"{predicate['task']} {ending or verdict(predicate)} (run {predicate['run_id']})"
    for label, subject, detail in rows(predicate):
        yield f"  {label:<11} {subject}" + (f" ({detail})" if detail else "")


def as_markdown(predicate: Predicate) -> str:
    lines = [f"### sbx: {_code(predicate['task'])} {verdict(predicate)}", ""]
    problems = [Row("problem", problem) for problem in predicate["problems"]]
    for label, subject, detail in (*rows(predicate), *problems):
        lines.append(f"- **{label}** {_code(subject)}" + (f" ({_code(detail)})" if detail else ""))
    policy, backend = predicate["policy"]["sha256"][:12], predicate["backend"]["name"]
    return "\n".join(
        [*lines, "", f"Run `{predicate['run_id']}`, policy `{policy}`, backend `{backend}`.", "", ""]
    )


def _code(text: str) -> str:
    """Nothing is markup inside a code span, and no run of backticks in `text` is long enough to end it."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {printable(text)} {fence}"
