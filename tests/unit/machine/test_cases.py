"""Particular turns of events that the state machine must get right."""

from dataclasses import replace
from random import Random

from plugins.module_utils._machine.actions import StartVm, WriteJournal
from plugins.module_utils._machine.vms import VmKeeper
from plugins.module_utils._model.journal import StoppedVm
from plugins.module_utils._model.objects import Pod
from tests.support import objects
from tests.support.objects import Objects
from tests.support.world import World


def world_of(count, mode="container"):
    return World(Random(1), {f"n{index}": mode for index in range(count)})


def run(world, mode, kill_after=None, **options):
    return world.run({"nodes": list(world.snapshot.nodes), "mode": mode, "timeout": 100} | options, kill_after)


def outcomes(result):
    return [node["outcome"] for node in result.nodes.values()]


def hold_gpu(world, name):
    world.snapshot.put_pod(Pod.parse(objects.pod("trainer", name, {"gpu": 1})))


def test_no_node_starts_while_a_failure_too_many_is_being_rolled_back():
    world = world_of(20)
    world.machines["n1"].broken_mode = "vm-passthrough"

    run(world, "vm-passthrough", max_unavailable=2, timeout=60)

    failed_at = next(index for index, (_, text) in enumerate(world.said) if text.startswith("failed"))
    assert not [line for line in world.said[failed_at:] if line[1].startswith("changing")]
    assert len(world.openings) < 20


def test_the_time_spent_on_evidence_is_not_taken_from_the_rollback():
    world = world_of(1)
    world.machines["n0"].broken_mode, world.seconds_to_investigate = "vm-passthrough", 500

    assert outcomes(run(world, "vm-passthrough")) == ["rolled_back"]


def test_a_rollback_resumed_before_any_new_pod_exists_is_still_verified():
    world = world_of(1, "vm-vgpu")
    world.machines["n0"].broken_mode = "container"
    run(world, "container", kill_after=5)
    run(world, "container", kill_after=2)
    journal = world.snapshot.journal
    # As rollback.yml leaves it, when it turns back a node whose operands were gone already.
    journal.put(replace(journal.nodes["n0"], failure="", old_pods=()))

    result = run(world, "container")

    assert (outcomes(result), world.snapshot.nodes["n0"].offers) == (["rolled_back"], {"nvidia.com/NVIDIA_A2-2Q": 8})


def test_a_restarting_operand_costs_no_workload_and_no_driver_reload():
    world = world_of(2)
    for name, operand in (("n0", "dcgm-exporter"), ("n1", "container-toolkit")):
        world._put_operand(name, operand, ready=False)
    hold_gpu(world, "n1")

    result = run(world, "container", workloads="evict", timeout=1200)

    assert (result.ok, outcomes(result)) == (True, ["skipped", "unchanged"])
    assert [text for _, text in world.said if "cordoned" in text or "stopping" in text] == []


def test_a_node_with_no_gpu_holds_no_slot():
    world = world_of(1)
    world.snapshot.nodes["cpu"] = replace(world.snapshot.nodes["n0"], name="cpu", uid="c", labels={}, offers={})

    assert outcomes(run(world, "vm-passthrough")) == ["changed", "refused"]


def test_a_gpu_under_an_alias_is_held_and_a_network_device_is_not():
    cluster = Objects()
    cluster.add_node("n")
    for name in ("Tesla_T4", "a10", "GRID_M60-2B4", "hostdev", "rdma_shared_device_a"):
        cluster.put("pods", objects.pod(name, "n", {name: 1}))

    assert [pod.name for pod in cluster.view("n").holders] == ["Tesla_T4", "a10", "GRID_M60-2B4"]


def test_a_start_that_kubevirt_refuses_is_asked_again_and_the_vm_is_not_forgotten():
    cluster = Objects()
    cluster.add_node("spare", "vm-vgpu")
    snapshot, vm = cluster.snapshot(), StoppedVm("team", "vm", "n", "Always", {"nvidia.com/NVIDIA_A2-2Q": 1}, {})
    snapshot.journal.put(vm)
    keeper = VmKeeper(snapshot)

    assert keeper.due((), 0) == StartVm(vm)
    keeper.refused(vm, "VM is already running", 0)
    assert (keeper.due((), 1), keeper.in_motion) == (None, True)
    assert keeper.due((), 10) == StartVm(vm)
    keeper.started(vm)
    assert keeper.due((), 10) == WriteJournal(drop=(vm,))
