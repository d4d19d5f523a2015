"""Small TLS servers on loopback, for the API server to call."""

from __future__ import annotations

import ssl
from collections.abc import Iterable

from aiohttp import web

from ..control_plane.pki import KeyPair


async def serve(routes: Iterable[web.RouteDef], identity: KeyPair) -> tuple[web.AppRunner, int]:
    """Returns the runner, to clean up with, and its port."""
    application = web.Application()
    application.add_routes(routes)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(identity.certificate, identity.key)
    runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    return runner, runner.addresses[0][1]
