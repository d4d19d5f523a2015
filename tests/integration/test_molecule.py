"""Run each molecule scenario, idempotence step included, on a lab with the nodes that it needs."""

import os
import re
import subprocess

import pytest

from tests.support.accounts import UPGRADE
from tests.support.run import BIN, ROOT, environment


def one_passthrough_node(lab):
    lab.add_node("gpu-1", mode="vm-passthrough", vf_delay=1)


def three_groups(lab):
    for name, mode, gpu in (
        ("vdi-1", "container", "A10"),
        ("vdi-2", "vm-passthrough", "A10"),
        ("render-1", "container", "A2"),
        ("batch-1", "vm-passthrough", "A100"),
    ):
        lab.add_node(name, mode=mode, gpus=[gpu], vf_delay=1)


def helm_release(lab):
    lab.install_with_helm("25.10.0")
    lab.add_node("gpu-1")
    return {"role": UPGRADE, "CHART": str(lab.helm.chart("25.10.1"))}


SCENARIOS = {
    "switch": one_passthrough_node,
    "fleet": three_groups,
    "repair": one_passthrough_node,
    "upgrade": helm_release,
}


@pytest.mark.parametrize(
    "scenario", sorted(path.parent.name for path in ROOT.glob("extensions/molecule/*/molecule.yml"))
)
def test_scenario(lab, scenario, tmp_path):
    variables = SCENARIOS[scenario](lab) or {}
    env = environment(
        lab,
        ANSIBLE_COLLECTIONS_PATH=str(ROOT / "playbooks" / "collections"),
        MOLECULE_EPHEMERAL_DIRECTORY=str(tmp_path),
        KUBECACHEDIR=str(tmp_path),
        **variables,
    )
    env["PATH"] += f"{os.pathsep}{lab.bin}"

    done = subprocess.run(
        [BIN / "molecule", "test", "--scenario-name", scenario],
        cwd=ROOT,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )

    assert done.returncode == 0, done.stdout
    assert re.search("changed=[1-9]", done.stdout), "the first converge had nothing to do"
    assert "idempotence" in done.stdout
