"""Which address leads to which page."""

from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl, unquote

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Match, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from spanscore.errors import NotFound, SpanscoreError
from spanscore_collector.store import Store, StoreBusy
from spanscore_console.web import conversations, datasets, labelling, overview, runs, span, sql_console, trace, traces
from spanscore_console.web.rendering import STATIC, Page, Params, render

Handler = Callable[[Store, Params], Page | Response]

MAX_FORM_BYTES = 256 * 1024
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

_READS: dict[str, Handler] = {
    "/": overview.page,
    "/traces": traces.page,
    "/traces/{trace_id}": trace.page,
    "/traces/{trace_id}/spans/{span_id}.json": span.as_json,
    "/traces/{trace_id}/spans/{span_id}": span.fragment,
    "/conversations": conversations.listing,
    "/conversation": conversations.transcript,  # a session id is any text, so it goes in the query
    "/runs": runs.listing,
    "/runs/{run}": runs.page,
    "/compare": runs.comparison,
    "/labels": labelling.queue,
    "/datasets": datasets.listing,
    "/datasets/{name}": datasets.page,
    "/sql": sql_console.page,
}
# Another site can make a browser follow a link but not post a form, so whatever writes or runs a query is here.
_POSTS: dict[str, Handler] = {
    "/labels": labelling.save,
    "/datasets": datasets.add,
    "/sql": sql_console.run,
    "/sql.csv": sql_console.download,
}


def routes(store: Store) -> list[BaseRoute]:
    return [
        *(Route(path, _endpoint(store, handler), methods=["GET"]) for path, handler in _READS.items()),
        *(
            Route(path, _endpoint(store, handler), methods=["POST"], max_body_size=MAX_FORM_BYTES)
            for path, handler in _POSTS.items()
        ),
        Mount("/static", StaticFiles(directory=STATIC)),
        _BrowserRoute("/{path:path}", _endpoint(store, _no_such_page)),
    ]


class _BrowserRoute(Route):
    """Matches only when a browser asks for a page, so a sender with a wrong path still gets the server's advice."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        wants_page = scope.get("method") == "GET" and "text/html" in Headers(scope=scope).get("accept", "")
        return super().matches(scope) if wants_page else (Match.NONE, {})


def _no_such_page(store: Store, params: Params) -> Page:
    raise NotFound("there is no page at this address")


def _endpoint(store: Store, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        form = await request.body() if request.method == "POST" else b""
        params = {
            "labeller": unquote(request.cookies.get(labelling.LABELLER_COOKIE, "")),
            **request.query_params,
            **dict(parse_qsl(form.decode(errors="replace"))),
            **request.path_params,
        }
        return await run_in_threadpool(_answer, store, handler, {key: text for key, text in params.items() if text})

    return endpoint


def _answer(store: Store, handler: Handler, params: Params) -> Response:
    try:
        answer = handler(store, params)
    except NotFound as error:
        answer = _problem(404, "Not found", error)
    except StoreBusy as error:
        answer = _problem(503, "The database is busy", error)
    except SpanscoreError as error:
        answer = _problem(400, "That did not work", error)
    return _html(store, answer) if isinstance(answer, Page) else answer


def _problem(status: int, title: str, cause: object) -> Page:
    return Page("problem.html", {"title": title, "cause": str(cause)}, status)


def _html(store: Store, page: Page) -> Response:
    return HTMLResponse(render(page, database=store.path.stem), page.status, {"Content-Security-Policy": POLICY})
