"""Users with fewer rights than the lab's administrator."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .cluster import Cluster
from .control_plane.servers import encoded
from .kube.objects import Object, manifest, path_of

RBAC = "rbac.authorization.k8s.io"
NAMESPACE = "default"


@dataclass(frozen=True)
class Identity:
    """Usable wherever a kubeconfig's path is."""

    user: str  # As `lab.requests` wants it.
    kubeconfig: Path
    token: str | None = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.kubeconfig)

    def __str__(self) -> str:
        return str(self.kubeconfig)


async def create_identity(
    cluster: Cluster,
    grants: Sequence[Object | str],
    namespaced: Mapping[str, Sequence[Object | str]],
    certificate: bool,
) -> Identity:
    name = f"user-{secrets.token_hex(4)}"
    control_plane = cluster.control_plane
    if certificate:
        pair = control_plane.authority.issue(name)
        user, token = name, None
        login = {"client-certificate-data": encoded(pair.certificate), "client-key-data": encoded(pair.key)}
    else:
        account = await _add(cluster, manifest("v1", "ServiceAccount", name, NAMESPACE))
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
        user = f"system:serviceaccount:{NAMESPACE}:{name}"
        token = (await cluster.client.create(f"{path_of(account)}/token", request))["status"]["token"]
        login = {"token": token}
    for namespace, granted in {None: grants, **namespaced}.items():
        await _grant(cluster, f"{name}-{namespace or 'cluster'}", user, granted, namespace)
    return Identity(user, control_plane.write_kubeconfig(name, login), token)


async def _grant(cluster: Cluster, name: str, user: str, grants: Sequence[Object | str], namespace: str | None) -> None:
    # The last role granted allows a made-up verb, by which the authorizer shows that it has seen them all.
    proof = {"apiGroups": ["lab"], "resources": [name], "verbs": ["prove"]}
    rules = [grant for grant in grants if not isinstance(grant, str)]
    await _add(cluster, manifest(f"{RBAC}/v1", "ClusterRole", name, rules=[*rules, proof]))
    for index, role in enumerate([*(grant for grant in grants if isinstance(grant, str)), name]):
        binding = manifest(
            f"{RBAC}/v1",
            "RoleBinding" if namespace else "ClusterRoleBinding",
            f"{name}-{index}",
            namespace,
            roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            subjects=[{"apiGroup": RBAC, "kind": "User", "name": user}],
        )
        await _add(cluster, binding)
    attributes = {"group": "lab", "resource": name, "verb": "prove", "namespace": namespace}
    review = manifest(
        "authorization.k8s.io/v1", "SubjectAccessReview", "", spec={"user": user, "resourceAttributes": attributes}
    )
    while not (await cluster.client.add(review))["status"]["allowed"]:
        await asyncio.sleep(0.01)


async def _add(cluster: Cluster, obj: Object) -> Object:
    cluster.neighbours.push_async_callback(cluster.client.delete, path_of(obj))
    return await cluster.client.add(obj)
