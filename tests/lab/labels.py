"""The node labels that NVIDIA's components and Node Feature Discovery use."""

CONTAINER, PASSTHROUGH, VGPU = MODES = ("container", "vm-passthrough", "vm-vgpu")

MODE = "nvidia.com/gpu.workload.config"
PRESENT = "nvidia.com/gpu.present"
PRODUCT = "nvidia.com/gpu.product"
VGPU_CONFIG = "nvidia.com/vgpu.config"
VGPU_STATE = "nvidia.com/vgpu.config.state"
MIG_CAPABLE = "nvidia.com/mig.capable"
MIG_CONFIG = "nvidia.com/mig.config"
MIG_STATE = "nvidia.com/mig.config.state"
PLUGIN_CONFIG = "nvidia.com/device-plugin.config"
UPGRADE_STATE = "nvidia.com/gpu-driver-upgrade-state"
UPGRADE_SKIP = "nvidia.com/gpu-driver-upgrade.skip"
UPGRADE_KEEP_CORDON = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
UPGRADE_ENABLED_ANNOTATION = "nvidia.com/gpu-driver-upgrade-enabled"

NFD = "feature.node.kubernetes.io/"
NFD_GPU = tuple(f"{NFD}pci-{device}.present" for device in ("10de", "0302_10de", "0300_10de"))
HOSTNAME = "kubernetes.io/hostname"


def deploy(operand: str) -> str:
    return f"nvidia.com/gpu.deploy.{operand}"
