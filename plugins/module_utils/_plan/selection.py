"""Which nodes a request means: names, a Kubernetes label selector, or both."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._model.snapshot import Snapshot
from .._model.view import NodeView, gpu_nodes
from .._rules.registry import FleetError, rule
from . import values

UNKNOWN_NODE = rule(
    "unknown-node", "The cluster has no node of that name.", "Correct the name; status.yml lists the GPU nodes."
)
EMPTY_SELECTION = rule(
    "selector-matches-nothing",
    "No node has the labels that the selector asks for.",
    "Correct the selector, or set allow_empty on a group that may have no nodes.",
)

_KEY, _VALUE = r"([\w][\w./-]*)", r"([\w.-]*)"
_Test = Callable[[Mapping[str, str]], bool]


def parse_selector(selector: str) -> _Test:
    tests = [_requirement(part.strip(), selector) for part in re.split(r",(?![^()]*\))", selector)]
    return lambda labels: all(test(labels) for test in tests)


def _requirement(part: str, selector: str) -> _Test:
    if match := re.fullmatch(rf"(!?)\s*{_KEY}", part):
        absent, key = match.groups()
        return lambda labels: (key in labels) != bool(absent)
    if match := re.fullmatch(rf"{_KEY}\s*([<>])\s*([0-9]+)", part):
        key, sign, bound = match[1], 1 if match[2] == ">" else -1, int(match[3])
        return lambda labels: labels.get(key, "").isdecimal() and sign * (int(labels[key]) - bound) > 0
    match = re.fullmatch(rf"{_KEY}\s*(==?|!=)\s*{_VALUE}", part)
    match = match or re.fullmatch(rf"{_KEY}\s+(in|notin)\s*\(([\w.,\s-]*)\)", part)
    if match is None:
        values.refuse("the selector", selector, "a label selector, such as pool=vdi,zone in (a,b)")
    key, allowed, negated = match[1], {each.strip() for each in match[3].split(",")}, match[2] in ("!=", "notin")
    return lambda labels: (labels.get(key) in allowed) != negated


@dataclass(frozen=True)
class Selection:
    nodes: tuple[str, ...] = ()
    selector: str | None = None

    @classmethod
    def parse(cls, options: Mapping[str, Any], prefix: str = "gpu_") -> Selection:
        wanted = options.get("selector")
        if isinstance(wanted, Mapping):
            wanted = [f"{key}={str(each).lower() if isinstance(each, bool) else each}" for key, each in wanted.items()]
        selector = values.text(",".join(map(str, wanted)) if isinstance(wanted, list) else wanted)
        if selector:
            parse_selector(selector)
        return cls(values.words(prefix + "nodes", options.get("nodes")), selector)

    def __bool__(self) -> bool:
        return bool(self.nodes or self.selector)

    def resolve(self, snapshot: Snapshot, *, allow_empty: bool = False) -> list[NodeView]:
        """Given both, the named nodes that also match the selector. Given neither, every GPU node."""
        if not self:
            return gpu_nodes(snapshot)
        if unknown := [name for name in self.nodes if name not in snapshot.nodes]:
            summaries = (f"There is no node {name}{values.nearest(name, snapshot.nodes)}" for name in unknown)
            raise FleetError(*map(UNKNOWN_NODE.finding, summaries))
        nodes = [snapshot.nodes[name] for name in self.nodes or sorted(snapshot.nodes)]
        if self.selector:
            matches = parse_selector(self.selector)
            nodes = [node for node in nodes if matches(node.labels)]
        if not nodes and not allow_empty:
            among = f" among {', '.join(self.nodes)}" if self.nodes else ""
            raise FleetError(EMPTY_SELECTION.finding(f"The selector {self.selector} matches no node{among}"))
        return [NodeView(snapshot, node) for node in nodes]
