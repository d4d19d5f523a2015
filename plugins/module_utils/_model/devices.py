"""What an extended resource's name says about the device behind it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from functools import cache

from .names import NVIDIA, Mode

Counts = Mapping[str, int]

WHOLE_GPU = "gpu"
MIG_PREFIX = "mig-"
SHARED_SUFFIX = ".shared"
PASSTHROUGH_GPU = "passthrough GPU"

_CONTAINER = re.compile(r"(gpu|mig-.+?)(\.shared)?")
_VGPU = re.compile(r"(?:(?:GRID|NVIDIA)_)?(?P<type>.+-\d+[A-Z]+\d?)")
# A name from pci.ids, a bare device id, or Kata's alias. Other lower-case names are the network operator's.
_PASSTHROUGH = re.compile(r"[A-Z0-9_]+|[0-9a-f]{4}|pgpu")
_NETWORK = re.compile(r"hostdev|rdma|sriov|mlnx|roce|infiniband|nic|(^|[_-])(ib|net|cx\d)")
_COMPANION = re.compile(r"AUDIO|NVSWITCH|USB|UCSI")


@cache
def mode_of(resource: str) -> Mode | None:
    """The mode that offers this resource, or None if it is no GPU device."""
    if not resource.startswith(NVIDIA):
        return None
    name = resource.removeprefix(NVIDIA)
    if _CONTAINER.fullmatch(name):
        return Mode.CONTAINER
    if _VGPU.fullmatch(name):
        return Mode.VGPU
    return Mode.PASSTHROUGH if _PASSTHROUGH.fullmatch(name) else None


def may_be_gpu(resource: str) -> bool:
    """Whether an NVIDIA resource with a name of someone's own choosing could be a GPU, and not a network device."""
    return (
        resource.startswith(NVIDIA) and mode_of(resource) is None and not _NETWORK.search(resource.removeprefix(NVIDIA))
    )


def device_of(resource: str) -> str | None:
    """The device as a profile names it, without what the driver or plugin release chooses.

    None for a function that is passed through beside a GPU, such as its audio controller.
    """
    name = resource.removeprefix(NVIDIA)
    if mode_of(resource) is Mode.PASSTHROUGH:
        return None if _COMPANION.search(name) else PASSTHROUGH_GPU
    vgpu = _VGPU.fullmatch(name)
    return vgpu["type"] if vgpu else name


def devices_in(resources: Counts) -> dict[str, int]:
    devices: Counter[str] = Counter()
    for resource, count in resources.items():
        if device := device_of(resource):
            devices[device] += count
    return dict(devices)


def same_device(offered: str, wanted: str) -> bool:
    """Workstation types carry the product before the profile's name: `RTX_Pro_6000_Blackwell_DC-48Q` is `DC-48Q`."""
    return offered == wanted or offered.endswith("_" + wanted)


def describe(counts: Counts) -> str:
    return ", ".join(f"{name}: {count}" for name, count in sorted(counts.items())) or "nothing"
