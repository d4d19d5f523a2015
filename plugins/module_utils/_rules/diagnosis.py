"""Say why GPU nodes are broken, root cause first."""

from __future__ import annotations

from collections.abc import Iterable

from .._model.snapshot import LogKey, Snapshot
from .._model.view import NodeView
from .registry import Finding
from .state import NOT_USABLE, state_findings


def logs_wanted(snapshot: Snapshot, views: Iterable[NodeView]) -> list[LogKey]:
    return [key for view in views if not view.working for key in logs_for_failure(view)]


def diagnose(snapshot: Snapshot, views: Iterable[NodeView]) -> list[Finding]:
    return list(state_findings(snapshot, views))


def logs_for_failure(view: NodeView) -> list[LogKey]:
    return [LogKey(pod.namespace, pod.name, pod.blocker.name) for pod in view.operand_pods if pod.blocker]


def explain_failure(view: NodeView) -> list[Finding]:
    gaps = view.gaps(view.current_goal)
    return (
        [NOT_USABLE.finding(f"It is not usable as {view.current_goal}", node=view.name, evidence=gaps)] if gaps else []
    )
