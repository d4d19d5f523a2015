"""The ways to reach a cluster, and what the shipped roles allow there."""

import base64
import json
import os

from plugins.module_utils._jobs.status import status
from tests.lab.control_plane.pki import Authority
from tests.support.accounts import OPERATE, READ, account, allowed
from tests.support.fleet import OFFERS, add, switch_nodes
from tests.support.proxy import proxy_to
from tests.support.run import Transcript, codes, run_job, run_playbook


def config_of(lab, role=READ):
    return json.loads(account(lab, role).kubeconfig.read_text())


def saved(path, document):
    path.write_text(json.dumps(document))
    return str(path)


def test_files_are_merged_as_kubectl_does_and_a_context_chooses(lab, tmp_path, monkeypatch):
    config = config_of(lab)
    (tmp_path / "ca.crt").write_bytes(lab.ca_file.read_bytes())
    (tmp_path / "empty").touch()
    cluster = {"name": "lab", "cluster": {"server": lab.server, "certificate-authority": "ca.crt"}}
    stranger = {
        "current-context": "stranger",
        "contexts": [{"name": "stranger", "context": {"cluster": "lab", "user": "stranger"}}],
        "users": [{"name": "stranger", "user": {"token": "unknown"}}],
    }
    files = [
        saved(tmp_path / "clusters", {"clusters": [cluster]}),
        str(tmp_path / "missing"),
        str(tmp_path / "empty"),
        saved(tmp_path / "own", {key: config[key] for key in ("current-context", "contexts", "users")}),
        saved(tmp_path / "stranger", stranger),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))

    result = run_job(status, None)
    assert (result["ok"], result["cluster"]) == (True, "lab")
    assert codes(run_job(status, None, context="stranger")) == ["not-authenticated"]
    assert codes(run_job(status, None, context="absent")) == ["bad-connection-settings"]


def test_a_client_certificate_works_in_a_kubeconfig_and_as_options(lab, tmp_path):
    user = lab.kubeconfig_for([READ], certificate=True)
    login, files = json.loads(user.kubeconfig.read_text())["users"][0]["user"], {}
    for option, key in (("client_cert", "client-certificate-data"), ("client_key", "client-key-data")):
        (tmp_path / option).write_bytes(base64.b64decode(login[key]))
        files[option] = str(tmp_path / option)

    assert run_job(status, None, kubeconfig=str(user))["ok"]
    assert run_job(status, None, host=lab.server, ca_cert=str(lab.ca_file), **files)["ok"]
    assert lab.requests() == lab.requests(user) != []


def test_tls_is_verified_unless_turned_off(lab, tmp_path, monkeypatch):
    monkeypatch.setattr("plugins.module_utils._io.client._FIRST_CONTACT_PATIENCE", 0)
    login = {"host": lab.server, "api_key": account(lab, READ).token}

    for options in (login, login | {"ca_cert": str(Authority(tmp_path).certificate), "validate_certs": ""}):
        refused = run_job(status, None, **options)
        assert codes(refused) == ["server-unreachable"]
        assert "CERTIFICATE_VERIFY_FAILED" in refused["findings"][0]["summary"]
    assert lab.requests() == []
    assert run_job(status, None, validate_certs="False", **login)["ok"]


def test_options_keep_their_rank_over_a_kubeconfig_after_the_first_request(lab):
    config = config_of(lab)
    config["clusters"][0]["cluster"]["server"] = f"{lab.server}/not-the-api"

    assert run_job(status, None, kubeconfig=config, host=lab.server)["operator"]["namespace"] == lab.namespace


def test_a_proxy_is_used_with_its_password_unless_the_host_is_exempt(lab):
    with proxy_to(lab.server) as (proxy, logins):
        assert run_job(status, lab, proxy=proxy, no_proxy="127.0.0.1")["ok"]
        assert logins == []
        assert run_job(status, lab, proxy=proxy, proxy_headers={"proxy_basic_auth": "me:secret"})["ok"]
        assert set(logins) == {f"Basic {base64.b64encode(b'me:secret').decode()}"}


def test_an_exec_plugins_token_may_expire_in_mid_rollout(lab, tmp_path):
    node, credential = add(lab, "container"), tmp_path / "credential"
    first, second = lab.kubeconfig_for([OPERATE]), account(lab)
    version = "client.authentication.k8s.io/v1"

    def issue(token):
        body = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
        os.replace(saved(tmp_path / "next", body), credential)

    def expire(_line):
        """The server remembers a token for some seconds, so the rollout waits here until it no longer does."""
        if len(console.lines) == 1:
            issue(second.token)
            lab.api.delete(f"/api/v1/namespaces/default/serviceaccounts/{first.user.rpartition(':')[2]}")
            while run_job(status, None, kubeconfig=str(first))["ok"]:
                console.pause(0.5)

    issue(first.token)
    config, console = config_of(lab), Transcript(expire)
    config["users"][0]["user"] = {"exec": {"apiVersion": version, "command": "cat", "args": [str(credential)]}}

    result = switch_nodes(lab, [node], "vm-passthrough", kubeconfig=saved(tmp_path / "config", config), console=console)

    assert (result["ok"], node.offers) == (True, OFFERS["vm-passthrough"])
    assert lab.writes(first) != [] != lab.writes(second)


def test_the_action_group_and_the_variables_set_the_connection_and_no_token_is_shown(lab, tmp_path):
    add(lab, "container")
    reader, operator = account(lab, READ), account(lab)
    login = {"host": lab.server, "api_key": reader.token, "ca_cert": str(lab.ca_file)}
    play = {"hosts": "localhost", "gather_facts": False}
    look = {"tasks": [{"gpufleet.core.gpu_node_info": {}}]}
    plays = [
        play | look | {"module_defaults": {"group/gpufleet.core.cluster": login}},
        play | look | {"module_defaults": {"group/gpufleet.core.cluster": {"kubeconfig": config_of(lab)}}},
        play | {"vars": {"gpu_kubeconfig": config_of(lab, OPERATE)}, "roles": ["gpufleet.core.status"]},
    ]
    saved(tmp_path / "site.yml", plays)

    played = run_playbook(tmp_path / "site.yml", None, "-vvv", env={"ANSIBLE_INJECT_INVOCATION": "1"})

    assert (played.status, len(played.result["nodes"])) == (0, 1), played.output
    assert len(lab.requests(reader)) == 2 * len(lab.requests(operator)) > 0
    assert reader.token not in played.output
    assert operator.token not in played.output


def test_the_roles_allow_no_more_than_their_jobs_need(lab):
    reader, operator = account(lab, READ).user, account(lab).user
    there = {"namespace": lab.namespace}

    assert not allowed(lab, reader, "patch", "nodes")
    assert not allowed(lab, reader, "delete", "pods", **there)
    assert allowed(lab, operator, "patch", "configmaps", name="gpufleet-journal-0", **there)
    for user in (reader, operator):
        assert not allowed(lab, user, "list", "secrets", **there)
        assert not allowed(lab, user, "create", "pods", **there)
        assert not allowed(lab, user, "patch", "configmaps", name="default-vgpu-devices-config", **there)
        assert not allowed(lab, user, "delete", "leases", group="coordination.k8s.io", name="kube-scheduler")
