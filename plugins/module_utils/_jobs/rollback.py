"""Undo the changes that the journal holds open: interrupted ones, and those held after a failure."""

from __future__ import annotations

from dataclasses import replace

from .._io.reader import read_snapshot
from .._machine.entries import turned_back
from .._model.journal import UPGRADE_NOTE, Direction
from .._model.snapshot import Snapshot
from .._model.view import NodeView
from .._plan import values
from .._plan.groups import UNCHANGED, Group, Verdict
from .._plan.plan import Plan, make_plan
from .._plan.result import Outcome
from .._plan.selection import Selection
from .._plan.settings import Settings
from .._rules import workloads
from .context import Context
from .rollout import Campaign
from .session import now
from .upgrade import undo_upgrade


def rollback(context: Context) -> None:
    settings = Settings.parse(context.options, now())
    selection = Selection.parse(context.options)

    if UPGRADE_NOTE in read_snapshot(context.cluster).journal.notes:
        # Its nodes cannot go back alone. A node that another change holds is left for the next run.
        undo_upgrade(context, settings, selection)
        return

    def judge(view: NodeView) -> Verdict:
        entry = view.entry
        if entry is None:
            return UNCHANGED
        undo = entry if entry.direction is Direction.ROLLBACK and not entry.held else turned_back(entry, view)
        verdict = Verdict(Outcome.PLANNED, undo)
        # A node that is as it was needs only its cordon lifted, and that disturbs no holder.
        objection = workloads.objection(view, settings) if view.gaps(undo.goal) else None
        if objection is None:
            return verdict
        skipped = objection.code == workloads.SKIPPED.code
        return replace(verdict, outcome=Outcome.SKIPPED if skipped else Outcome.REFUSED, findings=(objection,))

    def plan_for(snapshot: Snapshot) -> Plan:
        views = selection.resolve(snapshot)
        members = tuple(view.name for view in views if view.entry or selection.nodes)
        window = values.window_size(settings.max_unavailable, len(members))
        return make_plan(snapshot, settings, [Group("rollback", members, judge, window, canary=0)], None)

    Campaign(context, settings, plan_for, undoing=True).run()
