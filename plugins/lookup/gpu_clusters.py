from __future__ import annotations

DOCUMENTATION = r"""
name: gpu_clusters
short_description: List the inventory hosts that stand for clusters
version_added: 0.1.0
author: The gpufleet.core maintainers
description:
  - A host is a cluster if it has its own C(gpu_kubeconfig) or C(gpu_context). Values that are set for all hosts, or as
    extra variables, make no host a cluster.
  - With no such host the answer is V(localhost), which stands for the current context.
  - It fails if two hosts name the same cluster.
"""

EXAMPLES = r"""
- name: Show where the collection's playbooks would run
  ansible.builtin.debug:
    msg: "{{ query('gpufleet.core.gpu_clusters') }}"
"""

RETURN = r"""
_list:
  description: The hosts' names, in the inventory's order.
  type: list
  elements: str
"""

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils._plan import values
from ..module_utils._plan.clusters import LOCALHOST, cluster_hosts
from ..module_utils._rules.registry import FleetError


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Mapping[str, Any], **options: Any) -> list[str]:
        hostvars = variables["hostvars"]
        connections = {host: _connection(hostvars[host]) for host in variables["groups"]["all"]}
        try:
            return cluster_hosts(connections, _connection(hostvars[LOCALHOST]))
        except FleetError as error:
            raise AnsibleLookupError(error.explanation) from None


def _connection(host: Mapping[str, Any]) -> tuple[str | None, ...] | None:
    connection = tuple(values.text(host.get(name)) for name in ("gpu_kubeconfig", "gpu_context"))
    return connection if any(connection) else None
