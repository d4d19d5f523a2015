"""The operator's driver upgrade controller, after NVIDIA's k8s-operator-libs. Each pass moves a node one state on."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .. import labels
from ..kube.client import ApiError
from ..kube.objects import (
    Object,
    collection,
    controller_of,
    dig,
    has_condition,
    is_deleting,
    key_of,
    labels_of,
    manifest,
    name_of,
    path_of,
)
from ..operands.driver_manager import can_be_drained, requests_container_gpu
from .releases import Release

if TYPE_CHECKING:
    from ..cluster import Cluster

MANAGER = "gpu-operator"
REQUIRED, CORDON, WAIT_FOR_JOBS = "upgrade-required", "cordon-required", "wait-for-jobs-required"
POD_DELETION, POD_RESTART, VALIDATION = "pod-deletion-required", "pod-restart-required", "validation-required"
UNCORDON, DONE, FAILED = "uncordon-required", "upgrade-done", "upgrade-failed"
MOST_RESTARTS = 10
REVISION = "controller-revision-hash"


def policy_of(spec: Object, release: Release) -> Object | None:
    """None if the controller is off. From 26.7, NVIDIADrivers have it on by default, sandbox workloads or not."""
    if release.from_26_7 and dig(spec, "driver", "useNvidiaDriverCRD"):
        return {"autoUpgrade": True, "maxParallelUpgrades": 1, "maxUnavailable": "25%", "podDeletion": {}}
    policy = dig(spec, "driver", "upgradePolicy") or {}
    return policy if policy.get("autoUpgrade") and not dig(spec, "sandboxWorkloads", "enabled") else None


def is_driver(obj: Object | None) -> bool:
    return labels_of(obj).get("app.kubernetes.io/component") == "nvidia-driver"


@dataclass(frozen=True)
class _Managed:
    node: Object
    pod: Object
    in_sync: bool

    @property
    def state(self) -> str | None:
        return labels_of(self.node).get(labels.UPGRADE_STATE)

    @property
    def cordoned(self) -> bool:
        return bool(dig(self.node, "spec", "unschedulable"))

    @property
    def works(self) -> bool:
        return self.in_sync and has_condition(self.pod, "Ready")


class UpgradeController:
    def __init__(self, cluster: Cluster, namespace: str, release: Release) -> None:
        self.cluster, self.client, self.namespace, self.release = cluster, cluster.client, namespace, release

    async def reconcile(self) -> None:
        policy = policy_of(self.cluster.policy_spec, self.release)
        if policy is None:
            for node in self.cluster.nodes:
                if labels.UPGRADE_STATE in labels_of(node):
                    await self._write(node, None)
            return
        managed = await self._build_state()
        slots = _free_slots(policy, managed)
        for each in managed:
            if each.state == POD_DELETION and policy.get("podDeletion") is None:
                continue  # "pod deletion spec should not be empty", at every pass.
            if each.state != REQUIRED:
                await self._advance(each)
            elif labels_of(each.node).get(labels.UPGRADE_SKIP) != "true" and (slots > 0 or each.cordoned):
                slots -= 1
                await self._write(each.node, CORDON)  # Without asking again whether its pod is outdated.

    async def _build_state(self) -> list[_Managed]:
        """Nothing while a DaemonSet lacks a pod."""
        revisions = await self.client.list(collection("apps/v1", "ControllerRevision", self.namespace))
        newest = {controller_of(each).get("uid"): each for each in sorted(revisions, key=lambda each: each["revision"])}
        managed = []
        for daemonset in filter(is_driver, self.cluster.daemonsets):
            uid = daemonset["metadata"]["uid"]
            pods = [pod for pod in self.cluster.pods if controller_of(pod).get("uid") == uid]
            if len(pods) != dig(daemonset, "status", "desiredNumberScheduled") or uid not in newest:
                return []
            managed += [
                _Managed(node, pod, labels_of(pod)[REVISION] == labels_of(newest[uid])[REVISION])
                for pod in pods
                if (node := self.cluster.nodes.objects.get(pod["spec"].get("nodeName", "")))
            ]
        return managed

    async def _advance(self, each: _Managed) -> None:
        node, state = each.node, each.state
        if state in (None, DONE) and not each.in_sync:
            await self._write(node, REQUIRED, {labels.UPGRADE_KEEP_CORDON: "true"} if each.cordoned else {})
        elif state is None:
            await self._write(node, DONE)
        elif state == CORDON:
            await self._write(node, WAIT_FOR_JOBS, unschedulable=True)
        elif state == WAIT_FOR_JOBS:
            await self._write(node, POD_DELETION)
        elif state == POD_DELETION:
            await self._delete_gpu_pods(node)
        elif state == POD_RESTART:
            await self._restart_driver(each)
        elif (state == VALIDATION and self._is_validated(node)) or (state == FAILED and each.works):
            kept = dig(node, "metadata", "annotations", labels.UPGRADE_KEEP_CORDON)
            await self._write(node, DONE if kept else UNCORDON, {labels.UPGRADE_KEEP_CORDON: None})
        elif state == UNCORDON:
            await self._write(node, DONE, unschedulable=None)

    def _pods_on(self, node: Object) -> Iterator[Object]:
        return (pod for pod in self.cluster.pods if pod["spec"].get("nodeName") == name_of(node))

    def _is_validated(self, node: Object) -> bool:
        validators = (pod for pod in self._pods_on(node) if labels_of(pod).get("app") == "nvidia-operator-validator")
        return any(has_condition(pod, "Ready") for pod in validators)

    async def _delete_gpu_pods(self, node: Object) -> None:
        working = (pod for pod in self._pods_on(node) if dig(pod, "status", "phase") in ("Pending", "Running"))
        pods = list(filter(requests_container_gpu, working))
        if not pods or not all(map(can_be_drained, pods)):
            await self._write(node, FAILED if pods else POD_RESTART)
            return
        for pod in (pod for pod in pods if not is_deleting(pod)):
            eviction = manifest("policy/v1", "Eviction", name_of(pod), pod["metadata"]["namespace"])
            with contextlib.suppress(ApiError):  # A disruption budget is asked again at the next pass.
                await self.client.create(f"{path_of(pod)}/eviction", eviction)
                self.cluster.hosts[name_of(node)].record_harm(key_of(pod), "evicted by the upgrade controller")

    async def _restart_driver(self, each: _Managed) -> None:
        status = each.pod["status"]
        containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
        if not each.in_sync:
            if not is_deleting(each.pod):
                await self.client.delete(path_of(each.pod))
        elif each.works:
            await self._write(each.node, VALIDATION)
        elif any(not container["ready"] and container["restartCount"] > MOST_RESTARTS for container in containers):
            await self._write(each.node, FAILED)

    async def _write(self, node: Object, state: str | None, annotations: Object | None = None, **spec: object) -> None:
        metadata = {"labels": {labels.UPGRADE_STATE: state}, "annotations": annotations or {}}
        written = await self.client.patch(path_of(node), {"metadata": metadata, "spec": spec}, fieldManager=MANAGER)
        await self.cluster.nodes.catch_up(written)


def _free_slots(policy: Object, managed: list[_Managed]) -> int:
    budget = str(policy.get("maxUnavailable", "100%"))
    most = math.ceil(len(managed) * int(budget[:-1]) / 100) if budget.endswith("%") else int(budget)
    unavailable = sum(
        each.cordoned or each.state == CORDON or not has_condition(each.node, "Ready") for each in managed
    )
    in_progress = sum(each.state not in (None, DONE, REQUIRED) for each in managed)
    parallel = policy.get("maxParallelUpgrades", 1)
    return min(parallel - in_progress if parallel else len(managed), most - unavailable)
