"""Turn connection options, named and ranked as in kubernetes.core, into a client configuration."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

import urllib3
import yaml
from kubernetes import client, config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from .._plan import values
from .._rules.registry import FleetError
from .errors import BAD_CONNECTION

_SETTINGS = {
    "host": "host",
    "ca_cert": "ssl_ca_cert",
    "client_cert": "cert_file",
    "client_key": "key_file",
    "proxy": "proxy",
    "no_proxy": "no_proxy",
}


def configure(options: Mapping[str, Any]) -> tuple[client.Configuration, str]:
    """The configuration, and a name for the cluster: its context's, or its host's."""
    given = {key: value for key, value in options.items() if value not in (None, "")}
    configuration = client.Configuration()
    complete = "host" in given and ("api_key" in given or "client_cert" in given)
    name = ""
    if "kubeconfig" in given or not complete:
        try:
            name = _load(configuration, given.get("kubeconfig"), given.get("context"))
        except (config.ConfigException, OSError, yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
            if "kubeconfig" in given or "host" not in given:
                raise FleetError(BAD_CONNECTION.finding(f"Cannot load the connection: {_safe(error)}")) from None

    for option, setting in _SETTINGS.items():
        if option in given:
            setattr(configuration, setting, given[option])
    configuration.host = configuration.host.rstrip("/")
    configuration.verify_ssl = values.flag("validate_certs", given.get("validate_certs"), configuration.verify_ssl)
    if refresh := configuration.refresh_api_key_hook:
        configuration.refresh_api_key_hook = partial(_refresh_token, refresh)
    if "api_key" in given:
        # kubernetes 36 reads the token under a different key than other versions do.
        configuration.api_key = dict.fromkeys(("authorization", "BearerToken"), f"Bearer {given['api_key'].strip()}")
        configuration.refresh_api_key_hook = None
    if any(given.get("proxy_headers", {}).values()):
        configuration.proxy_headers = urllib3.util.make_headers(**given["proxy_headers"])
    if not configuration.verify_ssl:
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    configuration.retries = False  # The client retries by itself, and knows which requests are safe to repeat.
    configuration.connection_pool_maxsize = 32
    return configuration, name if name and "host" not in given else urlsplit(configuration.host).hostname or ""


def _refresh_token(refresh: Callable[[Any], None], configuration: client.Configuration) -> None:
    """Runs before each request. Given the real configuration, the stock hook would also undo the options."""
    fresh = SimpleNamespace(api_key=dict(configuration.api_key))
    refresh(fresh)
    configuration.api_key = fresh.api_key


def _load(configuration: client.Configuration, kubeconfig: str | Mapping[str, Any] | None, context: str | None) -> str:
    if isinstance(kubeconfig, Mapping):
        document = dict(kubeconfig)
    else:
        paths = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        files = [str(file) for path in paths.split(os.pathsep) if _has_content(file := Path(path).expanduser())]
        if not files:
            if kubeconfig or "KUBERNETES_SERVICE_HOST" not in os.environ:
                raise config.ConfigException(f"there is no kubeconfig at {paths}")
            config.load_incluster_config(client_configuration=configuration)
            return ""
        merger = KubeConfigMerger(os.pathsep.join(files))
        document = merger.config
        # The library takes the last file's current context. kubectl, which the user goes by, takes the first's.
        context = context or next(
            filter(None, (merger.config_files[file].get("current-context") for file in files)), None
        )
    loader = KubeConfigLoader(config_dict=document, active_context=context, config_base_path=None)
    loader.load_and_set(configuration)
    return str(loader.current_context["name"])


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _safe(error: Exception) -> str:
    """A YAML error quotes the line that it failed on, which may hold a token."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"the kubeconfig is not valid YAML (line {error.problem_mark.line + 1})"
    return str(error) if isinstance(error, config.ConfigException | OSError) else "the kubeconfig is malformed"
