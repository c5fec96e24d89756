"""Who may use the server: whoever has the token, if there is one, and never another site's page."""

import hashlib
import secrets
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from pipeline.errors import UserError

TOKEN_VARIABLE = "SHAPECLUSTER_TOKEN"
SHORTEST_TOKEN, LONGEST_FORM = 16, 4096
HEALTH = "/api/v1/health"
SIGN_IN = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>shapecluster</title>
<form method="post">
  <h1>shapecluster</h1>
  <p role="alert">{}</p>
  <p><label>Token <input name="token" type="password" required autofocus></label>
  <button>Sign in</button></p>
</form>
"""


def token_for(given: str | None, is_private: bool) -> str | None:
    """Returns the token to demand. Off loopback there is always one."""
    if not (given := (given or "").strip()):
        return None if is_private else secrets.token_urlsafe(24)
    if len(given) < SHORTEST_TOKEN:
        raise UserError(
            f"{TOKEN_VARIABLE} is too easy to guess: give it {SHORTEST_TOKEN} characters or more."
        )
    return given


class Access:
    """Programs send the token in a header. A browser shows it once, and then holds a cookie."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self._token = app, token
        digest = hashlib.sha256(f"cookie {token}".encode()).hexdigest()
        # Browsers share cookies between the ports of a host, so each token has a cookie of its own.
        self._cookie_name, self._cookie = f"shapecluster-{digest[:8]}", digest[8:]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await self._refusal(Request(scope, receive)) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)

    async def _refusal(self, request: Request) -> Response | None:
        path = request.scope["path"]
        if _is_from_another_site(request) and (path, request.method) != ("/", "GET"):
            return JSONResponse({"detail": "The explorer answers only its own page."}, 403)
        if self._token is None or path == HEALTH:
            return None
        if path == "/" and (request.method == "POST" or "token" in request.query_params):
            return await self._sign_in(request)
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _is_same(offered.strip(), self._token):
            return None
        if _is_same(request.cookies.get(self._cookie_name, ""), self._cookie):
            return None
        if path == "/":
            return _sign_in_page("Enter this server's token.")
        detail = "Send this server's token, as the header `Authorization: Bearer TOKEN`."
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})

    async def _sign_in(self, request: Request) -> Response:
        form = request.scope["query_string"] if request.method != "POST" else b""
        async for chunk in request.stream():
            if len(form := form + chunk) > LONGEST_FORM:
                break
        if not _is_same(
            parse_qs(form.decode(errors="replace")).get("token", [""])[0].strip(), self._token or ""
        ):
            return _sign_in_page("That is not this server's token.")
        response = RedirectResponse("./", 303)
        is_secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
        response.set_cookie(self._cookie_name, self._cookie, httponly=True, samesite="lax", secure=is_secure)
        return response


def _sign_in_page(message: str) -> Response:
    return HTMLResponse(
        SIGN_IN.format(message), 401, {"WWW-Authenticate": "Bearer", "Cache-Control": "no-store"}
    )


def _is_same(offered: str, secret: str) -> bool:
    return secrets.compare_digest(offered.encode(errors="replace"), secret.encode(errors="replace"))


def _is_from_another_site(request: Request) -> bool:
    """Any page that the user has open may send requests here. It may link to the app, and no more."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is None:  # Browsers send it only to loopback and HTTPS.
        return origin is not None and origin.partition("://")[2] != request.headers.get("host")
    return site not in ("same-origin", "none")
