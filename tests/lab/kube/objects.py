"""Paths of Kubernetes objects, and small readers and builders for them."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from typing import Any

Object = dict[str, Any]

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
DAEMONSETS = "/apis/apps/v1/daemonsets"
POLICIES = "/apis/nvidia.com/v1/clusterpolicies"
DRIVERS = "/apis/nvidia.com/v1alpha1/nvidiadrivers"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def plural(kind: str) -> str:
    word = kind.lower()
    if word.endswith("y"):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith("s") else "s")


def collection(api_version: str, kind: str, namespace: str | None = None) -> str:
    root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
    return f"{root}/namespaces/{namespace}/{plural(kind)}" if namespace else f"{root}/{plural(kind)}"


def collection_of(obj: Object) -> str:
    return collection(obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace"))


def path_of(obj: Object) -> str:
    return f"{collection_of(obj)}/{name_of(obj)}"


def name_of(obj: Object) -> str:
    return obj["metadata"]["name"]


def key_of(obj: Object) -> str:
    """`namespace/name`, or the bare name of a cluster-wide object."""
    namespace = obj["metadata"].get("namespace")
    return f"{namespace}/{name_of(obj)}" if namespace else name_of(obj)


def labels_of(obj: Object | None) -> dict[str, str]:
    return dig(obj, "metadata", "labels") or {}


def revision_of(obj: Object) -> int:
    """The etcd revision. The lab has one etcd, so this orders changes across kinds."""
    return int(obj["metadata"]["resourceVersion"])


def is_deleting(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def controller_of(obj: Object) -> Object:
    return next((owner for owner in obj["metadata"].get("ownerReferences", []) if owner.get("controller")), {})


def owned_by(owner: Object) -> list[Object]:
    identity = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner)}
    return [{**identity, "uid": owner["metadata"]["uid"], "controller": True}]


def has_condition(obj: Object, kind: str) -> bool:
    return any(c["type"] == kind and c["status"] == "True" for c in dig(obj, "status", "conditions") or [])


def selects(selector: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return selector.items() <= labels.items()


def dig(obj: Any, *keys: str) -> Any:
    for key in keys:
        obj = obj.get(key) if isinstance(obj, dict) else None
    return obj


def merged(base: Object, patch: Mapping[str, Any]) -> Object:
    """`base` after a JSON merge patch: dictionaries merge, and None removes."""
    result = dict(base)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = merged(result.get(key) or {}, value)
        else:
            result[key] = value
    return result


def manifest(api_version: str, kind: str, name: str, namespace: str | None = None, **fields: Any) -> Object:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **fields.pop("metadata", {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def timestamp() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
