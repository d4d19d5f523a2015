"""The MIG manager of mig-parted: applies a profile once per change of the label."""

from __future__ import annotations

import asyncio
import contextlib

from .. import labels
from ..gpu_operator import profiles
from ..kube.objects import Object, dig, labels_of, path_of
from ..machine.container import Container
from ..machine.hardware import Gpu
from .configuring import LabelWatch, StepError, matches, read_config, update_node

PAUSE = "paused-for-mig-change"
CLIENTS = {
    "device-plugin": "nvidia-device-plugin-daemonset",
    "gpu-feature-discovery": "gpu-feature-discovery",
    "dcgm-exporter": "nvidia-dcgm-exporter",
    "dcgm": "nvidia-dcgm",
    "nvsm": None,
}
REBOOT_SECONDS = 1.0
Plan = list[tuple[Object, Gpu]]


async def run(container: Container) -> None:
    manager = _MigManager(container)
    await manager.generate_defaults()
    watch = LabelWatch(container, labels.MIG_CONFIG)
    with container.host.cluster.nodes.calling(watch.observe):
        while True:
            container.info(f"Waiting for change to '{labels.MIG_CONFIG}' label")
            profile = await watch.next()
            container.info(f"Updating to MIG config: {profile}")
            try:
                await manager.change(profile)
            except StepError as error:
                container.info(f"Error: {error}", "error")
            else:
                container.info(f"Successfully updated to MIG config: {profile}")


