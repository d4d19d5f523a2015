"""What a rendered chart and a Helm release say, and the values that take one to the other."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from .._model import names
from .._model.names import Operand
from .._model.objects import Raw, dig, image_tag
from .._model.operator import operator_deployments
from .._model.snapshot import Snapshot
from .._plan import values
from .record import Edit, HelmMove, Source
from .request import Request
from .sources import DRIVERS, settings_of

_SOURCE_COMMENT = re.compile(r"^# Source: (.*)$", re.MULTILINE)
_RELEASE = re.compile(r"v?(\d+\.\d+\.\d+)(-ubi\d+)?")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_DRIVER_SETTINGS = ("repository", "image", "version", "kernelModuleType")


@dataclass(frozen=True)
class Release:
    """One revision of a Helm release."""

    revision: int
    status: str
    description: str
    chart: tuple[str, str]
    """Its version and its application's."""
    values: Raw
    """The user's."""
    defaults: Raw

    @classmethod
    def parse(cls, raw: Raw) -> Release:
        return cls(
            revision=raw["version"],
            status=dig(raw, "info", "status") or "",
            description=dig(raw, "info", "description") or "",
            chart=versions_of(dig(raw, "chart", "metadata") or {}),
            values=raw.get("config") or {},
            defaults=dig(raw, "chart", "values") or {},
        )

    @property
    def deployed(self) -> bool:
        return self.status == "deployed"

    @property
    def pending(self) -> bool:
        return self.status.startswith("pending-")


@dataclass(frozen=True)
class Rendered:
    objects: tuple[Raw, ...]
    crds: tuple[Raw, ...]
    """Those in `crds/`, which Helm installs but never upgrades."""

    @classmethod
    def parse(cls, text: str) -> Rendered:
        objects: list[Raw] = []
        crds: list[Raw] = []
        _, *parts = _SOURCE_COMMENT.split(text)
        for path, documents in zip(parts[::2], parts[1::2], strict=True):
            shelf = crds if "/crds/" in path and "/templates/" not in path else objects
            shelf += filter(None, yaml.load_all(documents, _LOADER))
        return cls(tuple(objects), tuple(crds))

    @property
    def operator_version(self) -> str | None:
        """None if its image is not named after a release."""
        deployments = operator_deployments(raw for raw in self.objects if raw.get("kind") == "Deployment")
        images = (dig(raw, "spec", "template", "spec", "containers")[0]["image"] for raw in deployments)
        return next((match[1] for image in images if (match := _RELEASE.fullmatch(image_tag(image)))), None)

    def version_for(self, source: Source) -> str | None:
        kind, path = (
            ("ClusterPolicy", [names.POLICY_SECTION[source.operand]]) if source.in_policy else ("NVIDIADriver", [])
        )
        found = (raw for raw in self.objects if raw.get("kind") == kind and raw["metadata"]["name"] == source.name)
        return dig(next(found, None), "spec", *path, "version") or None

    @property
    def driver(self) -> Raw:
        """The ClusterPolicy's section."""
        return (
            dig(next((raw for raw in self.objects if raw.get("kind") == "ClusterPolicy"), None), "spec", "driver") or {}
        )

    @property
    def driver_version(self) -> str | None:
        return str(self.driver.get("version") or "") or None


def versions_of(metadata: Raw) -> tuple[str, str]:
    return str(metadata.get("version", "")), str(metadata.get("appVersion", ""))


def merged(*layers: Raw) -> dict[str, Any]:
    """As Helm merges several values files. A null stays, since it is what removes one of the chart's defaults."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both_maps = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
            result[key] = merged(result[key], value) if both_maps else value
    return result


def _section(source: Source) -> str:
    """The chart makes its one NVIDIADriver from the `driver` values, whichever type it is."""
    return names.POLICY_SECTION[source.operand if source.in_policy else Operand.DRIVER]


def move_from(snapshot: Snapshot, name: str, former: Release, sources: Iterable[Source]) -> HelmMove:
    """`sources` are those that the release made."""
    carried: dict[str, Raw] = {}
    held: dict[str, Raw] = {}
    for source in sources:
        section, live = _section(source), settings_of(snapshot, source)
        released = merged(former.defaults, former.values).get(section) or {}
        drifted = {
            key: live[key]
            for key in _DRIVER_SETTINGS
            if live.get(key) and released.get(key) and live[key] != str(released[key])
        }
        if drifted:
            carried[section] = drifted
        if live.get("version"):
            held[section] = {"version": live["version"]}
    return HelmMove(name, former.revision, carried, held)


def driver_settings(more: Raw) -> Raw:
    """Those that the values change. Helm leaves the others as the cluster has them, edited or not."""
    section = more.get("driver")
    return {key: value for key, value in section.items() if value is not None} if isinstance(section, Mapping) else {}


def requested_values(request: Request) -> Raw:
    return {names.POLICY_SECTION[each]: settings for each in DRIVERS if (settings := request.settings_for(each))}


def first_values(request: Request, more: Raw) -> Raw:
    return merged(more, requested_values(request))


def may_install_over(history: Sequence[Release], snapshot: Snapshot, request: Request, more: Raw) -> bool:
    """Whether the release is a first installation that never finished.

    One that Helm only gave up waiting for is recorded alike, and may have served workloads ever since. An installation
    has no canary and keeps no values, so with GPUs on offer only the very same one is run again.
    """
    if not history or not all(each.pending or each.status == "failed" for each in history):
        return False
    same = snapshot.operator.version == request.operator_version and history[-1].values == first_values(request, more)
    return same or not any(node.offers for node in snapshot.nodes.values())


def final_values(former: Release, move: HelmMove, request: Request, more: Raw) -> Raw:
    """The user's values, on the new chart's defaults. Helm's --reuse-values would keep the old chart's images."""
    strategy = ("daemonsets", "updateStrategy")
    if dig(more, *strategy) not in (None, dig(merged(former.defaults, former.values), *strategy)):
        # Helm would write it over the OnDelete that keeps the operands from restarting everywhere at once.
        values.refuse(
            "gpu_helm_values.daemonsets.updateStrategy", dig(more, *strategy), "changed apart from an upgrade"
        )
    return merged(former.values, move.carried, more, requested_values(request))


def combined(requested: Iterable[Edit], implied: Iterable[Edit]) -> tuple[Edit, ...]:
    """One edit for each source: the one that was asked for, if there is one."""
    return tuple({edit.source: edit for edit in (*implied, *requested)}.values())


def schemas_of(crd: Raw) -> dict[str, Any]:
    return {each["name"]: each.get("schema") for each in dig(crd, "spec", "versions") or ()}
