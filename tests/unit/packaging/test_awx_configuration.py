"""deploy/ held against the playbooks and the roles' argument specs."""

import re

import pytest
import yaml

from plugins.module_utils._plan.result import FailOn
from plugins.module_utils._plan.settings import OnFailure, Workloads
from tests.support import environments
from tests.support.awx import CONFIGURATION, TEMPLATES, questions
from tests.support.run import BIN, ROOT, run_command

PLAYBOOKS = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("playbooks/*.yml"))
CHOICES = {"gpu_workloads": Workloads, "gpu_on_failure": OnFailure, "gpu_fail_on": FailOn}


def options_of(template):
    (role,) = yaml.safe_load((ROOT / template["playbook"]).read_text())[-1]["roles"]
    spec = ROOT / "roles" / role.removeprefix("gpufleet.core.") / "meta" / "argument_specs.yml"
    return yaml.safe_load(spec.read_text())["argument_specs"]["main"]["options"]


@pytest.mark.parametrize("playbook", PLAYBOOKS)
def test_each_playbook_has_a_template_with_a_survey_and_shows_in_the_picker(playbook):
    assert any(questions(template) for template in TEMPLATES.values() if template["playbook"] == playbook)
    assert re.search(r"^\s*-?\s*hosts:", (ROOT / playbook).read_text(), re.MULTILINE)


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
def test_a_template_sets_only_what_its_role_takes(template):
    options = options_of(template)

    assert template.get("extra_vars", {}).keys() <= options.keys()
    for question in questions(template):
        option = options[question["variable"]]
        assert option["type"] == "raw", "An answer is a string, which may be empty."
        if "default" in option:
            assert f"Empty means {str(option['default']).lower()}." in question["question_description"]
        if question["variable"] in CHOICES:
            assert question["choices"] == list(CHOICES[question["variable"]])


def test_the_workflow_and_the_schedule_refer_to_what_exists():
    (workflow,), (schedule,) = CONFIGURATION["controller_workflows"], CONFIGURATION["controller_schedules"]
    steps = {step["identifier"]: step for step in workflow["simplified_workflow_nodes"]}
    edges = {(name, kind, *step[kind]) for name, step in steps.items() for kind in step if kind.endswith("_nodes")}

    assert edges == {
        ("preview", "success_nodes", "approve"),
        ("approve", "success_nodes", "apply"),
        ("apply", "failure_nodes", "diagnose"),
    }
    assert {steps[name]["unified_job_template"] for name in ("preview", "apply", "diagnose")} <= TEMPLATES.keys()
    asked = {question["variable"] for question in questions(workflow)}
    assert asked <= options_of(TEMPLATES[steps["apply"]["unified_job_template"]]).keys()
    assert TEMPLATES[schedule["unified_job_template"]]["job_type"] == "check"


def test_ansible_builder_accepts_the_execution_environment(tmp_path):
    definition = ROOT / "deploy" / "execution-environment.yml"

    done = run_command(BIN / "ansible-builder", "create", "--file", definition, "--context", tmp_path, cwd=tmp_path)

    assert done.returncode == 0, done.stdout
    assert "helm" in (tmp_path / "_build" / "bindep.txt").read_text()
    assert (tmp_path / "_build" / "requirements.txt").read_text() == (ROOT / "requirements.txt").read_text()
    assert f"ansible-core=={environments.NEWEST['ansible-core']}" in next(tmp_path.glob("*file")).read_text()
