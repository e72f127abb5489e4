"""Composes the HTTP application. Whatever is mounted as a reader's route is behind the access checks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from spanscore_collector.receivers import Access, Refusal, refusal_reply
from spanscore_console.server.guard import Guard
from spanscore_console.server.login import login_route, logout_route


def create_app(
    access: Access,
    *,
    health: Callable[[], Mapping[str, Any]],
    sender_routes: Sequence[Route] = (),
    reader_routes: Sequence[BaseRoute] = (),
) -> Starlette:
    def report_health(request: Request) -> Response:
        return JSONResponse(health())

    public = [Route("/healthz", report_health), login_route(access), logout_route()]
    app = Starlette(
        routes=[*sender_routes, *public, *reader_routes],
        middleware=[Middleware(Guard, access=access, public=public, senders=sender_routes)],
        exception_handlers={404: _no_route, 405: _no_route, Exception: _internal_error},
    )
    app.router.redirect_slashes = False  # some exporters take a redirect for success
    app.state.senders = access if sender_routes else None  # the pages tell a newcomer how to send
    return app


def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = f"{error.detail}. OTLP goes by POST to /v1/traces and /v1/logs."
    response = refusal_reply(request, Refusal(error.status_code, message))
    response.headers.update(error.headers or {})
    return response


def _internal_error(request: Request, error: Exception) -> Response:
    return refusal_reply(request, Refusal(500, "internal error; the server's log has the cause"))
