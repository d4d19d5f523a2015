"""Run the helm program, on the same connection as the module's own client."""

from __future__ import annotations

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from .._evidence.masking import mask
from .._model.objects import Raw
from .._rules.registry import FleetError, Rule
from .._upgrade.failures import HELM_FAILED, NO_HELM, UpgradeError

if TYPE_CHECKING:
    from .client import Cluster

_POLL_SECONDS, _STOP_SECONDS = 0.25, 10
_ERROR_LINES = 8
_PR_SET_PDEATHSIG = 1


class Helm:
    def __init__(self, cluster: Cluster, namespace: str, timeout: float, proxy_login: str | None = None) -> None:
        self._cluster, self._namespace, self._timeout, self._proxy_login = cluster, namespace, timeout, proxy_login
        program = shutil.which("helm")
        if program is None:
            raise FleetError(NO_HELM.finding("There is no helm on PATH"))
        self._program = program

    def change(self, *arguments: str, values: Raw | None = None) -> None:
        """An `upgrade` or a `rollback`.

        Helm 4's server-side apply would write every field of the ClusterPolicy, and so take back the update strategy
        that protects the nodes. Applied on the client's side, as by Helm 3, only the fields that differ between the
        two revisions are written. No history is pruned, since a rollback needs the former revision.
        """
        self._cluster.before_write()
        client_side = ["--server-side=false"] if self._applies_on_server else []
        self.run(*arguments, *client_side, "--history-max=0", f"--timeout={self._timeout:.0f}s", values=values)

    @cached_property
    def _applies_on_server(self) -> bool:
        return not self.run("version", "--short").startswith("v3.")

    def run(self, *arguments: str, values: Raw | None = None, failure: Rule = HELM_FAILED) -> str:
        """Returns the output. Values go in by a pipe and the token by the environment, so neither is ever on disk."""
        command = [self._program, *arguments, "--namespace", self._namespace]
        command += [] if values is None else ["--values", "-"]
        token = self._token()
        with tempfile.TemporaryDirectory(prefix="gpufleet-") as folder:
            kubeconfig = Path(folder, "kubeconfig")
            kubeconfig.touch(0o600)
            kubeconfig.write_text(json.dumps(self._kubeconfig()))
            environment = {key: value for key, value in os.environ.items() if not key.startswith("HELM_KUBE")}
            environment |= {"KUBECONFIG": str(kubeconfig), "HELM_KUBETOKEN": token, "HELM_DRIVER": "secret"}
            environment["KUBECACHEDIR"] = folder  # A job's user may have no home, and new CRDs outdate the cache.
            status, output, errors = self._wait_for(command, environment, json.dumps(values or {}, default=str))
        if status:
            lines = mask(errors.replace(token, "***") if token else errors).strip().splitlines()[-_ERROR_LINES:]
            reason = next((line for line in lines if line.startswith("Error: ")), f"exit status {status}")
            summary = f"helm {arguments[0]} failed: {reason.removeprefix('Error: ')[:300]}"
            raise UpgradeError(failure.finding(summary, evidence=lines))
        return output

    def _wait_for(self, command: list[str], environment: dict[str, str], given: str) -> tuple[int, str, str]:
        """Helm is stopped as soon as the run is cancelled or has lost its lock."""
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            process = subprocess.Popen(
                command, env=environment, encoding="utf-8", errors="replace", preexec_fn=_ending_with_us(), **pipes
            )
        except OSError as error:
            raise FleetError(NO_HELM.finding(f"Cannot run {command[0]}: {error.strerror}")) from None
        with process:
            unsent: str | None = given
            try:
                while True:
                    try:
                        output, errors = process.communicate(unsent, _POLL_SECONDS)
                        return process.returncode, output, errors
                    except subprocess.TimeoutExpired:
                        unsent = None
                        self._cluster.pause(0)
                        self._cluster.before_write()
            finally:
                _stop(process)

    def _token(self) -> str:
        """Asking for the settings also renews a token that has expired."""
        configuration = self._cluster.configuration
        configuration.auth_settings()
        header = configuration.api_key.get("BearerToken") or configuration.api_key.get("authorization") or ""
        scheme, _, token = str(header).partition(" ")
        return token if scheme.lower() == "bearer" else ""

    def _kubeconfig(self) -> Raw:
        configuration = self._cluster.configuration
        cluster = {
            "server": configuration.host,
            "certificate-authority": configuration.verify_ssl and _absolute(configuration.ssl_ca_cert),
            "insecure-skip-tls-verify": not configuration.verify_ssl,
            "tls-server-name": getattr(configuration, "tls_server_name", None),
            "proxy-url": self._proxy(),
        }
        user = {
            "client-certificate": _absolute(configuration.cert_file),
            "client-key": _absolute(configuration.key_file or configuration.cert_file),
        }
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "gpufleet",
            "contexts": [{"name": "gpufleet", "context": {"cluster": "gpufleet", "user": "gpufleet"}}],
            "clusters": [{"name": "gpufleet", "cluster": {key: value for key, value in cluster.items() if value}}],
            "users": [{"name": "gpufleet", "user": {key: value for key, value in user.items() if value}}],
        }

    def _proxy(self) -> str | None:
        configuration = self._cluster.configuration
        host = urlsplit(configuration.host).netloc
        if not configuration.proxy or proxy_bypass_environment(host, {"no": configuration.no_proxy or ""}):
            return None
        login = f"{quote(self._proxy_login, safe=':')}@" if self._proxy_login else ""
        return str(configuration.proxy).replace("://", f"://{login}", 1)


def _absolute(path: str | None) -> str | None:
    return os.path.abspath(path) if path else None


def _ending_with_us() -> Callable[[], object] | None:
    """A helm that outlived a killed run would go on writing with no lock. Only Linux can prevent that."""
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGTERM))


def _stop(process: subprocess.Popen[str]) -> None:
    process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
