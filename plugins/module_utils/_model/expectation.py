"""The devices that a node must offer before it counts as being in a mode."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from . import names
from .catalog import CARDS
from .devices import (
    MIG_PREFIX,
    PASSTHROUGH_GPU,
    SHARED_SUFFIX,
    WHOLE_GPU,
    Counts,
    describe,
    devices_in,
    mode_of,
    same_device,
)
from .hardware import Hardware
from .journal import Goal
from .names import Mode, Operand
from .objects import Node, PciGpu
from .profiles import Profile, ProfileEntry, ProfileError, Sharing, mig_device, mig_profiles, sharing, vgpu_profiles
from .snapshot import Snapshot

MOST_GPUS = 32
_UNSHARED = Sharing({})
_WHOLE = (ProfileEntry(None, (), {WHOLE_GPU: 1}),)
_PASSED_THROUGH = (ProfileEntry(None, (), {PASSTHROUGH_GPU: 1}),)


@dataclass(frozen=True)
class Expected:
    mode: Mode
    options: tuple[Counts, ...] | None = None
    """The sets of devices that would be right. None if only their kind is known."""
    only: str | None = None
    """With no options: the device that all offers must be, if even that much is known."""

    @property
    def exact(self) -> bool:
        return self.options is not None and len(self.options) == 1

    def met_by(self, offers: Counts) -> bool:
        if any(mode_of(resource) is not self.mode for resource in offers):
            return False
        devices = devices_in(offers)
        if self.options is None:
            return bool(devices) and all(name.startswith(self.only or "") for name in devices)
        return any(_same(devices, option) for option in self.options)

    def __str__(self) -> str:
        if not self.options:
            return f"{self.only or self.mode} devices"
        return describe(self.options[0]) + ("" if self.exact else " (more if the node has more GPUs)")


def _same(offered: Counts, wanted: Counts) -> bool:
    return len(offered) == len(wanted) and all(
        any(same_device(name, kind) and count == number for name, count in offered.items())
        for kind, number in wanted.items()
    )


def expected_of(snapshot: Snapshot, node: Node, goal: Goal, hardware: Hardware) -> Expected:
    if goal.offers:
        return Expected(goal.mode, (devices_in(goal.offers),))
    try:
        options = tuple(option for _, option in options_for(snapshot, node, goal, hardware))
    except ProfileError:
        return Expected(goal.mode, only=_slice_in_name(snapshot, goal))
    return Expected(goal.mode, tuple(option for option in options if option))


def options_for(snapshot: Snapshot, node: Node, goal: Goal, hardware: Hardware) -> tuple[tuple[int, Counts], ...]:
    """For each set of GPUs that the node may have: their number, and the devices that the goal makes of them."""
    shared = _sharing(snapshot, node) if goal.mode is Mode.CONTAINER else None
    return _options(profile_for(snapshot, node, goal), hardware, shared, _mig_strategy(snapshot))


@lru_cache(maxsize=256)  # A fleet has few kinds of node.
def _options(
    profile: Profile, hardware: Hardware, shared: Sharing | None, strategy: str
) -> tuple[tuple[int, Counts], ...]:
    options = []
    for gpus in possible_gpus(hardware, profile):
        devices: Counter[str] = Counter()
        for index, gpu in enumerate(gpus):
            # Each matching entry clears the GPU first, so the last one stands.
            entry = next((entry for entry in reversed(profile) if entry.matches(index, gpu)), None)
            devices.update(entry.devices if entry else {WHOLE_GPU: 1} if shared else {})
        offered = shared.applied_to(_named_by(shared.mig_strategy or strategy, devices)) if shared else dict(devices)
        options.append((len(gpus), offered))
    return tuple(options)


def possible_gpus(hardware: Hardware, profile: Profile) -> list[tuple[PciGpu, ...]]:
    if hardware.gpus:
        return [hardware.gpus]
    filtered = list(dict.fromkeys(gpu.device for entry in profile for gpu in entry.filters))
    if hardware.boards:
        own = [device for card in CARDS if card.board in hardware.boards for device in card.devices]
        filtered = [device for device in filtered if device in own]
    least = hardware.count or 1
    counts = [least] if hardware.count_certain else range(least, max(least, MOST_GPUS) + 1)
    return [(PciGpu(device),) * count for count in counts for device in filtered or [""]]


def profile_for(snapshot: Snapshot, node: Node, goal: Goal) -> Profile:
    """Raises ProfileError if the cluster does not say what the goal's profile makes."""
    if goal.mode is Mode.PASSTHROUGH:
        return _PASSED_THROUGH
    if goal.mode is Mode.VGPU:
        name, profiles = goal.vgpu_config, known_vgpu_profiles(snapshot)
    else:
        name = goal.mig_config or node.labels.get(names.MIG_CONFIG)
        managed = snapshot.policy is not None and snapshot.policy.enables(Operand.MIG_MANAGER)
        if not (managed and name) and shows_mig(node):
            raise ProfileError("MIG is set up outside the operator")
        if not managed or name in (None, names.MIG_DISABLED):
            return _WHOLE
        if goal.mig_config is None and node.labels.get(names.MIG_STATE) == names.FAILED:
            raise ProfileError("the node's MIG profile was not applied")
        profiles = known_mig_profiles(snapshot, node)
    if name not in profiles:
        raise ProfileError(f"it has no profile {name}")
    return profiles[str(name)]


