"""A result as a few lines for a terminal."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._model.devices import describe
from .._rules.registry import Finding, Severity, errors_in
from .result import Outcome, Result

MOST_ROWS = 40
MOST_NAMES = 8
WIDTH = 110
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def headline(result: Result) -> str:
    """One line: what happened to the nodes and, if the run failed, the first reason."""
    counts = Counter(node.get("health") or node["outcome"] for node in result.nodes.values())
    parts = [", ".join(f"{count} {what}" for what, count in counts.items()) or "no nodes"]
    if not result.ok and (reasons := errors_in(result.findings) or result.findings):
        parts.append(f"[{reasons[0].code}] {_subject(reasons[:1])}{reasons[0].summary}")
    return f"{'ok' if result.ok else 'not ok'}: {'. '.join(parts)}"


def render(result: Result) -> str:
    lines = _table(list(result.nodes.values()))
    for findings in by_cause(result.findings):
        lines += ["", *_finding(findings)]
    lines.append("")
    lines += [_vm(vm) for vm in result.vms]
    lines += [f"Evidence: {result.bundle}"] if result.bundle else []
    lines += [f"Plan id: {result.plan_id}"] if result.plan_id and result.count(Outcome.PLANNED) else []
    lines.append(f"{result.cluster or 'Result'}: {headline(result)}")
    # Logs and labels come from the cluster, and must not be able to drive the terminal.
    return _CONTROL.sub(" ", "\n".join(lines))


def render_clusters(results: Mapping[str, Result | None], wave: Sequence[str], plan_id: str | None) -> str:
    """The wave's clusters in full, then every cluster in one line. None stands for one that was not reached."""
    reached = {host: result for host, result in results.items() if result}
    lines = [f"== {host} ==\n{render(result)}\n" for host, result in reached.items() if host in wave]
    lines += [f"{host}: {headline(result) if result else 'not reached'}" for host, result in results.items()]
    if any(result.count(Outcome.PLANNED) for result in reached.values()):
        lines.append(f"Plan id for all clusters: {plan_id}")
    return _CONTROL.sub(" ", "\n".join(lines))


def by_cause(findings: Sequence[Finding]) -> list[list[Finding]]:
    """The same cause on many nodes is one item. Errors come first, each severity in the order found."""
    grouped: dict[tuple[str, ...], list[Finding]] = {}
    for each in sorted(findings, key=lambda each: list(Severity).index(each.severity)):
        gist = each.summary.replace(each.node, "") if each.node else each.summary
        # Pod names and numbers differ from node to node without the cause differing.
        gist = re.sub(r"\b[0-9a-f]{4,}\b|-[a-z0-9]{5}\b|\d+", "", gist) if each.node else gist
        grouped.setdefault((each.severity, each.code, str(each.guess), gist), []).append(each)
    return list(grouped.values())


def _subject(findings: Sequence[Finding]) -> str:
    nodes = list(dict.fromkeys(each.node for each in findings if each.node))
    more = f" and {len(nodes) - MOST_NAMES} more" if len(nodes) > MOST_NAMES else ""
    return f"{', '.join(nodes[:MOST_NAMES])}{more}: " if nodes else ""


def _finding(findings: Sequence[Finding]) -> list[str]:
    first = findings[0]
    lines = [f"{first.severity.upper()} [{first.code}] {_subject(findings)}{first.summary}"]
    lines += [f"    > {line}" for line in first.evidence]
    if first.severity is not Severity.INFO:
        for text in (f"{'Likely cause' if first.guess else 'Cause'}: {first.cause}", f"Fix: {first.fix}"):
            lines += textwrap.wrap(text, WIDTH, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
    return lines


def _vm(vm: Mapping[str, Any]) -> str:
    state = "runs again" if vm["running"] else f"stopped ({vm['reason']})"
    return f"VM {vm['namespace']}/{vm['name']} ({vm['run_strategy']}): {state}"


_COLUMNS: dict[str, Callable[[Mapping[str, Any]], object]] = {
    "NODE": lambda node: node["name"],
    "GPUS": lambda node: "gpu" in node and f"{node['gpu']['count'] or '?'} x {node['gpu']['model'] or 'unknown'}",
    "GROUP": lambda node: node.get("group"),
    "OUTCOME": lambda node: "health" not in node and node["outcome"],
    "HEALTH": lambda node: node.get("health"),
    "MODE": lambda node: node["mode"],
    "TARGET": lambda node: node["outcome"] not in (Outcome.CHANGED, Outcome.UNCHANGED) and node.get("target"),
    "DEVICES": lambda node: describe(node["resources"]),
    "HOLDERS": lambda node: len(node.get("holders") or ()),
    "SECONDS": lambda node: node["seconds"],
}


def _table(nodes: list[dict[str, Any]]) -> list[str]:
    def uneventful(node: Mapping[str, Any]) -> bool:
        return node["outcome"] == Outcome.UNCHANGED and node.get("health") in (None, "healthy")

    def went_well(node: Mapping[str, Any]) -> bool:
        return node["outcome"] in (Outcome.CHANGED, Outcome.PLANNED, Outcome.SKIPPED)

    shown = nodes if len(nodes) <= MOST_ROWS else sorted(nodes, key=lambda n: (uneventful(n), went_well(n)))[:MOST_ROWS]
    cells = {title: [str(cell(node) or "") for node in shown] for title, cell in _COLUMNS.items()}
    columns = [[title, *column] for title, column in cells.items() if any(column)]
    widths = [max(map(len, column)) for column in columns]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]
    hidden = len(nodes) - len(shown)
    return [*lines, f"... and {hidden} more; gpu_report saves them all"] if hidden else lines
