"""Mounts the web pages without loading them, so that a server that only receives stays small and starts quickly."""

from functools import cached_property

from starlette.concurrency import run_in_threadpool
from starlette.routing import BaseRoute, Match, Router
from starlette.types import Receive, Scope, Send

from spanscore_collector.store import Store

PATIENCE_SECONDS = 30
_NOT_PAGES = ("/v1/", "/api/", "/healthz", "/login")


class LazyPages(BaseRoute):
    def __init__(self, store: Store) -> None:
        self._store = Store(store.path, timeout=PATIENCE_SECONDS)

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return Match.NONE if scope["path"].startswith(_NOT_PAGES) else Match.FULL, {}

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        router = await run_in_threadpool(lambda: self._router)
        await router(scope, receive, send)

    @cached_property
    def _router(self) -> Router:
        from spanscore_console import web

        return Router(web.routes(self._store))
