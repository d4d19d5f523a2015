"""The inventory plugin, and that no text from a cluster is evaluated, there or anywhere else."""

import json

import pytest

from tests.lab import NodeSpec, faults
from tests.support import environments
from tests.support.accounts import READ, account
from tests.support.run import BIN, ROOT, WITH_COLLECTION, environment, run_command

HOSTILE = "{{ 191 * 7 }}"
EVALUATED = "=1337"


def source(folder, **options):
    path = folder / "lab.gpu_nodes.yml"
    path.write_text(json.dumps({"plugin": "gpufleet.core.gpu_nodes", **options}))
    return path


def listing(path, *args, **env):
    output = path.with_name("listing.json")
    settings = environment(ANSIBLE_INVENTORY_UNPARSED_FAILED="1", **WITH_COLLECTION, **env)
    done = run_command(BIN / "ansible-inventory", "-i", path, "--list", "--output", output, *args, env=settings)
    assert done.returncode == 0, done.stdout
    return json.loads(output.read_text())


def test_nodes_are_grouped_described_and_cached(lab, tmp_path):
    lab.add_nodes([NodeSpec(mode="vm-vgpu", vgpu_config="A2-2Q"), NodeSpec(gpus=["T4"], labels={"pool": "batch"})])
    path = source(
        tmp_path,
        ca_cert=str(lab.ca_file),
        keyed_groups=[{"key": "gpu_node_labels.pool", "prefix": "pool"}],
        groups={"shared": "gpu_node_resources.values() | sum > 1"},
        compose={"cards": "gpu_node_count"},
        cache=True,
        cache_plugin="ansible.builtin.jsonfile",
        cache_connection=str(tmp_path / "cache"),
    )
    credential = {"K8S_AUTH_HOST": lab.server, "K8S_AUTH_API_KEY": account(lab, READ).token}

    found = listing(path, **credential)

    assert {name: group["hosts"] for name, group in found.items() if "hosts" in group} == {
        **{name: ["gpu-1", "gpu-2"] for name in ("gpu", "gpu_health_healthy")},
        **{name: ["gpu-1"] for name in ("gpu_mode_vm_vgpu", "gpu_model_a2", "gpu_profile_a2_2q", "shared")},
        **{name: ["gpu-2"] for name in ("gpu_mode_container", "gpu_model_t4", "pool_batch")},
    }
    variables = found["_meta"]["hostvars"]["gpu-2"]
    assert (variables["cards"], variables["gpu_node_resources"]) == (1, {"nvidia.com/gpu": 1})
    assert "127.0.0.1" in str(variables["ansible_host"])

    lab.forget_requests()
    assert listing(path, **credential)["gpu"] == found["gpu"]
    assert lab.requests() == []


# Templating was rewritten in ansible-core 2.19, and the two engines keep text safe in different ways.
@pytest.mark.parametrize("programs", [environments.oldest, environments.newest], ids=["oldest", "newest"])
def test_text_from_the_cluster_is_never_a_template(lab, tmp_path, programs):
    crash = faults.CrashLoop("nvidia-vgpu-manager-ctr", [f"error: log={HOSTILE}"])
    node = lab.add_node(mode="vm-passthrough", annotations={"note": f"note={HOSTILE}"}, faults=[crash])
    show_hook = [{"debug": {"msg": "hook {{ gpu_hook }} after {{ __gpu_result.findings }}"}}]
    (tmp_path / "hook.yml").write_text(json.dumps(show_hook))
    hooks = dict.fromkeys(("gpu_before_group", "gpu_upload"), "hook.yml")
    variables = {"gpu_nodes": "{{ groups.gpu }}", "gpu_timeout": 4, "gpu_on_failure": "hold", "gpu_bundle": "."}
    show_notes = {"debug": {"msg": "{{ gpu_node_annotations.note }} and composed {{ composed }}"}}
    plays = [
        {"hosts": "gpu", "connection": "local", "gather_facts": False, "tasks": [show_notes]},
        {
            "import_playbook": str(ROOT / "playbooks" / "switch_to_vgpu.yml"),
            "vars": variables | hooks | {"gpu_report": "report.json"},
        },
    ]
    (tmp_path / "site.yml").write_text(json.dumps(plays))
    inventory = source(tmp_path, compose={"composed": "gpu_node_annotations.note"})
    settings = environment(lab, ANSIBLE_SHOW_CUSTOM_STATS="1", **WITH_COLLECTION)

    done = run_command(programs() / "ansible-playbook", "-i", inventory, "site.yml", cwd=tmp_path, env=settings)

    assert (tmp_path / "report.json").exists(), done.stdout
    report = (tmp_path / "report.json").read_text()
    assert json.loads(report)["nodes"][0]["name"] == node.name, done.stdout
    assert f"note={HOSTILE} and composed note={HOSTILE}" in done.stdout
    upload, _, statistics = done.stdout.partition("'upload'")[2].partition("CUSTOM STATS")
    for text in (report, upload, statistics):
        assert f"log={HOSTILE}" in text, done.stdout
    assert EVALUATED not in done.stdout + report
