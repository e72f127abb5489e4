"""Mounts the web pages and loads them in the background, so that neither the start nor the first visit waits."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from starlette.routing import BaseRoute, Match, Router
from starlette.types import Receive, Scope, Send

from spanscore_collector.store import Store

_PATIENCE_SECONDS = 30
_NOT_PAGES = ("/v1/", "/api/", "/healthz", "/login", "/logout")


class Pages(BaseRoute):
    def __init__(self, database: Path) -> None:
        self._database = database
        self._loader = ThreadPoolExecutor(1, thread_name_prefix="pages")
        self._is_visited = False

    def start_loading(self) -> None:
        """Must be called before the first request."""
        self._router = self._loader.submit(self._load)

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return Match.NONE if scope["path"].startswith(_NOT_PAGES) else Match.FULL, {}

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._is_visited:
            self._is_visited = True
            # Intervals need SciPy, whose 25 MB an unvisited server is spared. It loads while the first queries run.
            self._loader.submit(import_module, "scipy.special")
        router = await asyncio.wrap_future(self._router)
        await router(scope, receive, send)

    def _load(self) -> Router:
        from spanscore_console import web

        web.warm_up()
        store = Store(self._database, create=True, timeout=_PATIENCE_SECONDS)
        return Router(web.routes(store), redirect_slashes=False)
