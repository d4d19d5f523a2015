"""A cache of one kind of object, kept current by a single watch."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Iterator

import aiohttp

from .client import ApiError, Client, items_of
from .objects import Object, key_of, revision_of
from .tasks import Signal

Handler = Callable[[Object | None, Object | None], None]


class Informer:
    """Calls each handler with an object's old and new state; None stands for absent."""

    def __init__(self, client: Client, path: str) -> None:
        self.objects: dict[str, Object] = {}
        self.handlers: list[Handler] = []
        self.changed = Signal()
        self.revision = 0
        self._client = client
        self._path = path

    def __iter__(self) -> Iterator[Object]:
        return iter(list(self.objects.values()))

    @contextlib.contextmanager
    def calling(self, handler: Handler) -> Iterator[None]:
        self.handlers.append(handler)
        try:
            yield
        finally:
            self.handlers.remove(handler)

    async def catch_up(self, written: Object) -> None:
        """Waits until the cache has seen a write."""
        await self.changed.until(lambda: self.revision >= revision_of(written))

    async def run(self) -> None:
        must_list = True
        while True:
            try:
                if must_list:
                    await self._list()
                must_list = False
                await self._watch()
            except ApiError as error:
                must_list = True
                if error.status == 404:  # The kind's CRD is not installed.
                    self._keep_only(set())
            except aiohttp.ClientError:
                pass
            await asyncio.sleep(0.1)

    async def _list(self) -> None:
        listing = await self._client.get(self._path)
        items = items_of(listing)
        self.revision = revision_of(listing)
        self._keep_only({key_of(item) for item in items})
        for item in items:
            self._store(key_of(item), item)
        self.changed.notify()

    async def _watch(self) -> None:
        async with contextlib.aclosing(self._client.watch(self._path, str(self.revision))) as events:
            async for event in events:
                obj = event["object"]
                if event["type"] == "ERROR":
                    raise ApiError(obj["code"], obj["message"])
                self.revision = revision_of(obj)
                self._store(key_of(obj), None if event["type"] == "DELETED" else obj)

    def _keep_only(self, keys: set[str]) -> None:
        for key in self.objects.keys() - keys:
            self._store(key, None)

    def _store(self, key: str, new: Object | None) -> None:
        old = self.objects.get(key)
        if old and new and old["metadata"]["uid"] != new["metadata"]["uid"]:
            self._store(key, None)
            old = None
        if new:
            self.objects[key] = new
        elif old:
            del self.objects[key]
        if old or new:
            for handler in self.handlers:
                handler(old, new)
        self.changed.notify()
