"""Which address leads to which page."""

from collections.abc import Awaitable, Callable, Container
from functools import partial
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
from spanscore_console.web import (
    additions,
    agreement,
    conversations,
    datasets,
    failures,
    labelling,
    overview,
    runs,
    span,
    sql_console,
    trace,
    traces,
)
from spanscore_console.web.params import BadParam, Params
from spanscore_console.web.rendering import STATIC, Page, Site, render

Handler = Callable[[Store, Params], Page | Response]

MAX_FORM_BYTES = 256 * 1024
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

_READS: dict[str, Handler] = {
    "/": overview.page,
    "/failures": failures.listing,
    "/failures/top": failures.top,
    "/failures/{failure_id}": failures.page,
    "/traces": traces.page,
    "/traces/{trace_id}": trace.page,
    "/traces/{trace_id}/spans": trace.matching_spans,
    "/traces/{trace_id}/spans/{span_id}.json": span.as_json,
    "/traces/{trace_id}/spans/{span_id}": span.fragment,
    "/conversations": conversations.listing,
    "/conversation": conversations.transcript,  # a session id is any text, so it goes in the query
    "/runs": runs.listing,
    "/runs/{run}": runs.page,
    "/runs/{run}/attempts": runs.attempts,
    "/compare": runs.comparison,
    "/labels": labelling.queue,
    "/labels/given": labelling.given,
    "/labels/agreement": agreement.page,
    "/datasets": datasets.listing,
    "/datasets/{name}": datasets.page,
    "/datasets/{name}/golden": datasets.form,
    "/sql": sql_console.page,
}
# Another site can make a browser follow a link but not post a form, so whatever writes or runs a query is here.
_POSTS: dict[str, Handler] = {
    "/failures/{failure_id}": failures.add,
    "/labels": labelling.save,
    "/labels/remove": labelling.remove,
    "/labels/name": labelling.rename,
    "/labels/agreement": agreement.keep,
    "/datasets": additions.add,
    "/datasets/{name}": datasets.restore,
    "/datasets/{name}/golden": datasets.save,
    "/sql": sql_console.run,
    "/sql.csv": sql_console.download,
}


def routes(store: Store) -> list[BaseRoute]:
    endpoint = partial(_endpoint, store)
    return [
        *(Route(path, endpoint(handler), methods=["GET"]) for path, handler in _READS.items()),
        *(
            Route(path, endpoint(handler), methods=["POST"], max_body_size=MAX_FORM_BYTES)
            for path, handler in _POSTS.items()
        ),
        Mount("/static", StaticFiles(directory=STATIC)),
        _BrowserRoute("/{path:path}", endpoint(_no_such_page)),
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
        known = unquote(request.cookies.get(labelling.LABELLER_COOKIE, ""))
        params = {
            **request.query_params,
            **dict(parse_qsl(form.decode(errors="replace"))),
            **request.path_params,
            "reader": known or labelling.new_labeller(),
        }
        params = {key: text for key, text in params.items() if text}
        optional = set(request.query_params) - set(request.path_params) if request.method != "POST" else set()
        response = await run_in_threadpool(_respond, store, _site(store, request), handler, params, optional)
        if not known and "set-cookie" not in response.headers:
            labelling.remember(response, params["reader"])
        return response

    return endpoint


def _site(store: Store, request: Request) -> Site:
    senders = request.app.state.senders
    return Site(
        store.path,
        str(request.base_url).rstrip("/"),
        receives=senders is not None,
        senders_need_token=bool(senders and senders.send_token),
        signed_in=request.scope.get("signed_in", False),
    )


def _respond(store: Store, site: Site, handler: Handler, params: dict[str, str], optional: Container[str]) -> Response:
    """A bad value among the `optional` parameters is left out, and the page says so."""
    left_out = []
    while True:
        try:
            answer = handler(store, params)
        except SpanscoreError as error:
            if isinstance(error, BadParam) and error.name in optional and error.name in params:
                del params[error.name]
                left_out.append(str(error))
                continue
            answer = _problem(error)
        if not isinstance(answer, Page):
            return answer
        return HTMLResponse(render(answer, site, left_out), answer.status, {"Content-Security-Policy": POLICY})


def _problem(error: SpanscoreError) -> Page:
    status, title = 400, "That did not work"
    if isinstance(error, NotFound):
        status, title = 404, "Not found"
    elif isinstance(error, StoreBusy):
        status, title = 503, "The database is busy"
    return Page("problem.html", {"title": title, "cause": str(error)}, status)
