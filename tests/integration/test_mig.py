"""MIG profiles go through the same state machine."""

import pytest

from plugins.module_utils._jobs.switch import switch
from tests.lab import faults
from tests.support.fleet import DEPLOY, TOGETHER, add, assert_in_service, request, switch_nodes
from tests.support.kill import run_killed_after_each_write
from tests.support.run import codes, outcomes


@pytest.mark.parametrize(
    ("release", "strategy", "resource"),
    [("25.10.0", "mixed", "nvidia.com/mig-1g.5gb"), ("26.7.0", "single", "nvidia.com/gpu")],
)
def test_a_profile_is_verified_by_allocatable(lab, release, strategy, resource):
    lab.install(release, mig={"strategy": strategy})
    plain = add(lab, "container", gpus=["A100", "A100"])
    rebooting = add(lab, "container", gpus=["A100", "A100"], faults=[faults.MigNeedsReboot()])
    arriving = add(lab, "vm-passthrough", gpus=["A100", "A100"])
    nodes = [plain, rebooting, arriving]

    result = switch_nodes(lab, nodes, "container", mig_config="all-1g.5gb", **TOGETHER)

    assert result["ok"], result["findings"]
    for node in nodes:
        assert_in_service(lab, node, {resource: 14})
    assert (plain.counters["driver_loads"], rebooting.counters["reboots"]) == (0, 1)
    assert not switch_nodes(lab, nodes, "container", mig_config="all-1g.5gb")["changed"]
    assert not switch_nodes(lab, nodes, "container")["changed"]


def test_a_profile_that_26_7_generates_per_node(lab):
    lab.install("26.7.0", mig={"strategy": "mixed"})
    node = add(lab, "vm-passthrough", gpus=["H100"])

    assert switch_nodes(lab, [node], "container", mig_config="all-1g.20gb")["ok"]
    assert node.offers == {"nvidia.com/mig-1g.20gb": 4}


def test_mig_is_turned_off_before_a_node_leaves_container_mode_even_through_kills(lab):
    node = add(lab, "container", gpus=["A100"], mig_config="all-1g.5gb")

    result, _ = run_killed_after_each_write(switch, lab, **request([node], "vm-passthrough"))

    assert result["ok"], result["findings"]
    assert not node.hardware.gpus[0].mig_enabled
    assert list(node.offers.values()) == [1]


@pytest.mark.usefixtures("impatient")
def test_a_rollback_turns_mig_on_again(lab):
    broken = faults.CrashLoop("nvidia-vfio-manager", ["cannot bind"])
    node = add(lab, "container", gpus=["A100"], mig_config="all-1g.5gb", faults=[broken])

    assert outcomes(switch_nodes(lab, [node], "vm-passthrough")) == {node.name: "rolled_back"}
    assert_in_service(lab, node, {"nvidia.com/gpu": 7})


def test_refusals(lab):
    no_mig, unmanaged = add(lab, "container"), add(lab, "container", gpus=["A100"], mig_config="all-1g.5gb")
    assert codes(switch_nodes(lab, [no_mig], "container", mig_config="all-1g.5gb")) == ["profile-does-not-fit"]
    assert codes(switch_nodes(lab, [unmanaged], "container", mig_config="all-1g.6gb")) == ["unknown-profile"]

    unmanaged.label({DEPLOY + "mig-manager": "false"})
    unmanaged.wait_for(lambda n: "nvidia-mig-manager" not in n.pods)
    assert codes(switch_nodes(lab, [unmanaged], "vm-passthrough")) == ["mig-in-the-way"]
    assert lab.writes() == []
