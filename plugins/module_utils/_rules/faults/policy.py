"""The operator's own settings and state. The settings can be checked before they are applied."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..._model import names
from ..._model.names import Mode
from ..._model.objects import Raw, dig
from ..._model.operator import Policy
from ..._model.snapshot import Snapshot
from ..._plan.values import nearest
from ..registry import Finding, Severity, rule
from .case import Case
from .checks import cluster_check
from .logs import quote

INVALID = rule(
    "policy-value-invalid",
    "The ClusterPolicy's schema does not allow this value, so the API server rejects the object, and Helm the release.",
    "Use one of the allowed values.",
)
CONFLICT = rule(
    "policy-settings-conflict",
    "These settings cannot work together.",
    "Change one of the settings that the finding names.",
)
IGNORED = rule(
    "policy-setting-ignored",
    "The operator accepts this setting and does nothing with it.",
    "Correct or remove the setting.",
    Severity.WARNING,
)
RECONCILE_FAILED = rule(
    "policy-not-reconciled",
    "The operator stopped at an error, and has not made or updated the operands that come after it.",
    "Remove the cause in the message; the gpu-operator pod's log has more.",
)

_ALLOWED = {
    "ccManager.defaultMode": ("on", "off", "devtools"),
    "daemonsets.updateStrategy": ("RollingUpdate", "OnDelete"),
    "driver.kernelModuleType": ("auto", "open", "proprietary"),
    "mig.strategy": ("none", "single", "mixed"),
    "migManager.config.default": (names.MIG_DISABLED,),
    "operator.defaultRuntime": ("docker", "crio", "containerd"),
    "sandboxWorkloads.defaultWorkload": tuple(map(str, Mode)),
    "sandboxWorkloads.mode": ("kubevirt", "kata"),
}
SECTIONS = frozenset(
    {*names.POLICY_SECTION.values(), "cdi", "daemonsets", "gdrcopy", "gds", "hostPaths", "mig", "operator", "psa"}
    | {"psp", "sandboxWorkloads", "platform", "nfd", "node-feature-discovery", "clusterPolicy", "gpuCluster"}
    | {"draDriver", "extraObjects"}
)
"""Those of the ClusterPolicy, and those that only the Helm chart has."""

# Two settings with these values, and why they do not go together.
_CONFLICTS = (
    (("cdi.nriPluginEnabled", True), ("cdi.enabled", False), "the NRI plugin needs CDI"),
    (("cdi.nriPluginEnabled", True), ("toolkit.enabled", False), "the NRI plugin is part of the toolkit"),
    (("gds.enabled", True), ("driver.usePrecompiled", True), "GPUDirect Storage has no precompiled driver"),
    (("gdrcopy.enabled", True), ("driver.usePrecompiled", True), "GDRCopy has no precompiled driver"),
)


def setting_findings(policy: Policy, where: str) -> Iterator[Finding]:
    def value(path: str) -> Any:
        return policy.get(*path.split("."))

    for path, allowed in _ALLOWED.items():
        if value(path) not in (None, "", *allowed):
            summary = f"{where}: {path} is {value(path)}, but must be one of {', '.join(allowed)}"
            yield INVALID.finding(summary, evidence=[f"{path}: {value(path)}"])
    for section in sorted(SECTIONS):
        enabled = policy.get(section, "enabled")
        if enabled is not None and not isinstance(enabled, bool):
            summary = f"{where}: {section}.enabled is {enabled!r}, but must be true or false, without quotes"
            yield INVALID.finding(summary, evidence=[f"{section}.enabled: {enabled!r}"])
    for *settings, why in _CONFLICTS:
        if all(value(path) is wanted for path, wanted in settings):
            evidence = [f"{path}: {str(wanted).lower()}" for path, wanted in settings]
            yield CONFLICT.finding(f"{where}: {why}", evidence=evidence)
    if not policy.sandbox and (default := value("sandboxWorkloads.defaultWorkload")) in (Mode.PASSTHROUGH, Mode.VGPU):
        summary = f"{where}: sandboxWorkloads.defaultWorkload does nothing unless sandboxWorkloads.enabled is true"
        yield IGNORED.finding(summary, evidence=[f"sandboxWorkloads.defaultWorkload: {default}"])


def file_findings(spec: Raw, where: str) -> Iterator[Finding]:
    """`spec` is a ClusterPolicy's, or the chart's values, which have the same shape."""
    policy = Policy({"metadata": {"name": where}, "spec": spec})
    yield from setting_findings(policy, where)
    for key in map(str, spec):
        # Only near misses: a newer release may have sections that this one has never heard of.
        if key not in SECTIONS and (hint := nearest(key, SECTIONS)):
            yield IGNORED.finding(f"{where}: there is no section {key}{hint}")
    if policy.get("driver", "useOpenKernelModules") and not policy.get("driver", "kernelModuleType"):
        summary = f"{where}: driver.useOpenKernelModules is ignored from operator 25.3"
        yield IGNORED.finding(summary, fix="Set driver.kernelModuleType to open.")
    manager = policy.get("vgpuManager")
    if policy.sandbox and isinstance(manager, Mapping) and manager.get("enabled") is True:
        whole_reference = "/" in str(manager.get("image"))
        if not whole_reference and not (manager.get("repository") and manager.get("version")):
            summary = f"{where}: vgpuManager is enabled without a repository and a version, and has no default image"
            yield CONFLICT.finding(summary, fix="Build the vGPU manager's image, and name it in vgpuManager.")


@cluster_check
def live_policy(snapshot: Snapshot, cases: Sequence[Case]) -> Iterator[Finding]:
    if snapshot.policy is None:
        return
    yield from setting_findings(snapshot.policy, f"ClusterPolicy {snapshot.policy.name}")
    for condition in dig(snapshot.policy.raw, "status", "conditions") or ():
        message = condition.get("message") or ""
        failed = condition.get("reason") in ("ReconcileFailed", "PrerequisiteNotMet")
        # A write conflict is retried at once.
        if failed and condition.get("status") == "True" and "has been modified" not in message:
            summary = f"The operator fails to reconcile ClusterPolicy {snapshot.policy.name}"
            yield RECONCILE_FAILED.finding(summary, evidence=[quote(message)])
