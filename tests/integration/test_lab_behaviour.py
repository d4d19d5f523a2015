"""What the lab does beyond the recordings: the kubelet, workloads, faults, MIG and the API server."""

from __future__ import annotations

import json
import subprocess

import pytest

from tests.lab import ApiError, Identity, Lab, Node, NodeState, Timing, faults, labels
from tests.lab.kube.objects import manifest, path_of
from tests.lab.operands.drivers import DONE

GPU = {"nvidia.com/gpu": 1}
A2_WHOLE = "nvidia.com/GA107GL_A2___A16"
A2_2Q = "nvidia.com/NVIDIA_A2-2Q"
VGPU_NODE = {"mode": labels.VGPU, "vgpu_config": "A2-2Q"}


def kubectl(lab: Lab, user: Identity | None, *arguments: str) -> subprocess.CompletedProcess[str]:
    cache = lab.kubeconfig.parent / "kubectl-cache"
    command = [lab.bin / "kubectl", "--kubeconfig", user or lab.kubeconfig, "--cache-dir", cache, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def has_logged(node: Node, container: str, text: str) -> NodeState:
    return node.wait_for(lambda _: any(text in line for line in node.log(container)))


@pytest.mark.parametrize(
    ("options", "offers"),
    [
        ({"gpus": []}, {}),
        ({"gpus": ["A10G"] * 4, "faults": [faults.HostDriver()]}, {"nvidia.com/gpu": 4}),
        ({"gpus": ["A10G"], "labels": {labels.NFD_GPU[0]: None}}, {}),
        ({"mode": labels.PASSTHROUGH, "gpus": ["A16", "M60"]}, {A2_WHOLE: 1, "nvidia.com/GM204GL_TESLA_M60": 1}),
        ({"mode": labels.VGPU, "gpus": ["T4", "A10"]}, {"nvidia.com/GRID_T4-8Q": 2, "nvidia.com/NVIDIA_A10-12Q": 2}),
        ({"gpus": ["A100"]}, GPU),
        ({"gpus": ["H100"], "mig_config": "all-1g.10gb"}, {"nvidia.com/gpu": 7}),
    ],
)
def test_a_node_arrives_settled(lab: Lab, options: dict, offers: dict) -> None:
    node = lab.add_node(**options)
    assert node.offers == offers
    assert set(node.pods.values()) <= {"Ready"}


def test_a_cold_node_starts_by_itself(lab: Lab) -> None:
    lab.add_node(gpus=["A100"], settle=False).wait_for(
        lambda n: n.offers == GPU and n.labels.get(labels.MIG_STATE) == "success"
    )


def test_profiles_by_index_and_sharing(lab: Lab) -> None:
    entries = [{"devices": [0], "vgpu-devices": {"A2-2Q": 8}}, {"devices": [1], "vgpu-devices": {"A2-8Q": 2}}]
    lab.set_vgpu_profiles({"split": entries}, default="split")
    lab.time_slice(4, rename=True)
    assert lab.add_node(mode=labels.VGPU, gpus=["A2", "A2"]).offers == {A2_2Q: 8, "nvidia.com/NVIDIA_A2-8Q": 2}
    assert lab.add_node().offers == {"nvidia.com/gpu.shared": 4}


def test_node_feature_lists_virtual_functions(lab: Lab) -> None:
    lab.add_node(**VGPU_NODE)
    lab.add_node(node_feature=False)
    (feature,) = lab.api.list("/apis/nfd.k8s-sigs.io/v1alpha1/nodefeatures")
    devices = feature["spec"]["features"]["instances"]["pci.device"]["elements"]
    assert sum(device["attributes"]["vendor"] == "10de" for device in devices) == 1 + 16


def test_openshift_logs_in_the_toolkit_container(lab: Lab) -> None:
    lab.install(openshift=True)
    node = lab.add_node(**VGPU_NODE)
    pod = node.pod("nvidia-vgpu-manager-daemonset")
    assert pod["metadata"]["labels"]["app"].startswith("nvidia-vgpu-manager-daemonset-9.6.")
    log = f"{path_of(pod)}/log"
    assert lab.api.get(log, container="openshift-driver-toolkit-ctr", tailLines=1) == f"{DONE}\n"
    assert DONE not in lab.api.get(log, container=faults.VGPU_MANAGER)
    assert len(lab.api.get(log, container=faults.VGPU_MANAGER, limitBytes=9, timestamps="true")) == 9


def test_uninstall_removes_the_kind(lab: Lab) -> None:
    lab.uninstall()
    assert lab.api.find("/apis/nvidia.com/v1/clusterpolicies") is None
    assert lab.add_node().pods == {}


def test_a_crash_loop_keeps_its_previous_log(lab: Lab) -> None:
    node = lab.add_node(faults=[faults.CrashLoop("nvidia-driver-ctr", ["no headers"], tag="590")])
    lab.patch_policy(driver={"version": "590.1"})
    node.delete_pod("nvidia-driver-daemonset")
    node.wait_for(lambda n: n.pods.get("nvidia-driver-daemonset") == "CrashLoopBackOff")
    assert lab.api.get(f"{path_of(node.pod('nvidia-driver-daemonset'))}/log", previous="true") == "no headers\n"
    node.clear()
    node.wait_for(lambda n: n.offers == GPU and n.hardware.driver_version == "590.1")


def test_an_image_that_cannot_be_pulled(lab: Lab) -> None:
    node = lab.add_node(faults=[faults.ImagePullFails("nvidia-vfio-manager")])
    node.label({labels.MODE: labels.PASSTHROUGH})
    node.wait_for(lambda n: n.pods.get("nvidia-vfio-manager") == "ImagePullBackOff")
    node.clear()
    node.wait_for(lambda n: n.offers == {A2_WHOLE: 1})


def test_a_held_gpu_stops_the_driver_manager(lab: Lab) -> None:
    node = lab.add_node()
    pod = lab.workloads.pod(node, "trainer", resources={}, runtime_class="nvidia")
    node.label({labels.MODE: labels.PASSTHROUGH})
    has_logged(node, "k8s-driver-manager", "driver is in use")
    assert [(harm.workload, harm.what) for harm in lab.harm] == [("workloads/trainer", "driver stopped")]
    lab.workloads.finish(pod)
    node.wait_for(lambda n: n.offers == {A2_WHOLE: 1})


def test_the_driver_manager_evicts_and_lifts_the_cordon(lab: Lab) -> None:
    node = lab.add_node()
    lab.workloads.deployment(node)
    node.cordon()
    node.delete_pod("nvidia-driver-daemonset")
    node.wait_for(lambda n: not n.cordoned)
    assert "evicted by the driver manager" in {harm.what for harm in lab.harm}


def test_a_budget_refuses_an_eviction(lab: Lab) -> None:
    deployment = lab.workloads.deployment(lab.add_node())
    lab.workloads.budget(deployment)
    (pod,) = lab.workloads.pods_of(deployment)
    with pytest.raises(ApiError, match=r"429.*disruption budget"):
        lab.api.create(f"{path_of(pod)}/eviction", manifest("policy/v1", "Eviction", pod["metadata"]["name"]))


@pytest.mark.parametrize("fault", [faults.NoVfs(), faults.VfsAfterLog(60)])
def test_the_done_line_can_mislead(lab: Lab, fault: faults.Fault) -> None:
    node = lab.add_node(mode=labels.PASSTHROUGH, faults=[fault])
    node.label({labels.MODE: labels.VGPU})
    has_logged(node, faults.VGPU_MANAGER, DONE)
    has_logged(node, faults.DEVICE_MANAGER, "no parent devices found")


def test_a_restart_of_the_vgpu_manager_loses_the_vgpus(lab: Lab) -> None:
    node = lab.add_node(**VGPU_NODE)
    node.inject(faults.VfCreationFails(), faults.ContainerRestart())
    node.wait_for(lambda n: node.counters["driver_loads"] == 2 and n.hardware.vgpu_ready)
    assert node.hardware.gpus[0].vgpus == {}
    assert (node.labels[labels.VGPU_STATE], node.offers) == ("success", {A2_2Q: 8})


def test_a_vgpu_manager_on_the_host_works_only_on_26_7(lab: Lab) -> None:
    lab.install("26.7.0", vgpuManager={"enabled": False})
    assert lab.add_node(**VGPU_NODE, faults=[faults.HostVgpuManager()]).offers == {A2_2Q: 8}
    lab.install("25.10.0", vgpuManager={"enabled": False})
    node = lab.add_node(**VGPU_NODE, faults=[faults.HostVgpuManager()], settle=False)
    state = has_logged(node, "vgpu-devices-validation", "No vGPU devices found")
    assert state.pods.get(faults.DEVICE_MANAGER) != "Ready"


def test_a_node_goes_down_and_away(lab: Lab) -> None:
    node = lab.add_node()
    node.inject_when(lambda n: n.cordoned, faults.NotReady(0.2))
    node.cordon()
    node.wait_for(lambda _: node.history.values("ready") == [False, True])
    node.inject(faults.NodeDeleted())
    assert lab.api.find(node.path) is None


def test_mig_mixed_with_a_reboot(lab: Lab) -> None:
    lab.install(mig={"strategy": "mixed"})
    node = lab.add_node(gpus=["A100"], faults=[faults.MigNeedsReboot()])
    node.label({labels.MIG_CONFIG: "all-balanced"})
    slices = {"nvidia.com/mig-1g.5gb": 2, "nvidia.com/mig-2g.10gb": 1, "nvidia.com/mig-3g.20gb": 1}
    node.wait_for(lambda n: n.offers == slices and set(n.pods.values()) == {"Ready"})
    assert node.history.values("label", labels.MIG_STATE) == ["pending", "rebooting", "pending", "success"]
    assert node.counters["reboots"] == 1


@pytest.mark.parametrize(("release", "state"), [("25.10.0", "failed"), ("26.7.0", "success")])
def test_only_26_7_generates_mig_profiles(lab: Lab, release: str, state: str) -> None:
    lab.install(release)
    node = lab.add_node(gpus=["H100"])
    node.label({labels.MIG_CONFIG: "all-1g.20gb"})
    node.wait_for(lambda _: node.history.values("label", labels.MIG_STATE)[-1:] == [state])


@pytest.mark.parametrize("certificate", [False, True])
def test_a_restricted_user_is_refused_and_counted(lab: Lab, certificate: bool) -> None:
    user = lab.kubeconfig_for([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}], certificate=certificate)
    assert json.loads(kubectl(lab, user, "get", "--raw", "/api/v1/nodes").stdout)["items"]
    assert "Forbidden" in kubectl(lab, user, "delete", "--raw", "/api/v1/nodes/none").stderr
    assert [(r.verb, r.resource, r.status) for r in lab.writes(user)] == [("delete", "nodes", 403)]
    assert lab.requests() == lab.requests(user)
    assert lab.requests("someone-else") == []


def test_a_switch_outlives_an_api_server_restart(lab: Lab) -> None:
    node = lab.add_node(mode=labels.PASSTHROUGH, timing=Timing(driver_load=1))
    node.label({labels.MODE: labels.CONTAINER})
    lab.restart_api_server()
    node.wait_for(lambda n: n.offers == GPU)


def test_reset_leaves_nothing_of_a_test(lab: Lab) -> None:
    before = lab.policy["spec"]
    lab.workloads.deployment(lab.add_node())
    lease = lab.api.add(manifest("coordination.k8s.io/v1", "Lease", "gpufleet", lab.namespace))
    lab.manage(lab.policy, {"spec": {"mig": {"strategy": "none"}}})
    lab.reset()
    assert [pod["metadata"]["labels"]["app"] for pod in lab.api.list("/api/v1/pods")] == ["gpu-operator"]
    assert lab.api.find(path_of(lease)) is None
    assert lab.policy["spec"] == before
    assert "argocd" not in json.dumps(lab.policy)
