"""Requests by path, which wait out an API server restart."""

from __future__ import annotations

import asyncio
import ssl
import time
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import orjson

from .objects import Object, collection_of, path_of

PATIENCE = 120
MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class Client:
    """Keyword arguments become query parameters, such as `labelSelector` and `fieldManager`."""

    def __init__(self, server: str, tls: ssl.SSLContext, token: str) -> None:
        self._session = aiohttp.ClientSession(
            server,
            connector=aiohttp.TCPConnector(ssl=tls, limit=48),
            headers={"Authorization": f"Bearer {token}", "User-Agent": "lab", "Accept-Encoding": "identity"},
            timeout=aiohttp.ClientTimeout(total=None),
        )

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json", **query: Any
    ) -> Any:
        data = None if body is None else orjson.dumps(body)
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                async with self._session.request(
                    method, path, data=data, params=query, headers={"Content-Type": content_type}
                ) as response:
                    raw = await response.read()
                # A server that is starting says 429 or 503. To an eviction, 429 is a budget's answer.
                not_yet = response.status in (429, 503) and not path.endswith("/eviction")
                if not not_yet or time.monotonic() > deadline:
                    break
            except aiohttp.ClientError:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.1)
        answer = orjson.loads(raw) if raw and response.content_type == "application/json" else raw.decode()
        if not response.ok:
            raise ApiError(response.status, answer.get("message", "") if isinstance(answer, dict) else answer)
        return answer

    async def get(self, path: str, **query: Any) -> Any:
        return await self.request("GET", path, **query)

    async def find(self, path: str, **query: Any) -> Object | None:
        """Like `get`, with None for what does not exist."""
        return await self._unless_missing("GET", path, None, **query)

    async def list(self, path: str, **query: Any) -> list[Object]:
        """The items of a collection; none if its kind is not installed."""
        return items_of(await self.find(path, **query) or {"items": []})

    async def create(self, path: str, body: Object, **query: Any) -> Object:
        return await self.request("POST", path, body, **query)

    async def replace(self, path: str, body: Object, **query: Any) -> Object:
        return await self.request("PUT", path, body, **query)

    async def patch(self, path: str, body: Object, content_type: str = MERGE, **query: Any) -> Object:
        return await self.request("PATCH", path, body, content_type, **query)

    async def apply(self, obj: Object, manager: str = "lab") -> Object:
        """Server-side apply. Unlike a POST, it is not held for two seconds when the object's CRD is new."""
        return await self.patch(path_of(obj), obj, "application/apply-patch+yaml", fieldManager=manager, force="true")

    async def add(self, obj: Object, **query: Any) -> Object:
        """Creates an object at the path that its kind and namespace imply."""
        return await self.create(collection_of(obj), obj, **query)

    async def overwrite(self, obj: Object, manager: str = "lab") -> Object:
        """Makes an object exactly `obj`, dropping whatever others have added."""
        while current := await self.find(path_of(obj)):
            metadata = {**obj["metadata"], "resourceVersion": current["metadata"]["resourceVersion"]}
            try:
                return await self.replace(path_of(obj), {**obj, "metadata": metadata}, fieldManager=manager)
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
        return await self.apply(obj, manager)

    async def delete(self, path: str, body: Object | None = None, **query: Any) -> None:
        """Deletes an object or a collection, if it exists."""
        await self._unless_missing("DELETE", path, body, **query)

    async def watch(self, path: str, revision: str) -> AsyncIterator[Object]:
        query = {"watch": "true", "resourceVersion": revision}
        async with self._session.get(path, params=query, read_bufsize=1 << 21) as response:
            if not response.ok:
                raise ApiError(response.status, await response.text())
            async for line in response.content:
                if line.endswith(b"\n"):
                    yield orjson.loads(line)

    async def _unless_missing(self, method: str, path: str, body: Object | None, **query: Any) -> Any:
        try:
            return await self.request(method, path, body, **query)
        except ApiError as error:
            if error.status != 404:
                raise
            return None


def items_of(listing: Object) -> list[Object]:
    """A list's items, with the kind that the server leaves out of them."""
    return [
        {"apiVersion": listing["apiVersion"], "kind": listing["kind"].removesuffix("List"), **item}
        for item in listing["items"]
    ]
