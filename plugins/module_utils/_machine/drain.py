"""Get the holders off a cordoned node, as far as the user has consented."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from .._model.journal import StoppedVm
from .._model.objects import Pod
from .._model.view import NodeView
from .._plan.settings import Settings, Workloads
from .._rules.registry import Finding
from .._rules.workloads import BUDGET_REFUSED, DRAIN_TIMED_OUT, holders_finding
from .actions import Action, EvictPod, StopVm, WriteJournal

RETRY_SECONDS = 3.0


@dataclass(frozen=True)
class Drain:
    since: float
    asked: Mapping[str, float] = field(default_factory=dict)
    """When each holder, by UID, was last asked to leave."""
    refusals: Mapping[str, str] = field(default_factory=dict)
    """Why the server last refused a holder's eviction."""

    def refused(self, pod: Pod, reason: str) -> Drain:
        return replace(self, refusals={**self.refusals, pod.uid: reason})

    def timed_out(self, view: NodeView) -> Finding:
        refused = [pod for pod in view.holders if pod.uid in self.refusals and not pod.deleting]
        kind = BUDGET_REFUSED if any(not pod.vm for pod in refused) else DRAIN_TIMED_OUT
        return holders_finding(kind, view, view.holders, (self.refusals[pod.uid] for pod in refused))


def next_request(
    drain: Drain, view: NodeView, settings: Settings, approved: Callable[[Pod], bool], now: float
) -> tuple[Drain, Action | None]:
    """A holder that the approved plan did not show is only waited for."""
    if settings.workloads is not Workloads.EVICT:
        return drain, None
    for pod in view.holders:
        if pod.deleting or not approved(pod):
            continue
        last = drain.asked.get(pod.uid)
        if last is not None and (pod.uid not in drain.refusals or now - last < RETRY_SECONDS):
            continue
        refusals = {uid: reason for uid, reason in drain.refusals.items() if uid != pod.uid}
        asked = replace(drain, asked={**drain.asked, pod.uid: now}, refusals=refusals)
        if not pod.vm:
            return asked, EvictPod(pod)
        if record := view.snapshot.journal.vms.get(pod.vm_key):
            return asked, StopVm(record, pod)
        # The run strategy is recorded first, because stopping can overwrite it.
        return drain, WriteJournal(put=(StoppedVm.of(pod, view.snapshot.vms[pod.vm_key]),))
    return drain, None
