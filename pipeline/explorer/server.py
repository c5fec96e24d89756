"""Serves the explorer: on which address, and under which names."""

import ipaddress
import socket
from contextlib import suppress
from threading import Thread

import uvicorn

from pipeline.errors import UserError
from pipeline.explorer.browsing import Browser
from pipeline.explorer.routes import build_app
from pipeline.retrieval.collection import Collection

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
TETRAHEDRON = b"v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
HEADERS = [
    ("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'; base-uri 'none'"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
]


class Explorer(uvicorn.Server):
    """Listens as soon as it is made, so `url` may be opened before `serve_forever` is called."""

    def __init__(self, collection: Collection, host: str, port: int, max_upload_mb: int) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise UserError(
                f"Cannot listen on {host} port {port}: {error.strerror}. Choose another --port or --host."
            ) from None
        bound, port = self._listener.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        name = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host.lower()
        self.url, self.is_private = f"http://{name}:{port}/", address.is_loopback
        self._browser = Browser(collection)
        app = build_app(
            self._browser, ["*"] if address.is_unspecified else [name, *LOOPBACK_NAMES], max_upload_mb
        )
        super().__init__(
            uvicorn.Config(app, log_level="warning", headers=HEADERS, ws="none", timeout_graceful_shutdown=2)
        )

    def serve_forever(self) -> None:
        warming = Thread(target=self._warm_up)
        warming.start()
        try:
            self.run([self._listener])
        finally:
            warming.join()  # Python can crash if it exits while a thread is inside torch.
            self._browser.uploads.close()

    def _warm_up(self) -> None:
        """Do what would slow the first click. A fault is left for the request that meets it to report."""
        browser = self._browser
        for step in (
            lambda: browser.map,
            lambda: browser.similar(0, False),
            lambda: browser.critical_points(0),
            lambda: browser.search_file("first.obj", TETRAHEDRON, False),
        ):
            if not self.should_exit:
                with suppress(UserError, OSError):
                    step()
