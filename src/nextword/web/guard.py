"""What every request passes first: its Host and Origin, the API key, its size, and room in the queue."""

import asyncio
import ipaddress
import json
import re
import secrets
import socket
import traceback
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nextword import limits
from nextword.errors import NextwordError, log
from nextword.options import ServeOptions

# With /static/, these run no model. LibreTranslate's clients ask for the last two without their key.
_OPEN = {"/", "/health", "/openapi.json", "/languages", "/frontend/settings"}
_KEY_IN_BODY = {"/translate", "/detect"}  # Where LibreTranslate's clients put it.
_ANY_ORIGIN = "*"
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/*?#\s]+")
_UPLOAD_SECONDS = 30
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        b"frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def refusal(scope: Scope, status: int, message: str) -> Response:
    """An error in the form that the path's clients expect."""
    error: Any = message
    if "/v1/" in scope["path"]:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        error = {"message": message, "type": kind, "param": None, "code": None}
    headers = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(status)
    return Response(json.dumps({"error": error}), status, headers, "application/json")


async def parameters(request: Request) -> dict[str, Any]:
    """Those of the address and of the body, which may be JSON or a form."""
    if "json" not in request.headers.get("content-type", ""):
        return {**request.query_params, **await request.form(max_files=0)}
    try:
        return {**request.query_params, **json.loads(await request.body() or "{}")}
    except (ValueError, TypeError, RecursionError):
        raise HTTPException(400, "The body is not a JSON object.") from None


def allowed_origins(options: ServeOptions) -> list[str]:
    """Those of --allow-origin, spelled as browsers send them."""
    origins = []
    for given in options.allow_origin:
        origin = given.lower().removesuffix("/")
        if origin in (_ANY_ORIGIN, "null"):  # Any site can send "null", from a sandboxed frame.
            if not options.api_key:
                raise NextwordError(f"With --allow-origin '{given}' any site could call the server, so give --api-key.")
        elif not _ORIGIN.fullmatch(origin):
            raise NextwordError(f"--allow-origin takes a site, such as https://example.org, or '*', not '{given}'.")
        default_port = ":443" if origin.startswith("https:") else ":80"
        origins.append(origin.removesuffix(default_port))
    return origins


def _host_name(host: str) -> str:
    """Without its port, or the brackets of an IPv6 address."""
    if host.startswith("["):
        return host[1:].partition("]")[0]
    return host.partition(":")[0] if host.count(":") == 1 else host


class Guard:
    """It also ends the work for a client that has left."""

    def __init__(self, app: ASGIApp, options: ServeOptions) -> None:
        self.app, self.options = app, options
        self.admitted = 0
        self.origins = allowed_origins(options)
        if any("*" in name or "/" in name for name in options.allow_host):
            raise NextwordError("--allow-host takes one whole name, such as example.org. Repeat it for more.")
        own = () if options.is_local else (socket.gethostname(),)
        self.hosts = {_host_name(name.lower()) for name in ("localhost", options.host, *own, *options.allow_host)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        request = Request(scope, receive)
        try:
            self._check_sender(request)
            if scope["method"] in ("GET", "HEAD") and (scope["path"] in _OPEN or scope["path"].startswith("/static/")):
                return await self.app(scope, receive, send_marked)
            if self.admitted >= self.options.queue:
                raise HTTPException(503, "The server's queue is full. Try again in a moment.")
            self.admitted += 1
            try:
                await self._answer(request, send_marked)
            finally:
                self.admitted -= 1
        except HTTPException as error:
            await refusal(scope, error.status_code, error.detail)(scope, receive, send_marked)
        except ClientDisconnect:
            pass
        except Exception as error:  # Its message is left out, as that may hold a user's text.
            log.error(f"{''.join(traceback.format_tb(error.__traceback__))}A request failed: {type(error).__name__}.")

    def _check_sender(self, request: Request) -> None:
        """A foreign Host is a site that has pointed its name at this machine. A foreign Origin is a site's script."""
        host = request.headers.get("host", "").lower()
        if not self._answers_to(_host_name(host)):
            raise HTTPException(403, "The server does not answer to that host name. --allow-host adds one.")
        origin = request.headers.get("origin")
        if origin is None or origin.lower().partition("://")[2] == host:
            return
        if origin not in self.origins and _ANY_ORIGIN not in self.origins:
            raise HTTPException(403, "Pages from that origin may not call the server. --allow-origin adds one.")

    def _answers_to(self, name: str) -> bool:
        if name in self.hosts:
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or not self.options.is_local
        except ValueError:
            return False

    async def _check_key(self, request: Request) -> None:
        if not self.options.api_key:
            return
        given = request.headers.get("authorization", "").partition(" ")[2]
        in_body = request["path"] in _KEY_IN_BODY
        if in_body and not given:
            given = str((await parameters(request)).get("api_key") or "")
        if not secrets.compare_digest(given.encode(errors="replace"), self.options.api_key.encode()):
            raise HTTPException(403 if in_body else 401, "The API key is missing or wrong.")

    async def _answer(self, request: Request, send: Send) -> None:
        body = await _read(request)
        await self._check_key(Request(request.scope, _replay(body)))
        working = asyncio.ensure_future(self.app(request.scope, _replay(body), send))
        leaving = asyncio.ensure_future(request.receive())  # After the body, only the news that the client is gone.
        leaving.add_done_callback(lambda _: working.cancel())
        try:
            await working
        except asyncio.CancelledError:
            if not leaving.done():
                raise
        finally:
            leaving.cancel()


async def _read(request: Request) -> bytes:
    body, promised = bytearray(), int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            async for part in request.stream():
                body += part
                if max(len(body), promised) > limits.REQUEST_BYTES:
                    raise HTTPException(413, f"The request is over the limit of {limits.REQUEST_BYTES:,} bytes.")
    except TimeoutError:
        raise HTTPException(408, f"The request took over {_UPLOAD_SECONDS} seconds to arrive.") from None
    return bytes(body)


def _replay(body: bytes) -> Receive:
    messages: asyncio.Queue[Message] = asyncio.Queue()
    messages.put_nowait({"type": "http.request", "body": body})
    return messages.get
