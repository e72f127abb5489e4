"""One span in full. The trace page loads these one at a time."""

from msgspec import json
from starlette.responses import Response

from spanscore_collector.store import Store
from spanscore_console.escaping import for_json_line
from spanscore_console.web.params import Params
from spanscore_console.web.rendering import Page
from spanscore_scorer.browse import load_span, locate, read_span, trace_case, trace_scores


def fragment(store: Store, params: Params) -> Page:
    with store.read() as con:
        trace = locate(con, params["trace_id"])
        case, scores = trace_case(con, trace), trace_scores(con, trace).fresh
        return Page("parts/span.html", read_span(con, store, trace, params["span_id"], case, scores)._asdict())


def as_json(store: Store, params: Params) -> Response:
    with store.read() as con:
        span, _, logs = load_span(con, locate(con, params["trace_id"]), params["span_id"])
    encoded = json.format(json.encode({"span": span, "logs": logs})).decode()
    return Response(for_json_line(encoded), media_type="application/json")