def shows_mig(node: Node) -> bool:
    """Whether the node offers MIG slices, under either strategy."""
    devices = devices_in(node.offers)
    return any(name.startswith(MIG_PREFIX) for name in devices) or (
        any(name.startswith(WHOLE_GPU) for name in devices) and "-MIG-" in node.labels.get(names.GPU_PRODUCT, "")
    )


def known_vgpu_profiles(snapshot: Snapshot) -> dict[str, Profile]:
    name = snapshot.policy.vgpu_configmap if snapshot.policy else names.DEFAULT_VGPU_CONFIGMAP
    return vgpu_profiles(_config_text(snapshot, name, names.PROFILE_KEY))


def known_mig_profiles(snapshot: Snapshot, node: Node) -> dict[str, Profile]:
    return mig_profiles(_config_text(snapshot, mig_configmap(snapshot, node), names.PROFILE_KEY))


def mig_configmap(snapshot: Snapshot, node: Node) -> str:
    name = snapshot.policy.mig_configmap if snapshot.policy else names.DEFAULT_MIG_CONFIGMAP
    generated = names.NODE_MIG_CONFIGMAP.format(node=node.name)
    return generated if name == names.DEFAULT_MIG_CONFIGMAP and generated in snapshot.configmaps else name


def _config_text(snapshot: Snapshot, name: str, key: str) -> str:
    if key not in snapshot.configmaps.get(name, {}):
        raise ProfileError(f"ConfigMap {name} with the key {key} was not found")
    return snapshot.configmaps[name][key]


def _sharing(snapshot: Snapshot, node: Node) -> Sharing:
    config = (snapshot.policy.get("devicePlugin", "config") if snapshot.policy else None) or {}
    if not config.get("name"):
        # The plugin can also be configured behind the operator's back, and then only feature discovery tells.
        replicas = node.labels.get(names.GPU_REPLICAS, "")
        renamed = any(resource.endswith(SHARED_SUFFIX) for resource in node.offers)
        return _shared_by(int(replicas), renamed) if replicas.isdecimal() and int(replicas) > 1 else _UNSHARED
    if config["name"] not in snapshot.configmaps:
        raise ProfileError(f"ConfigMap {config['name']} was not found")
    keys = list(snapshot.configmaps[config["name"]])
    # With no choice made, the plugin falls back to the key `default`, then to the only key, then to no settings.
    fallback = "default" if "default" in keys else keys[0] if len(keys) == 1 else None
    key = node.labels.get(names.PLUGIN_CONFIG) or config.get("default") or fallback
    return sharing(_config_text(snapshot, config["name"], key)) if key else _UNSHARED


@lru_cache(maxsize=16)
def _shared_by(replicas: int, renamed: bool) -> Sharing:
    return Sharing({WHOLE_GPU: replicas}, renamed)


def _mig_strategy(snapshot: Snapshot) -> str:
    return str((snapshot.policy.get("mig", "strategy") if snapshot.policy else None) or "single")


def _named_by(strategy: str, devices: Counts) -> Counts:
    if strategy == "mixed" or not any(name.startswith(MIG_PREFIX) for name in devices):
        return devices
    if strategy != "single" or len(devices) > 1:
        return {}  # The plugin offers no slices, or refuses to start.
    return {WHOLE_GPU: sum(devices.values())}


def _slice_in_name(snapshot: Snapshot, goal: Goal) -> str | None:
    """A generated MIG profile is named after its slice, such as `all-1g.10gb`."""
    match = re.fullmatch(r"all-(\d+g\.\d+gb.*)", goal.mig_config or "")
    return mig_device(match[1]) if match and _mig_strategy(snapshot) == "mixed" else None
