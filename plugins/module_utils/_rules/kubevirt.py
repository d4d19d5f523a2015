"""Whether VMs could use what a switch makes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._model.devices import device_of
from .._model.kubevirt import VirtConfig
from .._model.names import Mode
from .._model.snapshot import Snapshot
from .registry import Finding, Severity, rule

NOT_PERMITTED = rule(
    "devices-not-permitted",
    "KubeVirt starts no VM whose device is missing from permittedHostDevices.",
    "Run again with gpu_permit_devices=true, or add the device to the KubeVirt or HyperConverged resource.",
    Severity.WARNING,
)
MDEV_HANDLING_ON = rule(
    "kubevirt-would-delete-vgpus",
    "KubeVirt's own mdev handling is on, and virt-handler deletes vGPUs that it did not make.",
    "Run again with gpu_permit_devices=true, or enable the feature gate DisableMDEVConfiguration.",
    Severity.WARNING,
)


def vm_usability(snapshot: Snapshot, nodes: Iterable[Mapping[str, Any]]) -> Iterator[Finding]:
    """`nodes` are a result's. For one that is only planned, `devices` stands in for its resources."""
    modes, resources, devices = set(), set(), set()
    for node in nodes:
        if node["outcome"] == "planned" and node["target_mode"] != Mode.CONTAINER:
            modes.add(node["target_mode"])
            devices |= set(node["devices"])
        elif node["outcome"] in ("changed", "unchanged") and node["mode"] != Mode.CONTAINER:
            modes.add(node["mode"])
            resources |= {resource for resource in node["resources"] if device_of(resource)}

    # The KubeVirt resource is what counts, also where HyperConverged writes it.
    for config in (VirtConfig({"kind": "KubeVirt", **raw}) for raw in snapshot.objects.get("kubevirts", ())):
        barred = [resource for resource in sorted(resources) if not config.permits(resource)]
        if config.permitted is not None:
            barred += [device for device in sorted(devices) if not config.lists_device(device)]
        if barred:
            yield NOT_PERMITTED.finding(f"{config.title} does not permit {', '.join(barred)}")
        if Mode.VGPU in modes and config.handles_mdevs:
            yield MDEV_HANDLING_ON.finding(f"{config.title} manages mediated devices itself")
