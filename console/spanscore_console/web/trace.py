"""One trace: the exchange, its scores, a waterfall, and one span in full."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from starlette.responses import RedirectResponse, Response

from spanscore_collector.records import STATUS_ERROR
from spanscore_collector.store import Store
from spanscore_console.escaping import one_line
from spanscore_console.span_summaries import span_summaries
from spanscore_console.web import formats
from spanscore_console.web.claims import claims_in
from spanscore_console.web.labelling import own_labels
from spanscore_console.web.rendering import Page, Params, read_params
from spanscore_scorer.browse import (
    Node,
    PageNumber,
    TraceView,
    dataset_names,
    locate,
    read_span,
    read_trace,
    resolve_trace_id,
    trace_facts,
)
from spanscore_scorer.result import Score
from spanscore_scorer.results import first_failed_score

WATERFALL_ROWS = 5000
EVIDENCE = ("plain", "evidence")
THINNEST_BAR = 0.6  # percent


class Wanted(Struct):
    trace_id: str
    span: str | None = None
    page: PageNumber | None = None


class Bar(NamedTuple):
    span_id: str
    depth: int
    has_children: bool
    kind: str
    name: str
    summary: str
    failed: bool
    marks: Collection[tuple[str, str]]
    """What the scores say of it, each as a tone and a few words."""
    duration: str
    left: str
    width: str


def page(store: Store, params: Params) -> Page | Response:
    wanted = read_params(params, Wanted)
    if len(wanted.trace_id) < 32 or wanted.trace_id != wanted.trace_id.lower():
        return RedirectResponse(f"/traces/{resolve_trace_id(store, wanted.trace_id)}", 303)
    with store.read() as con:
        extent = locate(con, wanted.trace_id)
        view = read_trace(con, extent)
        position = (wanted.page - 1) * WATERFALL_ROWS if wanted.page else _most_wanted(view, wanted.span)
        position = min(position, len(view.nodes) - 1)
        facts = trace_facts(con, extent)
        values = {
            **read_span(con, store, extent, view.nodes[position].span.span_id, view.case, view.scores)._asdict(),
            "labels": own_labels(con, params, [score.case_id for score in view.scores]),
            "datasets": dataset_names(con),
        }
    first = position - position % WATERFALL_ROWS
    bars = list(_bars(view, view.nodes[first : first + WATERFALL_ROWS]))
    paging = {"page": first // WATERFALL_ROWS + 1, "more": first + WATERFALL_ROWS < len(view.nodes)}
    return Page("trace.html", {**values, **paging, "view": view, "trace": facts, "bars": bars, "params": params})


def _most_wanted(view: TraceView, asked: str | None) -> int:
    """The position of the span that was asked for, else of the first to blame, else of one that failed."""
    positions = {node.span.span_id: position for position, node in enumerate(view.nodes)}
    blamed = fault.span_ids if (fault := first_failed_score(view.scores)) else ()
    failed = [node for node in view.nodes if node.span.status_code == STATUS_ERROR]
    deepest = [max(failed, key=lambda node: node.depth).span.span_id] if failed else []
    return next((positions[span_id] for span_id in (asked, *blamed, *deepest) if span_id in positions), 0)


def _bars(view: TraceView, nodes: Sequence[Node]) -> Iterator[Bar]:
    summaries = span_summaries(view.case) if view.case else {}
    marks = _marks(view.scores)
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


def _marks(scores: Sequence[Score]) -> dict[str, dict[tuple[str, str], None]]:
    marks: defaultdict[str, dict[tuple[str, str], None]] = defaultdict(dict)
    for score in scores:
        if score.passed is False:
            # A span that only holds the evidence against a claim did nothing wrong.
            sources = {claim.span_id for claim in claims_in([score])} - set(score.span_ids[:1])
            blame = ("failed", "↻ repeat" if score.stage == "loop" else f"✕ {score.metric}")
            for span_id in score.span_ids:
                marks[span_id][EVIDENCE if span_id in sources else blame] = None
    for own in marks.values():
        if len(own) > 1:
            own.pop(EVIDENCE, None)
    return marks
