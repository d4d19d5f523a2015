"""Work out the edit that lets VMs use some devices, without taking a device from any other VM."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .._model import names
from .._model.catalog import cards_named_in, cards_with_id
from .._model.devices import mode_of
from .._model.kubevirt import MEDIATED, PCI, VirtConfig
from .._model.names import Mode
from .._model.objects import Raw, dig
from .._model.view import NodeView
from .._rules.registry import FleetError, rule

WOULD_BAR = rule(
    "would-bar-device-in-use",
    "With no permittedHostDevices every device is allowed, so a first entry would bar the devices that are not listed.",
    "List the devices that these VMs use in permittedHostDevices yourself, then run again.",
)
MDEVS_IN_USE = rule(
    "kubevirt-mdevs-in-use",
    "KubeVirt makes mediated devices itself. Turning that off is cluster-wide, and they would not survive a reboot.",
    "Move those nodes to the GPU Operator's vGPU mode, remove mediatedDevicesConfiguration, then run again.",
)
CANNOT_PERMIT = rule(
    "device-cannot-be-permitted",
    "An entry needs the device's PCI id or mdev name, and a selector that no other entry has.",
    "Add the entry to permittedHostDevices yourself, with externalResourceProvider: true.",
)


@dataclass(frozen=True)
class Edit:
    patch: dict[str, Any]
    added: tuple[str, ...]
    mdev_handling_turned_off: bool


def devices_in_use(vms: Iterable[Raw]) -> dict[str, str]:
    """Each device that a VM or an instance names, stopped VMs included, with one of its users."""
    used = {}
    for vm in vms:
        devices = dig(dig(vm, "spec", "template") or vm, "spec", "domain", "devices") or {}
        for device in (*(devices.get("gpus") or ()), *(devices.get("hostDevices") or ())):
            if "deviceName" in device:
                used[device["deviceName"]] = f"{vm['metadata']['namespace']}/{vm['metadata']['name']}"
    return used


def check_edit(config: VirtConfig, used: Mapping[str, str], *, adding: bool, vgpu: bool) -> None:
    """Both settings are cluster-wide. Raises if changing them would take a device from some other VM."""
    foreign = [f"VM {vm} uses {name}" for name, vm in used.items() if mode_of(name) in (None, Mode.CONTAINER)]
    if adding and config.permitted is None and foreign:
        raise FleetError(WOULD_BAR.finding(f"{config.title} lists no device yet, and {foreign[0]}", evidence=foreign))
    if vgpu and config.handles_mdevs and config.own_mdevs:
        raise FleetError(MDEVS_IN_USE.finding(f"{config.title} makes the mdev types {', '.join(config.own_mdevs)}"))


def plan_edit(config: VirtConfig, wanted: Collection[str], used: Mapping[str, str], views: list[NodeView]) -> Edit:
    missing = [resource for resource in wanted if not (config.entry_for(resource) and config.permits(resource))]
    vgpu = any(mode_of(resource) is Mode.VGPU for resource in wanted)
    check_edit(config, used, adding=bool(missing), vgpu=vgpu)
    if missing and config.permitted is None:
        missing = sorted({*missing, *used})

    permitted = dict(config.permitted or {})
    for resource in missing:
        kind, selector_key, selector = _selector(config, resource, views)
        entries = permitted.setdefault(kind, [])
        if withdrawn := config.entry_for(resource):
            summary = f"{config.title} has {resource} with disabled: {str(withdrawn['disabled']).lower()}"
            raise FleetError(CANNOT_PERMIT.finding(summary, fix="Remove `disabled` from that entry."))
        if clash := next((each for each in entries if each.get(selector_key, "").lower() == selector.lower()), None):
            raise FleetError(CANNOT_PERMIT.finding(f"{selector} is listed already, as {clash.get('resourceName')}"))
        entries.append({selector_key: selector, "resourceName": resource, "externalResourceProvider": True})

    patch = config.permit_patch(permitted) if missing else {}
    turn_off = vgpu and config.handles_mdevs
    return Edit(_merged(patch, config.mdev_patch()) if turn_off else patch, tuple(missing), turn_off)


def _selector(config: VirtConfig, resource: str, views: list[NodeView]) -> tuple[str, str, str]:
    name = resource.removeprefix(names.NVIDIA)
    if mode_of(resource) is Mode.VGPU:
        return MEDIATED, "mdevNameSelector", name.replace("_", " ")
    cards = cards_named_in(name) or cards_with_id(name)
    listed = {device for card in cards for device in card.devices}
    present = {gpu.device for view in views if resource in view.node.offers for gpu in view.hardware.gpus}
    ids = {name} if re.fullmatch("[0-9a-f]{4}", name) else (listed & present) or listed or present
    if mode_of(resource) is not Mode.PASSTHROUGH or len(ids) != 1:
        raise FleetError(CANNOT_PERMIT.finding(f"The PCI id of {resource} is not known"))
    return PCI, config.pci_selector_key, f"10DE:{ids.pop().upper()}"


def _merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    both = {key: _merged(first[key], second[key]) for key in first.keys() & second.keys()}
    return first | second | both
