"""What the upgrade tests ask of a lab."""

from dataclasses import replace

from tests.lab import Timing, faults
from tests.support import fleet

DRIVER, VGPU_MANAGER = "nvidia-driver-daemonset", "nvidia-vgpu-manager-daemonset"
# A crash loop passes the operator's ten restarts in a second or two.
QUICK = replace(Timing().scaled(0.25), restart_backoff=0.01, shutdown_timeout=Timing.shutdown_timeout)
TIMEOUT = 60
NO_SANDBOX = {"sandboxWorkloads": {"enabled": False}}
CRASH_LINE = "modprobe: ERROR: could not insert 'nvidia': No such device"


def crashes_with(tag, container="nvidia-driver-ctr"):
    return faults.CrashLoop(container, [CRASH_LINE], tag=tag)


def tag_of(node, daemonset=DRIVER):
    return node.pod(daemonset)["spec"]["containers"][0]["image"].rpartition(":")[2].partition("-")[0]


def pod_ids(node):
    return {role: node.pod(role)["metadata"]["uid"] for role in node.pods if "/" not in role}


def strategy(lab):
    return lab.policy["spec"]["daemonsets"]["updateStrategy"]


def leftovers(lab):
    """Whatever a finished upgrade should have taken away again."""
    found = fleet.leftovers(lab)
    found += [] if strategy(lab) == "RollingUpdate" else [strategy(lab)]
    for node in lab.nodes.values():
        marks = (*node.labels, *node.annotations)
        found += [
            f"{node.name}: {key}" for key in marks if key.startswith(("gpufleet", "nvidia.com/gpu-driver-upgrade."))
        ]
        found += [f"{node.name} is cordoned"] * node.cordoned
    return found
