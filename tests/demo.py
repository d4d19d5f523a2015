"""`make demo`: plain relabelling breaks a node; the collection finishes it, and switches a healthy one."""

import shlex
import subprocess
import sys

from tests.lab import Lab
from tests.support.run import BIN, ROOT, environment

MODE, PROFILE, STATE = (f"nvidia.com/{key}" for key in ("gpu.workload.config", "vgpu.config", "vgpu.config.state"))
WANTED = {"nvidia.com/NVIDIA_A2-2Q": 8}


def heading(text):
    print(f"\n=== {text}\n", flush=True)


def show(nodes):
    for node in nodes:
        offers = ", ".join(f"{name}: {count}" for name, count in node.offers.items()) or "NO GPU"
        print(f"{node.name}  {node.labels[MODE]:<15} {offers}", flush=True)


def play(lab, name, *args):
    command = ["ansible-playbook", f"playbooks/{name}.yml", *args]
    print(f"$ {shlex.join(command)}", flush=True)
    quiet = {
        "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false",
        "ANSIBLE_LOCALHOST_WARNING": "false",
        "ANSIBLE_INVENTORY_UNPARSED_WARNING": "false",
        "PYTHONWARNINGS": "ignore",
    }
    command[0] = str(BIN / command[0])
    return subprocess.run(command, cwd=ROOT, env=environment(lab, **quiet), stdin=subprocess.DEVNULL).returncode


def demo(lab):
    broken, healthy = nodes = lab.add_nodes(2, mode="vm-passthrough", vf_delay=2)
    show(nodes)

    heading(f"Relabelling {broken.name} by hand, to vm-vgpu with the profile A2-2Q")
    broken.label({MODE: "vm-vgpu", PROFILE: "A2-2Q"})
    broken.wait_for(lambda state: state.labels.get(STATE) == "failed" and not state.offers)
    show(nodes)
    print("\nThe label was accepted, and the node has lost its GPU.")

    heading("Asking why")
    play(lab, "diagnose")

    heading("Switching both nodes with the collection")
    status = play(lab, "switch_to_vgpu", "-e", f"gpu_nodes={broken.name},{healthy.name}", "-e", "gpu_vgpu_config=A2-2Q")

    heading("What the nodes offer now")
    show(nodes)
    return status or int(any(node.offers != WANTED for node in nodes))


if __name__ == "__main__":
    heading("Starting the lab: a real Kubernetes control plane, with simulated GPUs and a simulated GPU Operator 25.10")
    with Lab() as running:
        sys.exit(demo(running))
