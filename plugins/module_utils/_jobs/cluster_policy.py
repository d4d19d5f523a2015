"""Change part of the ClusterPolicy, once the server has validated the change and no workload would suffer."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

import yaml

from .._io import resources
from .._io.errors import ApiError
from .._model.objects import Raw
from .._model.operator import Policy
from .._model.snapshot import Snapshot
from .._operands.policy_edit import UNKNOWN_FIELD, changed_fields, dropped_fields, judge_edit, patched
from .._plan import values
from .._plan.plan import check_cluster
from .._plan.settings import Settings
from .._rules.registry import FleetError, after_acceptance, errors_in
from .._rules.state import NO_OPERATOR, journal_findings
from .context import Context
from .operand_info import read_with_revisions
from .session import now, writing


def update_policy(context: Context) -> None:
    settings, result = Settings.parse(context.options, now()), context.result
    spec = _spec(context.options.get("spec"))
    snapshot = read_with_revisions(context)
    before, after = _rehearse(context, snapshot, spec, settings)
    if before.get() != after.get() and not context.check_mode:
        with writing(context, snapshot.operator.namespace, lambda: read_with_revisions(context), None) as session:
            before, _ = _rehearse(context, session.snapshot, spec, settings)
            after = _patch(context, before, spec)

    fields = changed_fields(before.get(), after.get())
    result.changed = bool(fields)
    result.extra["policy"] = {"name": before.name, "fields": [".".join(path) for path in fields]}
    if fields:
        title, (old, new) = f"ClusterPolicy {before.name}", (yaml.safe_dump(each.get()) for each in (before, after))
        result.diff = [{"before_header": title, "after_header": title, "before": old, "after": new}]
    if context.check_mode:
        result.apply_fail_on(settings.fail_on, drift=result.changed)


def _spec(value: Any) -> Raw:
    spec = values.structure("spec", value)
    if not isinstance(spec, Mapping) or not spec:
        values.refuse("spec", value, "a mapping of the fields to change, such as {dcgmExporter: {enabled: false}}")
    if spec.keys() & {"spec", "metadata", "apiVersion"}:
        values.refuse("spec", value, "only what is under the ClusterPolicy's spec")
    plain: Raw = json.loads(json.dumps(spec, default=str))
    return plain


def _rehearse(context: Context, snapshot: Snapshot, spec: Raw, settings: Settings) -> tuple[Policy, Policy]:
    """The policy as it is, and as the server would store it. Raises if it must not be changed so."""
    before = snapshot.policy
    if before is None:
        raise FleetError(NO_OPERATOR.finding(f"No GPU Operator was found in {snapshot.cluster}"))
    wanted = patched(before, spec)
    if not changed_fields(before.get(), wanted.get()):
        return before, before
    context.result.add(check_cluster(snapshot, settings))
    after = _patch(context, before, spec, dryRun="All")
    found = [*dropped_fields(wanted, after), *judge_edit(snapshot, after)]
    found = after_acceptance([*found, *journal_findings(snapshot)], settings.accept)
    if errors_in(found):
        raise FleetError(*found)
    context.result.add(found)
    return before, after


def _patch(context: Context, policy: Policy, spec: Raw, **query: str) -> Policy:
    kind, patch = resources.CLUSTER_POLICIES, {"spec": spec}
    try:
        return Policy(context.cluster.patch(kind, policy.name, patch, fieldValidation="Strict", **query))
    except ApiError as error:
        if unknown := re.findall(r'unknown field "([^"]+)"', error.message):
            raise FleetError(*(UNKNOWN_FIELD.finding(f"The server would drop {path}") for path in unknown)) from None
        raise
