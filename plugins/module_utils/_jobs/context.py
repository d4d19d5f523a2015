"""What a job is given."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._io.console import Console
from .._plan.result import Result

if TYPE_CHECKING:
    from .._io.client import Cluster

CONNECTION_OPTIONS = (
    *("kubeconfig", "context", "host", "api_key", "validate_certs"),
    *("ca_cert", "client_cert", "client_key", "proxy", "no_proxy", "proxy_headers"),
)


@dataclass
class Context:
    options: Mapping[str, Any]
    check_mode: bool = False
    console: Console = field(default_factory=Console)
    result: Result = field(default_factory=Result)
    """A job fills this in as it goes, so that an error loses nothing that was already known."""

    @cached_property
    def cluster(self) -> Cluster:
        from .._io.client import Cluster  # Slow to import, and a job that reads a bundle has no use for it.

        cluster = Cluster({name: self.options.get(name) for name in CONNECTION_OPTIONS})
        cluster.pause = self.console.pause
        self.result.cluster = cluster.name
        return cluster
