"""Let KubeVirt's VMs use the devices that nodes offer."""

from __future__ import annotations

import yaml

from .._io import resources
from .._io.errors import FORBIDDEN, ApiError
from .._io.permissions import Need, require
from .._io.reader import read_snapshot
from .._io.resources import Resource
from .._model.devices import device_of, mode_of
from .._model.kubevirt import VirtConfig
from .._model.names import Mode
from .._model.objects import Raw
from .._model.snapshot import Snapshot
from .._model.view import gpu_nodes
from .._plan import values
from .._plan.permit import check_edit, devices_in_use, plan_edit
from .._plan.plan import Plan
from .._plan.result import Outcome, Result
from .._plan.selection import Selection
from .._rules.owners import GITOPS, gitops_owner
from .._rules.registry import FleetError, rule
from .context import Context

NO_KUBEVIRT = rule(
    "kubevirt-not-found",
    "The cluster has no KubeVirt or HyperConverged resource.",
    "Install KubeVirt or OpenShift Virtualization, or leave gpu_permit_devices unset.",
)
GITOPS_OWNS_IT = rule(
    "kubevirt-managed-by-gitops",
    "Argo CD or Flux manages KubeVirt's settings, and would revert the edit.",
    GITOPS.fix,
)

KUBEVIRT_KINDS = (resources.HYPERCONVERGEDS, resources.KUBEVIRTS, resources.VMS, resources.VMIS)
_ATTEMPTS = 5


def permit_devices(context: Context) -> None:
    chosen = None
    if previous := context.options.get("previous"):
        context.result = Result.load(previous)
        if not context.result.ok:  # A run that was refused or stopped changes nothing cluster-wide.
            return None
        usable = (Outcome.CHANGED, Outcome.UNCHANGED)
        chosen = [name for name, node in context.result.nodes.items() if node["outcome"] in usable]
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            return _permit(context, chosen)
        except ApiError as error:  # The lists are replaced whole, so a concurrent edit means starting again.
            if error.status != 409 or attempt == _ATTEMPTS:
                raise
    return None


def _permit(context: Context, chosen: list[str] | None) -> None:
    snapshot, result = read_snapshot(context.cluster, KUBEVIRT_KINDS), context.result
    views = gpu_nodes(snapshot)
    picked = (
        Selection.parse(context.options).resolve(snapshot) if chosen is None else [v for v in views if v.name in chosen]
    )
    offered = {
        name for view in picked for name in view.node.offers if mode_of(name) is not Mode.CONTAINER and device_of(name)
    }
    wanted = values.words("resources", context.options.get("resources")) or sorted(offered)
    if not wanted:
        return
    kind, config, used = _settings(snapshot)
    edit = plan_edit(config, wanted, used, views)
    result.extra["kubevirt"] = {
        "resource": config.title,
        "added": edit.added,
        "mdev_handling_turned_off": edit.mdev_handling_turned_off,
    }
    if not edit.patch:
        return
    if owner := gitops_owner(config.raw):
        lines = yaml.safe_dump(edit.patch).splitlines()
        raise FleetError(GITOPS_OWNS_IT.finding(f"{owner} manages {config.title}; merge this into it", evidence=lines))
    metadata = config.raw["metadata"]
    patch = edit.patch | {"metadata": {"resourceVersion": metadata["resourceVersion"]}}
    dry_run = {"dryRun": "All"} if context.check_mode else {}
    after = context.cluster.patch(kind, metadata["name"], patch, metadata["namespace"], **dry_run)
    result.changed = True
    result.diff = [
        {
            "before_header": config.title,
            "after_header": config.title,
            "before": _spec(config.raw),
            "after": _spec(after),
        }
    ]


def check_can_permit(context: Context, plan: Plan) -> None:
    """Before a switch writes anything, raise what would later stop its devices from being permitted."""
    entries = [entry for entry in plan.planned.values() if entry.goal.mode is not Mode.CONTAINER]
    if not entries:
        return
    kind, config, used = _settings(plan.snapshot)
    options = (plan.view(entry.node).expected(entry.goal).options or ({},) for entry in entries)
    lacking = sorted({device for each in options for device in each[0] if not config.lists_device(device)})
    vgpu = any(entry.goal.mode is Mode.VGPU for entry in entries)
    check_edit(config, used, adding=bool(lacking), vgpu=vgpu)
    wanted = [f"permit {device}" for device in lacking] + ["turn off mdev handling"] * (vgpu and config.handles_mdevs)
    if wanted:
        if owner := gitops_owner(config.raw):
            raise FleetError(GITOPS_OWNS_IT.finding(f"{owner} manages {config.title}, which needs to", evidence=wanted))
        require(context.cluster, [Need("patch", kind, config.raw["metadata"]["namespace"])])


def _settings(snapshot: Snapshot) -> tuple[Resource, VirtConfig, dict[str, str]]:
    """The resource to edit, and the devices that VMs use."""
    if unseen := [why for kind in KUBEVIRT_KINDS if (why := snapshot.unseen.get(kind.plural))]:
        raise FleetError(FORBIDDEN.finding(unseen[0]))
    # HyperConverged reverts direct edits of the KubeVirt resource that it owns.
    kind = next((kind for kind in KUBEVIRT_KINDS[:2] if snapshot.objects[kind.plural]), None)
    if kind is None:
        raise FleetError(NO_KUBEVIRT.finding(f"There is no KubeVirt in {snapshot.cluster}"))
    used = devices_in_use([*snapshot.objects[resources.VMS.plural], *snapshot.objects[resources.VMIS.plural]])
    return kind, VirtConfig(snapshot.objects[kind.plural][0]), used


def _spec(raw: Raw) -> str:
    return yaml.safe_dump(raw.get("spec") or {})
