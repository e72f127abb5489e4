"""One stored trace with its case and scores, and its spans in the order of a tree."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case
from spanscore_collector.records import Span
from spanscore_collector.store import Selection, Store
from spanscore_collector.store.tables import timestamp
from spanscore_scorer.result import Score
from spanscore_scorer.stored_scores import load_scores


class Node(NamedTuple):
    span: Span
    depth: int
    is_last: bool
    """Among its siblings."""


@dataclass(frozen=True)
class TraceView:
    trace_id: str
    nodes: list[Node]
    kinds: dict[str, str]
    """By span id."""
    case: Case | None
    scores: list[Score]
    """Also those of its conversation that blame one of its spans."""
    stale: list[Score]


def resolve_trace_id(store: Store, prefix: str) -> str:
    """The one trace whose id starts with `prefix`."""
    if not re.fullmatch("[0-9a-fA-F]{1,32}", prefix):
        raise SpanscoreError(
            f"{prefix!r} is not a trace id, which has up to 32 hex digits; `spanscore cases` lists them"
        )
    with store.read() as con:
        query = "SELECT trace_id FROM traces WHERE starts_with(trace_id, ?) LIMIT 2"
        found: list[str] = [row[0] for row in con.execute(query, [prefix.lower()]).fetchall()]
    if not found:
        raise SpanscoreError(f"no trace {prefix} in {store.path}; `spanscore cases` lists them")
    if len(found) > 1:
        raise SpanscoreError(f"several traces start with {prefix}, such as {found[0]} and {found[1]}")
    return found[0]


def load_trace(store: Store, trace_id: str) -> TraceView:
    spans = store.spans(trace_id)
    if not spans:
        raise SpanscoreError(f"no trace {trace_id} in {store.path}")
    case, digest = next(store.cases(Selection(trace_ids=[trace_id])), [(None, None)])[0]
    with store.read() as con:
        during = [timestamp(spans[0].start_ns), timestamp(spans[-1].start_ns)]
        query = "SELECT span_id, kind FROM spans WHERE trace_id = ? AND start_time BETWEEN ? AND ?"
        kinds = dict(con.execute(query, [trace_id, *during]).fetchall())
        own = load_scores(con, "trace_id = ?", [trace_id])
        whole = load_scores(con, "trace_id IS NULL AND session_id = ?", [case.session_id]) if case else []
    blaming = [score for score in whole if score.passed is False and kinds.keys() & score.span_ids]
    return TraceView(
        trace_id,
        list(in_tree_order(spans)),
        kinds,
        case,
        scores=[score for score in own if score.case_digest == digest] + blaming,
        stale=[score for score in own if score.case_digest != digest],
    )


def in_tree_order(spans: Sequence[Span]) -> Iterator[Node]:
    """Depth first. A span whose parent is missing is a root, and so is the earliest span of a cycle."""
    known = {span.span_id for span in spans}
    children: defaultdict[str | None, list[Span]] = defaultdict(list)
    for span in spans:
        children[span.parent_span_id if span.parent_span_id in known else None].append(span)
    seen: set[str] = set()
    for root in [*children[None], *spans]:
        stack = [] if root.span_id in seen else [Node(root, 0, True)]
        while stack:
            node = stack.pop()
            seen.add(node.span.span_id)
            yield node
            below = [child for child in children[node.span.span_id] if child.span_id not in seen]
            stack += [Node(child, node.depth + 1, child is below[-1]) for child in reversed(below)]
