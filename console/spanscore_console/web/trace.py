"""One trace: the exchange, its scores, a waterfall, and one span in full."""

from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from starlette.responses import JSONResponse, RedirectResponse, Response

from spanscore_collector.records import STATUS_ERROR
from spanscore_collector.store import Store
from spanscore_console.escaping import one_line
from spanscore_console.span_summaries import span_summaries
from spanscore_console.web import formats
from spanscore_console.web.additions import offer
from spanscore_console.web.blame import Mark, marks_of
from spanscore_console.web.labelling import own_labels
from spanscore_console.web.params import Params, read_params, url
from spanscore_console.web.rendering import Page
from spanscore_scorer.browse import (
    Node,
    PageNumber,
    TraceView,
    cause_of,
    find_spans,
    locate,
    metadata_pairs,
    page_of,
    read_extras,
    read_span,
    read_trace,
    resolve_trace_id,
    trace_facts,
)
from spanscore_scorer.results import first_failed_score

WATERFALL_ROWS = 5000
THINNEST_BAR = 0.6  # percent


class Wanted(Struct):
    trace_id: str
    span: str | None = None
    metric: str | None = None
    """Open on the span that this one blames."""
    page: PageNumber | None = None
    q: Annotated[str, Meta(max_length=500)] = ""


class Bar(NamedTuple):
    span_id: str
    depth: int
    has_children: bool
    kind: str
    name: str
    summary: str
    failed: bool
    marks: Collection[Mark]
    duration: str
    left: str
    width: str


def page(store: Store, params: Params) -> Page | Response:
    wanted = read_params(params, Wanted)
    if len(wanted.trace_id) < 32 or wanted.trace_id != wanted.trace_id.lower():
        whole = f"/traces/{resolve_trace_id(store, wanted.trace_id)}"
        return RedirectResponse(url(whole, span=wanted.span, metric=wanted.metric, page=wanted.page), 303)
    with store.read() as con:
        extent = locate(con, wanted.trace_id)
        view = read_trace(con, extent)
        position = _most_wanted(view, wanted)
        listing = page_of(view.nodes, wanted.page or position // WATERFALL_ROWS + 1, WATERFALL_ROWS)
        chosen = listing.rows[0] if wanted.page else view.nodes[position]
        values = {
            **read_span(con, store, extent, chosen.span.span_id, view.case, view.scores)._asdict(),
            "answering": read_extras(con, store, extent, view.case),
            "trace": trace_facts(con, extent),
            "cause": cause_of(con, wanted.trace_id),
            "metadata": metadata_pairs(view.case.metadata) if view.case else [],
            "labels": own_labels(con, params, [score.case_id for score in view.scores]),
            "addition": offer(con, params, trace_id=wanted.trace_id),
        }
    return Page("trace.html", {**values, "view": view, "listing": listing, "bars": list(_bars(view, listing.rows))})


def matching_spans(store: Store, params: Params) -> Response:
    wanted = read_params(params, Wanted)
    with store.read(drain=False) as con:
        return JSONResponse(find_spans(con, locate(con, wanted.trace_id), wanted.q))


def _most_wanted(view: TraceView, wanted: Wanted) -> int:
    """The position of the span that was asked for, else of the first to blame, else of one that failed."""
    positions = {node.span.span_id: position for position, node in enumerate(view.nodes)}
    asked = [span_id for span_id in positions if span_id.startswith(wanted.span.lower())] if wanted.span else []
    of_metric = [score for score in view.scores if score.metric == wanted.metric]
    faults = filter(None, map(first_failed_score, (of_metric, view.scores)))
    blamed = [span_id for fault in faults for span_id in fault.span_ids]
    failed = [node for node in view.nodes if node.span.status_code == STATUS_ERROR]
    deepest = [max(failed, key=lambda node: node.depth).span.span_id] if failed else []
    return next((positions[span_id] for span_id in (*asked, *blamed, *deepest) if span_id in positions), 0)


def _bars(view: TraceView, nodes: Sequence[Node]) -> Iterator[Bar]:
    summaries = span_summaries(view.case) if view.case else {}
    marks = marks_of(view.scores)
    start = min(node.span.start_ns for node in view.nodes)
    percent_ns = max(max(node.span.end_ns for node in view.nodes) - start, 1) / 100
    for node, following in zip(nodes, [*nodes[1:], nodes[-1]], strict=True):
        span = node.span
        length = span.end_ns - span.start_ns
        width = max(length / percent_ns, THINNEST_BAR)
        yield Bar(
            span.span_id,
            node.depth,
            following.depth > node.depth,
            span.kind,
            one_line(span.name, 80),
            one_line(summaries.get(span.span_id, ""), 80),
            span.status_code == STATUS_ERROR,
            marks.get(span.span_id, ()),
            formats.duration(length / 1e6 if length >= 0 else None),
            f"{min((span.start_ns - start) / percent_ns, 100 - width):.1f}%",
            f"{width:.1f}%",
        )
