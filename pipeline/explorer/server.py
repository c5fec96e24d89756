"""Serves the explorer and the HTTP API: on which address, under which names, and to whom."""

import ipaddress
import socket
from collections.abc import Sequence
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from pipeline.errors import UserError
from pipeline.explorer.access import Access, token_for
from pipeline.explorer.api_v1 import build_router
from pipeline.explorer.routes import add_routes
from pipeline.explorer.service import Service
from pipeline.retrieval.collection import Collection, UnknownShape

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
HEADERS = [
    ("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'; base-uri 'none'"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
]
STATUSES = {UnknownShape: 404, UserError: 422, ClientDisconnect: 422, OSError: 503}


class Explorer(uvicorn.Server):
    """Listens as soon as it is made, so `url` may be opened before `serve_forever` is called."""

    def __init__(
        self, collection: Collection, host: str, port: int, max_upload_mb: int, token: str | None = None
    ) -> None:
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
        self.url, self.token = f"http://{name}:{port}/", token_for(token, address.is_loopback)
        self.service = Service(collection, max_upload_mb)
        # Without a token, only the host's name keeps out a site that points its own name at this address.
        app = build_app(self.service, ["*"] if self.token else [name, *LOOPBACK_NAMES], self.token)
        super().__init__(
            uvicorn.Config(app, log_level="warning", headers=HEADERS, ws="none", timeout_graceful_shutdown=2)
        )

    def serve_forever(self) -> None:
        try:
            self.service.collection()  # The first call starts the warming up.
            self.run([self._listener])
        finally:
            self.service.close()


def build_app(service: Service, hosts: Sequence[str], token: str | None) -> FastAPI:
    app = FastAPI(
        title="shapecluster", version="1", openapi_url="/api/v1/openapi.json", docs_url=None, redoc_url=None
    )
    app.add_middleware(Access, token=token)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    for expected in (*STATUSES, RequestValidationError):
        app.add_exception_handler(expected, _problem)
    app.include_router(build_router(service))
    # The document is fixed here, so that it leaves out the page's own routes, which may change.
    document: dict[str, Any] = app.openapi()
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    app.openapi = lambda: document  # type: ignore[method-assign]
    add_routes(app, service)
    return app


def _problem(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        detail = " ".join(f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors())
        return JSONResponse({"detail": detail}, 422)
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    return JSONResponse({"detail": str(error)}, status)