class _MigManager:
    def __init__(self, container: Container) -> None:
        self.container = container
        self.host = container.host
        self.hardware = container.host.hardware
        self.info = container.info
        self.generated: Object | None = None
        self.first_read: dict[str, str] = {}
        # A global in the real manager, never reset: after one change has succeeded, a failure unpauses nothing.
        self.has_restarted_clients = False

    async def generate_defaults(self) -> None:
        if "DEFAULT_CONFIG_FILE" in self.container.env:
            self.info("Generating MIG configuration from hardware...")
            self.generated = profiles.generated_mig([gpu.model for gpu in self.hardware.gpus])
            name = f"{self.host.name}-mig-config"
            await self.host.client.apply(profiles.mig_config_map(name, self.container.pod.namespace, self.generated))

    async def change(self, profile: str) -> None:
        self.first_read = await self.host.read_labels()
        try:
            plan = await self._plan(profile)
            if self._is_applied(plan):
                self.info("Selected MIG config is already applied")
            elif self.host.settling:
                self._set_modes(plan, at_once=True)
                self._create_devices(plan)
            else:
                await self._reconfigure(plan)
        except _SilentError:
            raise
        except StepError:
            with contextlib.suppress(StepError):
                await self._finish("failed")
            raise
        await self._finish("success")

    async def _plan(self, profile: str) -> Plan:
        if self.generated:
            entries = self.generated.get(profile)
        else:
            config = await read_config(self.container, self.container.pod.config_map("mig-parted-config"))
            entries = dig(config, "mig-configs", profile)
        if not entries:
            self.info(f"Error selecting MIG config: selected mig-config not present: {profile}", "fatal")
            raise StepError("failed to validate MIG configuration: exit status 1")
        return list(matches(entries, self.hardware.gpus))

    def _is_applied(self, plan: Plan) -> bool:
        wanted = {gpu: (entry["mig-enabled"], entry.get("mig-devices") or {}) for entry, gpu in plan}
        return all(wanted.get(gpu) == (gpu.mig_enabled, gpu.mig_devices) for gpu in self.hardware.gpus)

    async def _reconfigure(self, plan: Plan) -> None:
        mode_differs = any(gpu.mig_enabled != entry["mig-enabled"] for entry, gpu in plan)
        if mode_differs and self.first_read.get(labels.MIG_STATE) == "rebooting":
            raise StepError("MIG mode change did not take effect after rebooting")
        await self._set_state("pending", "pending")
        self.info(
            "Shutting down all GPU clients in Kubernetes by disabling their component-specific nodeSelector labels"
        )
        await update_node(self.container, "pause", self._clients(PAUSE))
        for client, app in CLIENTS.items():
            if app and not await self.host.until_gone(app):
                raise _SilentError(f"failed to wait for pods to be deleted: {client} pod did not shutdown")
        await asyncio.sleep(self.host.timing.profile_apply)
        if not self._set_modes(plan, at_once=not self.hardware.mig_needs_reboot):
            if self.container.env.get("WITH_REBOOT") == "true":
                await self._reboot()
            raise StepError("failed to apply MIG configuration: exit status 1")
        self._create_devices(plan)
        await self._restart_validator()
        self.has_restarted_clients = True
        await update_node(self.container, "unpause", self._clients("true"))

    def _set_modes(self, plan: Plan, at_once: bool) -> bool:
        """Whether every mode took effect. On a GPU that is in use, it waits for a reset."""
        for entry, gpu in plan:
            if gpu.mig_enabled == entry["mig-enabled"]:
                continue
            if not gpu.model.mig_profiles:
                self.info(f"cannot set MIG mode on non MIG-capable GPU {gpu.index}", "fatal")
            elif at_once and not self.hardware.holders_of([gpu]):
                gpu.mig_enabled, gpu.mig_devices = entry["mig-enabled"], {}
            else:
                gpu.mig_after_reboot = entry["mig-enabled"]
                self.info(f"Error resetting GPU {gpu.address}: In use by another client", "fatal")
        return all(gpu.mig_enabled == entry["mig-enabled"] for entry, gpu in plan)

    def _create_devices(self, plan: Plan) -> None:
        self.hardware.counters["mig_applies"] += 1
        for entry, gpu in plan:
            devices = entry.get("mig-devices") or {}
            if devices == gpu.mig_devices:
                continue
            if self.hardware.holders_of([gpu]):
                self.info("error clearing MigConfig: error destroying Compute instance: ERROR_IN_USE", "fatal")
                raise StepError("failed to apply MIG configuration: exit status 1")
            gpu.mig_devices = {}
            slices = sum(int(kind.partition("g")[0]) * count for kind, count in devices.items())
            if slices > 7 or any(count > gpu.model.mig_profiles.get(kind, 0) for kind, count in devices.items()):
                self.info("Error setting MIGConfig: error attempting multiple config orderings", "fatal")
                raise StepError("failed to apply MIG configuration: exit status 1")
            gpu.mig_devices = dict(devices)
        self.hardware.changed()

    async def _reboot(self) -> None:
        await self._set_state("rebooting", "rebooting")
        self.info("Rebooting the node...")
        self.host.tasks.spawn(self.host.reboot(REBOOT_SECONDS))
        await self.container.idle()

    async def _restart_validator(self) -> None:
        self.info("Restarting validator pod to re-run all validations")
        for pod in list(self.host.pod_objects.values()):
            if labels_of(pod).get("app") == "nvidia-operator-validator":
                await self.host.client.delete(path_of(pod))

    async def _finish(self, state: str) -> None:
        if not self.has_restarted_clients:
            await update_node(self.container, "unpause", self._clients("true"))
        await self._set_state("result", state)

    async def _set_state(self, step: str, state: str) -> None:
        self.info(f"Changing the '{labels.MIG_STATE}' node label to '{state}'")
        await update_node(self.container, step, {labels.MIG_STATE: state})

    def _clients(self, value: str) -> dict[str, str]:
        """Only `false` is respected: another manager's pause is overwritten, and an absent label is made."""
        names = map(labels.deploy, CLIENTS)
        return {name: "false" if self.first_read.get(name) == "false" else value for name in names}


class _SilentError(StepError):
    """A failure after which the real manager sets no state, so `pending` and the pauses stay."""
