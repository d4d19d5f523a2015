"""Waiting for conditions, and keeping track of background tasks."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from .client import ApiError


class Signal:
    """Wakes whoever waits for a condition, so that nobody polls."""

    def __init__(self) -> None:
        self._waiters: list[asyncio.Future[None]] = []

    def notify(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    def next(self) -> asyncio.Future[None]:
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        return waiter

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Whether the condition came true in time."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    await self.next()
        return bool(condition())


class Tasks:
    """Background tasks that end together. A crash is a bug in the lab, and is kept in `crashes`."""

    def __init__(self, crashes: list[BaseException]) -> None:
        self._crashes = crashes
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def cancel(self) -> None:
        while self._running:
            await cancel(*self._running)
            await asyncio.sleep(0)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        lost_its_object = isinstance(error, ApiError) and error.status == 404  # A test may delete anything at any time.
        if error and not lost_its_object:
            self._crashes.append(error)


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)


async def reconcile_on(wake: asyncio.Event, reconcile: Callable[[], Awaitable[None]], lag: float = 0.02) -> None:
    """A controller's loop: one pass for each burst of events, and another after a refused write."""
    wake.set()
    while True:
        await wake.wait()
        await asyncio.sleep(lag)
        wake.clear()
        try:
            await reconcile()
        except ApiError as error:
            if error.status in (400, 415):
                raise
            await asyncio.sleep(0.05)
            wake.set()


async def keep_until_cancelled(cleanup: Callable[[], Awaitable[None]]) -> None:
    """Ties a resource's life to a task's."""
    try:
        await asyncio.Future()
    finally:
        await cleanup()
