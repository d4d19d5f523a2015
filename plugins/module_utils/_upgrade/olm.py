"""Take OLM to one ClusterServiceVersion (CSV), and to no other. Each call looks afresh and picks one write."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._io import resources
from .._io.resources import Resource
from .._model import names
from .._model.objects import Raw, dig
from .._rules.faults.upgrades import INSTALL_FAILED
from .._rules.registry import FleetError
from .failures import NO_INSTALLER, NOT_IN_CATALOG, PLAN_HAS_OTHERS, UpgradeError
from .record import OlmMove

MANUAL = "Manual"


class Write(NamedTuple):
    status: str
    resource: Resource
    name: str
    patch: Raw | None = None
    new: Raw | None = None
    """With neither a patch nor a new object, the object is deleted."""


def _name(raw: Raw) -> str:
    return str(raw["metadata"]["name"])


def _is_ours(name: str) -> bool:
    return name.startswith(names.OPERATOR_APP)


def _csvs_in(plan: Raw) -> list[str]:
    return list(dig(plan, "spec", "clusterServiceVersionNames") or ())


@dataclass(frozen=True)
class Olm:
    """The GPU Operator's OLM objects."""

    subscription: Raw | None
    csvs: dict[str, Raw]
    plans: tuple[Raw, ...]

    @classmethod
    def among(cls, subscriptions: Iterable[Raw], csvs: Iterable[Raw], plans: Iterable[Raw]) -> Olm:
        return cls(
            next((raw for raw in subscriptions if _is_ours(str(dig(raw, "spec", "name")))), None),
            {_name(raw): raw for raw in csvs if _is_ours(_name(raw))},
            tuple(raw for raw in plans if any(map(_is_ours, _csvs_in(raw)))),
        )

    def runs(self, csv: str) -> bool:
        return list(self.csvs) == [csv] and dig(self.csvs[csv], "status", "phase") == "Succeeded"

    @property
    def current_plan(self) -> Raw | None:
        wanted = dig(self.subscription, "status", "installPlanRef", "name")
        return next((plan for plan in self.plans if _name(plan) == wanted), None)

    def plan_for(self, csv: str) -> Raw | None:
        """The Subscription's own plan if that installs the CSV, or else another that would and is not over."""
        open_plans = (plan for plan in self.plans if dig(plan, "status", "phase") not in ("Complete", "Failed"))
        return next((plan for plan in (self.current_plan, *open_plans) if plan and csv in _csvs_in(plan)), None)

    def offers_instead(self, csv: str) -> str | None:
        """The release that OLM waits to install, if that is not this one."""
        plan = self.current_plan
        if plan is None or dig(plan, "spec", "approved") or self.plan_for(csv):
            return None
        return next(filter(_is_ours, _csvs_in(plan)))


def move_to(olm: Olm, version: str, packages: Sequence[Raw], stamp: str) -> OlmMove:
    """`packages` are the PackageManifests. With none for the Subscription, NVIDIA's naming of channels is trusted."""
    installed = dig(olm.subscription, "status", "installedCSV")
    if olm.subscription is None or not installed:
        raise FleetError(NO_INSTALLER.finding("No Subscription has the operator's ClusterServiceVersion installed"))
    spec = olm.subscription["spec"]
    csv, series = f"{installed.rpartition('.v')[0]}.v{version}", "v" + version.rpartition(".")[0]
    channels = [
        channel
        for raw in packages
        if _name(raw) == spec["name"] and dig(raw, "status", "catalogSource") in (None, spec.get("source"))
        for channel in dig(raw, "status", "channels") or ()
    ]
    offering = [each for each in channels if csv in _entries(each)]
    if not offering and any("entries" in each for each in channels):
        heads = [f"{each['name']} ends at {each.get('currentCSV')}" for each in channels]
        raise FleetError(NOT_IN_CATALOG.finding(f"Catalog {spec.get('source')} has no {csv}", evidence=heads))

    def rank(channel: Raw) -> tuple[bool, ...]:
        return channel.get("currentCSV") == csv, channel["name"] == spec.get("channel"), channel["name"] == series

    channel = max(offering, key=rank)["name"] if offering else series
    return OlmMove(_name(olm.subscription), spec, installed, csv, channel, bool(offering), stamp)


def _entries(channel: Raw) -> list[str]:
    return [channel.get("currentCSV", ""), *(entry["name"] for entry in channel.get("entries") or ())]


