"""The cluster's own vGPU, MIG and sharing profiles, read as NVIDIA's managers read them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import yaml

from .devices import MIG_PREFIX, SHARED_SUFFIX, WHOLE_GPU, Counts
from .names import NVIDIA
from .objects import PciGpu, dig

# These name the MIG instance behind a vGPU type, and are not part of the type.
_MIG_ATTRIBUTE = re.compile(r"(?<=\d[ABCQ])(MEALL|NOME|ME|GFX)$")


class ProfileError(ValueError):
    """A profile ConfigMap is missing or malformed."""


@dataclass(frozen=True, eq=False)
class ProfileEntry:
    indices: tuple[int, ...] | None
    """None means every GPU."""
    filters: tuple[PciGpu, ...]
    devices: Counts
    """Per GPU."""

    def matches(self, index: int, gpu: PciGpu) -> bool:
        if self.indices is not None and index not in self.indices:
            return False
        return not self.filters or any(
            wanted.device == gpu.device and (not wanted.subsystem or gpu.subsystem in ("", wanted.subsystem))
            for wanted in self.filters
        )


Profile = tuple[ProfileEntry, ...]


@lru_cache(maxsize=64)
def vgpu_profiles(text: str) -> dict[str, Profile]:
    return _profiles(text, "vgpu-configs")


@lru_cache(maxsize=64)
def mig_profiles(text: str) -> dict[str, Profile]:
    return _profiles(text, "mig-configs")


def mig_device(slice_name: str) -> str:
    """The mixed strategy's name for a slice: `mig-1g.5gb.me` for `1g.5gb+me`."""
    return MIG_PREFIX + slice_name.replace("+", ".")


def _load(text: str) -> Any:
    try:
        return yaml.load(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise ProfileError(f"it is not YAML: {' '.join(str(error).split())}") from error


def _profiles(text: str, section: str) -> dict[str, Profile]:
    profiles = dig(_load(text), section)
    if not isinstance(profiles, Mapping):
        raise ProfileError(f"it has no `{section}`")
    parsed = {}
    for name, entries in profiles.items():
        try:
            parsed[str(name)] = tuple(_entry(entry, vgpu=section == "vgpu-configs") for entry in entries)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ProfileError(f"its profile {name} is malformed ({error!r})") from error
    return parsed


def _entry(raw: Mapping[str, Any], *, vgpu: bool) -> ProfileEntry:
    filters = raw.get("device-filter") or []
    if vgpu:
        devices = {_MIG_ATTRIBUTE.sub("", kind): int(count) for kind, count in raw["vgpu-devices"].items()}
    elif raw["mig-enabled"]:
        devices = {mig_device(kind): int(count) for kind, count in (raw.get("mig-devices") or {}).items()}
    else:
        devices = {WHOLE_GPU: 1}
    return ProfileEntry(
        indices=None if raw["devices"] == "all" else tuple(int(index) for index in raw["devices"]),
        filters=tuple(map(_filter, filters if isinstance(filters, list) else [filters])),
        devices={kind: count for kind, count in devices.items() if count},
    )


def _filter(value: str | int) -> PciGpu:
    """`0x25B610DE` is device, then vendor; a subsystem id may follow a colon. Unquoted, YAML makes it a number."""
    main, _, subsystem = str(value).partition(":")
    return PciGpu(_device_id(main), _device_id(subsystem) if subsystem else "")


def _device_id(text: str) -> str:
    number = int(text, 0)
    return f"{number >> 16 or number:04x}"


@dataclass(frozen=True, eq=False)
class Sharing:
    """The device plugin's settings that change what a container node offers."""

    replicas: Counts
    rename: bool = False
    mig_strategy: str | None = None

    def applied_to(self, devices: Counts) -> dict[str, int]:
        return {
            name + (SHARED_SUFFIX if self.rename and name in self.replicas else ""): count * self.replicas.get(name, 1)
            for name, count in devices.items()
        }


@lru_cache(maxsize=64)
def sharing(text: str) -> Sharing:
    config = _load(text)
    method = dig(config, "sharing", "timeSlicing") or dig(config, "sharing", "mps") or {}
    try:
        replicas = {each["name"].removeprefix(NVIDIA): int(each["replicas"]) for each in method.get("resources") or ()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ProfileError(f"its sharing settings are malformed ({error!r})") from error
    return Sharing(replicas, bool(method.get("renameByDefault")), dig(config, "flags", "migStrategy"))
