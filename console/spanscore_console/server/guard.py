"""Middleware that treats every path as a reader's unless told otherwise, so a new route is private from the start."""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spanscore_collector.receivers import Access, Refusal, check_host, check_origin, refusal_reply
from spanscore_console.server.peer import IS_OWNER

LOGIN_PATH = "/login"
SESSION_COOKIE = "spanscore_session"

_PROTECTIVE_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    """`public` routes need no token. Those of `senders` are passed on, because the receiver checks and counts them."""

    def __init__(self, app: ASGIApp, *, access: Access, public: Sequence[Route], senders: Sequence[Route]) -> None:
        self._app = app
        self._access = access
        self._public = public
        self._senders = senders

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_for(self._senders, scope):
            await self._app(scope, receive, send)
            return

        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _PROTECTIVE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._turn_away(Request(scope)) or self._app
        await answer(scope, receive, send_protected)

    def _turn_away(self, request: Request) -> Response | None:
        headers = request.headers
        try:
            check_origin(headers.get("origin"), headers.get("host", ""))
            # An image or a script that another site embeds sends no Origin. A link that someone follows is welcome.
            if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not _is_navigation(request):
                raise Refusal(403, "another site may link to these pages, but not load them")
            if not self._access.has_tokens:
                check_host(headers.get("host", ""))
            if not _is_for(self._public, request.scope):
                self._access.check_reader(headers.get("authorization", ""), request.cookies.get(SESSION_COOKIE, ""))
                if not self._access.has_tokens:
                    _check_account(request.scope)
        except Refusal as refusal:
            if refusal.status == 401 and "text/html" in headers.get("accept", ""):
                return RedirectResponse(f"{LOGIN_PATH}?next={quote(_page_of(request), safe='')}", 303)
            return refusal_reply(request, refusal)
        request.scope["signed_in"] = bool(self._access.read_token and SESSION_COOKIE in request.cookies)
        return None


def _page_of(request: Request) -> str:
    """The one that was asked for or, for a form, the one that it was on. It stays percent-encoded."""
    path, query = quote(request.scope["path"]), request.scope["query_string"].decode("latin-1")
    if request.method != "GET":
        path, query = "/", ""
        with suppress(ValueError):
            path, query = urlsplit(request.headers.get("referer", "/"))[2:4]
    return f"{path}?{query}" if query else path


def _check_account(scope: Scope) -> None:
    is_owner = scope.get("state", {}).get(IS_OWNER)  # absent for a call within this process
    if is_owner and not is_owner():
        raise Refusal(403, "only the account that started the server may read; for others, give it a --read-token")


def _is_for(routes: Sequence[Route], scope: Scope) -> bool:
    """By method too: under another method, the same path could reach a reader's catch-all route."""
    return any(route.matches(scope)[0] is Match.FULL for route in routes)


def _is_navigation(request: Request) -> bool:
    return request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"
