"""An HTTP proxy on loopback that tunnels to one server, whatever it is asked for."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class _Tunnel(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.logins.append(self.headers["Proxy-Authorization"])
        with socket.create_connection(self.server.target) as upstream, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            peer = {self.connection: upstream, upstream: self.connection}
            while data := (source := select.select(list(peer), [], [])[0][0]).recv(65536):
                peer[source].sendall(data)

    def log_message(self, *_):
        pass


@contextmanager
def proxy_to(url):
    """Gives the proxy's URL, and a list that gains each tunnel's Proxy-Authorization header."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Tunnel) as server:
        server.target, server.logins = (urlsplit(url).hostname, urlsplit(url).port), []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", server.logins
        finally:
            server.shutdown()
