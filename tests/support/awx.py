"""Launch the job templates of deploy/awx.yml as AWX does: through ansible-runner, with this repository as project."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ansible_runner
import yaml

from tests.support.accounts import account, role_for
from tests.support.run import ROOT, environment


class _Loader(yaml.SafeLoader):
    yaml_constructors = yaml.SafeLoader.yaml_constructors | {"!unsafe": yaml.SafeLoader.construct_scalar}


CONFIGURATION = yaml.load((ROOT / "deploy" / "awx.yml").read_text(), _Loader)
TEMPLATES = {template["name"]: template for template in CONFIGURATION["controller_templates"]}


def questions(template):
    return template["survey_spec"]["spec"] if template.get("survey_enabled") else []


def answers(template, **given):
    """Every answer is a string, and a skipped one is empty."""
    return {question["variable"]: "" for question in questions(template)} | given


@dataclass
class Job:
    status: str
    output: str
    artifacts: dict


def launch(name, lab, variables, *, evidence="", inventory=None, on_output=None, cancelled=None, **env):
    """`on_output` is called with each event's text while the job runs, and `cancelled` is asked meanwhile."""
    template, events = TEMPLATES[name], []

    def on_event(event):
        events.append(event)
        if on_output:
            on_output(event.get("stdout", ""))

    credential = {
        "K8S_AUTH_HOST": lab.server,
        "K8S_AUTH_API_KEY": account(lab, role_for(Path(template["playbook"]).stem)).token,
        "K8S_AUTH_VERIFY_SSL": "True",
        "K8S_AUTH_SSL_CA_CERT": str(lab.ca_file),
    }
    own = json.loads(json.dumps(template.get("extra_vars", {})).replace("{{ gpufleet_evidence }}", str(evidence)))
    with tempfile.TemporaryDirectory() as private:
        runner = ansible_runner.run(
            private_data_dir=private,
            project_dir=str(ROOT),
            playbook=template["playbook"],
            inventory={"all": {"hosts": {"localhost": {"ansible_connection": "local"}}, "vars": inventory or {}}},
            extravars=own | variables,
            envvars=environment(HOME=private, **credential, **env),
            cmdline="--diff --check" if template["job_type"] == "check" else "--diff",
            event_handler=on_event,
            cancel_callback=cancelled,
            settings={"pexpect_timeout": 0.2},
            timeout=300,
            quiet=True,
        )
    statistics = next((each["event_data"] for each in events if each["event"] == "playbook_on_stats"), {})
    return Job(runner.status, "\n".join(each.get("stdout", "") for each in events), statistics.get("artifact_data", {}))
