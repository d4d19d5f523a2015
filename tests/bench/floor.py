"""The floor: the steps of a switch to vGPU by a bare script that can see the lab's hardware, and checks nothing."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.fleet import DEPLOY, MODE, OFFERS, VGPU_CONFIG


def switch(node):
    node.cordon()
    node.label({DEPLOY + "operands": "false"})
    node.wait_for(lambda state: not state.pods)
    node.label(
        {DEPLOY + "operands": None, DEPLOY + "vgpu-device-manager": "false", MODE: "vm-vgpu", VGPU_CONFIG: "A2-2Q"}
    )
    node.wait_for(lambda state: state.hardware.vgpu_ready, timeout=300)
    node.label({DEPLOY + "vgpu-device-manager": "true"})
    node.wait_for(lambda state: state.offers == OFFERS["vm-vgpu"] and set(state.pods.values()) == {"Ready"})
    node.cordon(False)


def seconds_for(nodes, window):
    began = time.monotonic()
    switch(nodes[0])
    with ThreadPoolExecutor(window) as pool:
        list(pool.map(switch, nodes[1:]))
    return time.monotonic() - began
