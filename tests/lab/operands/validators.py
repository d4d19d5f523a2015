"""The two validators, whose marker files order the other operands, and the init containers that wait for them."""

from __future__ import annotations

from .. import labels
from ..machine.container import Container, ExitError, Program
from ..machine.hardware import DATACENTER, VGPU_HOST
from .drivers import DRIVER_READY

WORKLOAD_TYPE = "workload-type"


async def passes(container: Container) -> None:
    """A step with nothing to check."""


async def idles(container: Container) -> None:
    await container.idle()


async def check_driver(container: Container) -> None:
    host = container.host
    await container.wait(
        lambda: host.hardware.driver_on_host or DRIVER_READY in host.markers,
        "failed to validate the driver, retrying after 5 seconds",
    )
    host.set_marker("driver-ready")


async def check_toolkit(container: Container) -> None:
    host = container.host

    def runtime_works() -> bool:
        if not host.cluster.is_enabled("toolkit") or host.labels.get(labels.deploy("container-toolkit")) == "false":
            return True  # Installed on the host.
        return any(toolkit.running for toolkit in host.containers("nvidia-container-toolkit-ctr"))

    await container.wait(runtime_works, "toolkit is not ready")
    host.set_marker("toolkit-ready")


async def check_cuda(container: Container) -> None:
    hardware = container.host.hardware
    if hardware.driver != DATACENTER and not hardware.driver_on_host:
        raise ExitError("Failed to allocate device vector A (error code no CUDA-capable device is detected)!")
    container.host.set_marker("cuda-ready")


async def check_plugin(container: Container) -> None:
    host = container.host
    await container.wait(
        lambda: host.settling or host.devices.offered, "GPU resources are not yet discovered by the node"
    )
    host.set_marker("plugin-ready")


async def operator_validator(container: Container) -> None:
    markers = container.host.markers
    # The shell's * skips hidden files.
    container.pre_stop = lambda: markers.difference_update([m for m in markers if m.endswith("-ready") and m[0] != "."])
    container.log("all validations are successful")
    await container.idle()


async def sandbox_validator(container: Container) -> None:
    markers = container.host.markers
    container.pre_stop = lambda: markers.difference_update([marker for marker in markers if marker[0] != "."])
    container.log("all validations are successful")
    await container.idle()


async def check_vfio(container: Container) -> None:
    host = container.host
    if not _applies(container, labels.PASSTHROUGH, "vfio-pci"):
        return
    host.markers.discard("vfio-pci-ready")
    # The real step exits and is restarted until this holds; so does this one, after a moment's grace.
    gpus = host.hardware.gpus
    if not await host.changed.until(lambda: all(gpu.bound_to == "vfio-pci" for gpu in gpus), timeout=1):
        gpu = next(gpu for gpu in gpus if gpu.bound_to != "vfio-pci")
        raise ExitError(
            "Error: error validating vfio-pci driver installation: "
            f"device not bound to 'vfio-pci'; device: {gpu.address} driver: '{gpu.bound_to or ''}'"
        )
    container.info("Validation completed successfully - all devices are bound to vfio-pci")
    host.set_marker("vfio-pci-ready")


async def check_vgpu_manager(container: Container) -> None:
    host, hardware = container.host, container.host.hardware
    if not _applies(container, labels.VGPU, "vGPU Manager"):
        return
    host.markers -= {"vgpu-manager-ready", "host-vgpu-manager-ready"}
    await container.wait(
        lambda: hardware.driver == VGPU_HOST or hardware.driver_on_host, "command failed, retrying after 5 seconds"
    )
    if container.version >= (26, 3):
        container.info("Waiting for parent devices to be available...")
        await container.wait(lambda: hardware.vgpu_ready, "found 0 mdev parent devices")
    host.set_marker("host-vgpu-manager-ready" if hardware.driver_on_host else "vgpu-manager-ready")


async def check_vgpu_devices(container: Container) -> None:
    host = container.host
    if not _applies(container, labels.VGPU, "vgpu devices"):
        return
    host.markers.discard("vgpu-devices-ready")
    await container.wait(
        lambda: any(gpu.vgpus for gpu in host.hardware.gpus), "No vGPU devices found, retrying after 5 seconds"
    )
    container.info("Validation completed successfully - vGPU devices present on the host")
    host.set_marker("vgpu-devices-ready")


async def await_toolkit(container: Container) -> None:
    await container.wait(
        lambda: "toolkit-ready" in container.host.markers, "waiting for nvidia container stack to be setup"
    )


async def await_vgpu_manager(container: Container) -> None:
    accepted = {"vgpu-manager-ready"} | ({"host-vgpu-manager-ready"} if container.version >= (26, 7) else set())
    await container.wait(lambda: accepted & container.host.markers, "waiting for NVIDIA vGPU Manager to be setup")


def awaiting(mode: str, marker: str, message: str) -> Program:
    """The sandbox plugin's init step for one mode. It trusts the marker files, however old."""

    async def program(container: Container) -> None:
        host = container.host
        await container.wait(lambda: WORKLOAD_TYPE in host.markers, "waiting for workload type status file")
        if host.workload_type == mode:
            await container.wait(lambda: marker in host.markers, message)

    return program


def _applies(container: Container, mode: str, subject: str) -> bool:
    """Each step reads the node's mode afresh, and records it for the plugin."""
    host = container.host
    asked = host.labels.get(labels.MODE)
    host.workload_type = asked if asked in labels.MODES else container.env["DEFAULT_GPU_WORKLOAD_CONFIG"]
    container.info(f"GPU workload configuration: {host.workload_type}")
    host.set_marker(WORKLOAD_TYPE)
    if host.workload_type != mode:
        container.info(f"{subject} not required on the node. Skipping validation.")
    return host.workload_type == mode
