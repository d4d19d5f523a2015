"""Schemaless custom resource definitions."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from .client import Client
from .objects import CRDS, Object, collection, manifest, plural


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    namespaced: bool = True
    status_subresource: bool = False

    def path(self, namespace: str | None = None) -> str:
        return collection(self.api_version, self.name, namespace)

    def new(self, name: str, namespace: str | None = None, **fields: object) -> Object:
        return manifest(self.api_version, self.name, name, namespace, **fields)

    async def define(self, client: Client) -> None:
        if await self._is_served(client):
            return
        await client.apply(self.definition())
        while not await self._is_served(client):
            await asyncio.sleep(0.02)

    async def remove(self, client: Client) -> None:
        path = f"{CRDS}/{self.definition()['metadata']['name']}"
        await client.delete(path)
        while await client.find(path) or await self._is_served(client):
            await asyncio.sleep(0.02)

    async def _is_served(self, client: Client) -> bool:
        return await client.find(self.path(), limit=1) is not None

    def definition(self) -> Object:
        group, version = self.api_version.split("/")
        served = {
            "name": version,
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            "subresources": {"status": {}} if self.status_subresource else {},
        }
        spec = {
            "group": group,
            "scope": "Namespaced" if self.namespaced else "Cluster",
            "names": {"kind": self.name, "plural": plural(self.name)},
            "versions": [served],
        }
        return manifest(
            "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural(self.name)}.{group}", spec=spec
        )
