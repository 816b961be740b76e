"""The server: a playground page, and an API in our own form, OpenAI's and LibreTranslate's."""

import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from nextword import __version__
from nextword.errors import NextwordError, log
from nextword.models.base import Model
from nextword.models.loading import load
from nextword.options import ServeOptions
from nextword.web import api, libretranslate, openai, playground, tokenising
from nextword.web.guard import Guard, allowed_origins, refusal
from nextword.web.service import Service


def create_app(models: Mapping[str, Model], options: ServeOptions) -> ASGIApp:
    service = Service(models, options.cores)
    # FastAPI's pages of documentation load scripts from outside, and its telemetry could carry users' text.
    silent: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
    app = FastAPI(title="nextword", version=__version__, docs_url=None, redoc_url=None, telemetry=silent)
    libretranslate.add_routes(app, service, needs_key=bool(options.api_key))
    api.add_routes(app, service)
    _add_completion_routes(app, service)
    playground.add_routes(app, service)
    for kind in (NextwordError, RequestValidationError, ValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    guarded = Guard(app, options)
    if not guarded.origins:
        return guarded
    return CORSMiddleware(guarded, guarded.origins, allow_methods=["GET", "POST"], allow_headers=["*"])


def _add_completion_routes(app: FastAPI, service: Service) -> None:
    """They stand under each model's name too, as lm-evaluation-harness does not say whose tokeniser it wants."""
    router = APIRouter()
    openai.add_routes(router, service)
    tokenising.add_routes(router, service)
    app.include_router(router)
    app.include_router(router, prefix="/models/{name_in_path}", include_in_schema=False)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(request.scope, error.status_code, error.detail)
    if isinstance(error, RequestValidationError | ValidationError):
        first = error.errors()[0]
        field = next((part for part in first["loc"] if part != "body"), "The body")
        return refusal(request.scope, 400, f"{field}: {first['msg']}.")
    return refusal(request.scope, 400, str(error))


def serve(paths: Sequence[str | os.PathLike[str]], options: ServeOptions) -> None:
    """Serves models, each under its folder's name, until Ctrl-C."""
    allowed_origins(options)  # A mistake shows before the models load.
    names = [Path(os.path.abspath(path)).name for path in paths]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise NextwordError(f"Two models are called {repeated[0]}. A model's name is its folder's, so rename one.")
    models = {name: load(path, threads=options.threads, device=options.device) for name, path in zip(names, paths)}
    app = create_app(models, options)
    # The access log is off, as an address can hold a user's text.
    config = uvicorn.Config(app, access_log=False, log_level="error", lifespan="off", timeout_graceful_shutdown=2)
    with _listen(options.host, options.port, config.backlog) as listener, suppress(KeyboardInterrupt):
        host = f"[{options.host}]" if listener.family == socket.AF_INET6 else options.host
        log.warning(f"Serving {', '.join(names)} at http://{host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int, backlog: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=backlog)
    except OSError as error:
        raise NextwordError(f"Cannot listen there; try another --port or --host. {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
