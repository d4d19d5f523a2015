"""Explain the faults of a cluster, or of a bundle. Read-only."""

from __future__ import annotations

from .._io import resources

EXTRA_KINDS = (
    resources.EVENTS,
    resources.SUBSCRIPTIONS,
    resources.INSTALL_PLANS,
    resources.CLUSTER_VERSIONS,
    resources.NVIDIA_DRIVERS,
    resources.DISRUPTION_BUDGETS,
    resources.KUBEVIRTS,
    resources.VMIS,
)
