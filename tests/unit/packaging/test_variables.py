"""The vocabulary of variables, and its guard against near misses."""

import pytest

from plugins.module_utils._plan import values
from plugins.module_utils._plan.variables import VARIABLES, near_misses
from plugins.module_utils._rules.registry import FleetError
from tests.tools import variables_doc


def test_the_generated_files_are_current():
    stale = [path for path, text in variables_doc.render().items() if not path.exists() or path.read_text() != text]

    assert stale == [], "Run: python -m tests.tools.variables_doc"


def test_the_vocabulary_is_what_the_roles_read():
    read = set().union(*map(variables_doc.read_by, variables_doc.ROLES))

    assert read == VARIABLES.keys() - {"gpu_kubeconfig", "gpu_context", "gpu_waves"}


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("gpu_node", "gpu_nodes"),
        ("GPU_NODES", "gpu_nodes"),
        ("gpu-nodes", "gpu_nodes"),
        ("gpu_ndoes", "gpu_nodes"),
        ("gpu_group", "gpu_groups"),
        ("gpu_max_unavailble", "gpu_max_unavailable"),
        ("gpu_stop_vm", "gpu_stop_vms"),
        ("gpu_vgpu_profile", "gpu_vgpu_config"),
        ("vgpu_config", "gpu_vgpu_config"),
        ("gpu_kube_config", "gpu_kubeconfig"),
        ("gpu_dry_run", "--check"),
    ],
)
def test_a_near_miss_is_given_the_right_name(name, meant):
    (finding,) = near_misses({name: 1})

    assert finding.summary.endswith(f"(did you mean {meant}?)")


def test_other_names_are_left_alone():
    own = ["gpu_count", "gpu_model", "gpu_type", "gpu_memory", "gpu_vendor", "gpu_hosts", "gpus", "gpu", "nodes"]
    given = ["gpu_hook", "gpufleet", "gpu_node_mode", "gpu_node_model", "gpu_node_profile", "gpu_node_count"]

    assert list(near_misses(dict.fromkeys([*own, *given, *VARIABLES], 1))) == []


def test_a_variable_that_one_of_ours_refers_to_is_the_users_own():
    assert list(near_misses({"gpu_node": "gpu-1", "gpu_nodes": ["{{ gpu_node }}"]})) == []
    assert list(near_misses({"gpu_node": "gpu-1", "gpu_nodes": "gpu-2"})) != []


def test_pasted_yaml_is_read_or_refused_by_its_line():
    assert values.structure("gpu_groups", "- name:\N{NO-BREAK SPACE}vdi\r\n") == [{"name": "vdi"}]
    with pytest.raises(FleetError, match=r"^gpu_helm_values is not valid YAML or JSON at line 2, column 1") as refusal:
        values.structure("gpu_helm_values", "driver:\n\tpassword: hunter2")
    assert "hunter2" not in str(refusal.value)