@dataclass(frozen=True)
class Aim:
    move: OlmMove
    back: bool
    others_accepted: bool = False

    @property
    def csv(self) -> str:
        return self.move.former_csv if self.back else self.move.csv

    @property
    def spec(self) -> Raw:
        """Approval stays Manual after a rollback too, or OLM would upgrade again at once."""
        channel = self.move.spec.get("channel") if self.back else self.move.channel
        return {"channel": channel, "installPlanApproval": MANUAL}

    @property
    def mark(self) -> str:
        return f"{self.csv} {self.move.stamp}"

    def reached(self, olm: Olm) -> bool:
        return olm.runs(self.csv) and not self._unset(olm) and not (self.back and self._may_advance(olm))

    def next_write(self, olm: Olm, *, overdue: bool = False) -> Write | None:
        """None while it is OLM's turn. `overdue` says that OLM has had its time to offer the right release."""
        if olm.subscription is None:
            return self._clear(olm) or self._subscribe()
        name = _name(olm.subscription)
        fresh = dig(olm.subscription, "metadata", "annotations", names.RESUBSCRIBED) == self.mark
        # OLM never goes back, and its skip range takes it straight to a channel's head. A new Subscription can start
        # anywhere. Deleting the old one and its CSV leaves the CRDs, the ClusterPolicy and the operands.
        overshoots = overdue and self.move.listed and self.csv not in olm.csvs and olm.offers_instead(self.csv)
        if not fresh and (overshoots or (self.back and (self._may_advance(olm) or self.csv not in olm.csvs))):
            return Write("removing the Subscription", resources.SUBSCRIPTIONS, name)
        if unset := self._unset(olm):
            status = f"subscribing to channel {self.spec['channel']}, with Manual approval"
            return Write(status, resources.SUBSCRIPTIONS, name, {"spec": unset})
        self._raise_if_failed(olm)
        return None if self.csv in olm.csvs else self._approve(olm)

    def _unset(self, olm: Olm) -> Raw:
        return {key: value for key, value in self.spec.items() if dig(olm.subscription, "spec", key) != value}

    def _may_advance(self, olm: Olm) -> bool:
        return self.move.csv in olm.csvs or bool(dig(olm.plan_for(self.move.csv), "spec", "approved"))

    def _clear(self, olm: Olm) -> Write | None:
        for plan in olm.plans:
            if all(map(_is_ours, _csvs_in(plan))):
                return Write(f"removing InstallPlan {_name(plan)}", resources.INSTALL_PLANS, _name(plan))
        return next((Write(f"removing {name}", resources.CSVS, name) for name in olm.csvs), None)

    def _subscribe(self) -> Write:
        spec = {**self.move.spec, **self.spec, "startingCSV": self.csv}
        subscription = {
            "apiVersion": f"{resources.SUBSCRIPTIONS.group}/{resources.SUBSCRIPTIONS.version}",
            "kind": "Subscription",
            "metadata": {"name": self.move.subscription, "annotations": {names.RESUBSCRIBED: self.mark}},
            "spec": {key: value for key, value in spec.items() if value is not None},
        }
        return Write(f"subscribing at {self.csv}", resources.SUBSCRIPTIONS, self.move.subscription, new=subscription)

    def _raise_if_failed(self, olm: Olm) -> None:
        for raw in filter(None, (olm.csvs.get(self.csv), olm.plan_for(self.csv))):
            if dig(raw, "status", "phase") == "Failed":
                parts = (raw["status"], *(raw["status"].get("conditions") or ())[-1:])
                evidence = dict.fromkeys(filter(None, (each.get("message") for each in parts)))
                raise UpgradeError(INSTALL_FAILED.finding(f"{_name(raw)} failed", evidence=evidence))

    def _approve(self, olm: Olm) -> Write | None:
        plan = olm.plan_for(self.csv)
        if plan is None or dig(plan, "spec", "approved"):
            return None
        if (others := [name for name in _csvs_in(plan) if name != self.csv]) and not self.others_accepted:
            summary = f"InstallPlan {_name(plan)} would also install {', '.join(others)}"
            raise UpgradeError(PLAN_HAS_OTHERS.finding(summary))
        status = f"approving InstallPlan {_name(plan)} for {self.csv}"
        return Write(status, resources.INSTALL_PLANS, _name(plan), {"spec": {"approved": True}})
