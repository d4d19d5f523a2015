"""The job templates, the workflow and the drift check, run the way AWX runs them."""

import json
import shutil
from pathlib import Path

from plugins.module_utils._jobs.status import status
from tests.lab import faults
from tests.support.awx import CONFIGURATION, TEMPLATES, answers, launch
from tests.support.fleet import OFFERS, add
from tests.support.processes import survivors
from tests.support.run import codes, outcomes, run_job

WORKFLOW = CONFIGURATION["controller_workflows"][0]
STEPS = {step["identifier"]: step.get("unified_job_template") for step in WORKFLOW["simplified_workflow_nodes"]}


def test_the_workflow_applies_what_was_previewed_and_the_nightly_check_sees_drift(lab):
    node = add(lab, "container", labels={"pool": "vdi"})
    fleet = "- name: vdi\r\n  selector: pool=vdi\r\n  mode: VM-vGPU\r\n  vgpu_config: a2-2q \r\n"
    survey = answers(WORKFLOW, gpu_groups=fleet, gpu_stop_vms="false", gpu_max_unavailable="50%")
    nightly = CONFIGURATION["controller_schedules"][0]["unified_job_template"]

    drift = launch(nightly, lab, {}, inventory={"gpu_groups": fleet})
    assert (drift.status, outcomes(drift.artifacts["gpufleet"])) == ("failed", {node.name: "planned"}), drift.output

    preview = launch(STEPS["preview"], lab, survey)
    assert (preview.status, lab.writes()) == ("successful", []), preview.output

    latecomer = add(lab, "container", labels={"pool": "vdi"})
    overreach = launch(STEPS["apply"], lab, survey | preview.artifacts)
    assert (overreach.status, codes(overreach.artifacts["gpufleet"]), lab.writes()) == ("failed", ["plan-differs"], [])

    latecomer.label({"pool": None})
    applied = launch(STEPS["apply"], lab, survey | preview.artifacts)
    assert (applied.status, outcomes(applied.artifacts["gpufleet"])) == ("successful", {node.name: "changed"})
    assert node.offers == OFFERS["vm-vgpu"]
    assert applied.artifacts["gpufleet"]["cluster"] == "127.0.0.1"


def test_a_failures_findings_and_evidence_outlive_the_job(lab, tmp_path):
    crash = faults.CrashLoop("nvidia-vgpu-manager-ctr", ["error: the module does not build"])
    node, template = add(lab, "vm-passthrough", faults=[crash]), "GPU switch to vGPU"
    upload = tmp_path / "upload.yml"
    upload.write_text(json.dumps([{"command": f"{shutil.which('cp')} {{{{ gpu_hook.bundle }}}} {tmp_path}/sent.tgz"}]))
    survey = answers(TEMPLATES[template], gpu_nodes=f"{node.name}\n", gpu_on_failure="hold")
    settings = {"gpu_timeout": "4", "gpu_upload": str(upload)}

    failed = launch(template, lab, survey, evidence=tmp_path / "mounted", inventory=settings)

    result = failed.artifacts["gpufleet"]
    assert (failed.status, outcomes(result)) == ("failed", {node.name: "failed"}), failed.output
    assert "the module does not build" in json.dumps(result["findings"])
    assert "the module does not build" in failed.output
    assert Path(result["bundle"]).parent == tmp_path / "mounted"
    assert Path(result["bundle"]).read_bytes() == (tmp_path / "sent.tgz").read_bytes()

    diagnosed = launch(STEPS["diagnose"], lab, answers(WORKFLOW) | failed.artifacts, evidence=tmp_path / "mounted")
    assert diagnosed.status == "successful", diagnosed.output
    assert node.name in {finding["node"] for finding in diagnosed.artifacts["gpufleet"]["findings"]}


def test_progress_arrives_during_the_job_and_cancelling_it_starts_no_other_node(lab, tmp_path):
    first, second = add(lab, "container", faults=[faults.SlowTermination(None)]), add(lab, "container")
    template, seen, mark = "GPU switch to passthrough", [], str(tmp_path)

    def cancelled():
        return any(f"{first.name}: " in text for text in seen) and first.cordoned

    survey = answers(TEMPLATES[template], gpu_nodes=f"{first.name}, {second.name}")
    job = launch(template, lab, survey, on_output=seen.append, cancelled=cancelled, TEST_MARK=mark)

    assert job.status == "canceled", job.output
    assert survivors(mark) == []
    assert [node["health"] for node in run_job(status, lab)["nodes"]] == ["changing", "healthy"]
    assert list(second.history) == []
