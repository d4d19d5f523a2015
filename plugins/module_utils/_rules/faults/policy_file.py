"""Find the operator's settings in a file that has not been applied yet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import yaml

from ..._model import names
from ..._model.objects import Raw
from ..._plan.values import nearest
from ..registry import Finding, FleetError, Severity, rule
from .logs import quote
from .policy import SECTIONS, file_findings

UNREADABLE = rule(
    "policy-file-unreadable",
    "The file cannot be read, is not YAML or JSON, or holds neither a ClusterPolicy nor the chart's values.",
    "Give gpu_policy_file the path of a ClusterPolicy manifest or of a Helm values file.",
)
CHECKED = rule(
    "policy-file-ok",
    "The file has none of the known mistakes. This is not the API server's full validation.",
    "Apply it with --dry-run=server for that.",
    Severity.INFO,
)


def check_policy_file(text: str, name: str) -> list[Finding]:
    try:
        specs = [spec for document in yaml.safe_load_all(text) for spec in _specs(document)]
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        # A parser's message quotes the file, which may hold credentials.
        mark = getattr(error, "problem_mark", None)
        evidence = [quote(f"line {mark.line + 1}: {getattr(error, 'problem', '')}")] if mark else []
        raise FleetError(UNREADABLE.finding(f"{name} is not valid YAML", evidence=evidence)) from None
    if not specs:
        raise FleetError(UNREADABLE.finding(f"{name} holds no settings of the GPU Operator"))
    findings = [each for spec in specs for each in file_findings(spec, name)]
    return findings or [CHECKED.finding(f"{name} has no known mistake")]


def _specs(document: object) -> Iterator[Raw]:
    """In a manifest, a list of them, the chart's values, or those of a chart that includes it."""
    if isinstance(document, list):
        yield from (spec for item in document if isinstance(item, Mapping) for spec in _specs(item))
    elif not isinstance(document, Mapping):
        return
    elif document.get("kind") in ("ClusterPolicy", "NVIDIADriver") and isinstance(document.get("spec"), Mapping):
        yield document["spec"] if document["kind"] == "ClusterPolicy" else {"driver": document["spec"]}
    elif "kind" in document:
        yield from _specs(document.get("items"))
    elif isinstance(document.get(names.OPERATOR_APP), Mapping):
        yield document[names.OPERATOR_APP]
    elif any(nearest(str(key), SECTIONS) for key in document):
        yield document
