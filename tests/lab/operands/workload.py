"""What runs in a user's pod."""

from __future__ import annotations

from ..machine.container import Container, ExitError
from ..machine.hardware import DATACENTER


async def run(container: Container) -> None:
    """Works until it is told to finish. With the NVIDIA runtime class it uses every GPU, having asked for none."""
    pod, hardware = container.pod, container.host.hardware
    if pod.obj["spec"].get("runtimeClassName") == "nvidia" and pod.key not in hardware.holders:
        if hardware.driver != DATACENTER:
            raise ExitError("nvidia-container-cli: initialization error: nvml error: driver not loaded")
        hardware.holders[pod.key] = list(hardware.gpus)
    container.log("working")
    container.rest()
    await pod.finished.wait()
