"""One stored trace with its case and scores, and its spans in the order of a tree."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from spanscore.errors import NotFound, SpanscoreError
from spanscore_collector.case import Case, conversation
from spanscore_collector.store import Store
from spanscore_collector.store.access import extents
from spanscore_collector.store.read.cases import decode_case
from spanscore_collector.store.tables import timestamp
from spanscore_scorer.browse.conditions import Condition, records
from spanscore_scorer.browse.feedback import feedback_on
from spanscore_scorer.result import Score
from spanscore_scorer.results.score_table import load_scores


class Outline(NamedTuple):
    """A span without its content, which is most of the cost of loading it."""

    span_id: str
    parent_span_id: str | None
    name: str
    kind: str
    start_ns: int
    end_ns: int
    status_code: int
    status_message: str


class Node(NamedTuple):
    span: Outline
    depth: int
    is_last: bool
    """Among its siblings."""


class Scores(NamedTuple):
    fresh: list[Score]
    stale: list[Score]


@dataclass(frozen=True)
class TraceView:
    trace_id: str
    nodes: list[Node]
    case: Case | None
    scores: list[Score]
    """Also those of its conversation that blame one of its spans."""
    stale: list[Score]
    set_aside: str | None = None
    """Why a trace that is too long to read has no case."""


def resolve_trace_id(store: Store, prefix: str) -> str:
    """The one trace whose id starts with `prefix`."""
    if not re.fullmatch("[0-9a-fA-F]{1,32}", prefix):
        raise NotFound(f"{prefix!r} is not a trace id, which has up to 32 hex digits; `spanscore cases` lists them")
    with store.read() as con:
        if whole := extents.find_one(con, prefix.lower()):
            return whole.trace_id
        query = "SELECT trace_id FROM traces WHERE starts_with(trace_id, ?) LIMIT 2"
        found: list[str] = [row[0] for row in con.execute(query, [prefix.lower()]).fetchall()]
    if not found:
        raise NotFound(f"no trace {prefix} in {store.path}; `spanscore cases` lists them")
    if len(found) > 1:
        raise SpanscoreError(f"several traces start with {prefix}, such as {found[0]} and {found[1]}")
    return found[0]


def load_trace(store: Store, trace_id: str) -> TraceView:
    with store.read() as con:
        return read_trace(con, locate(con, trace_id))


def locate(con: DuckDBPyConnection, trace_id: str) -> extents.Extent:
    if not (found := extents.find_one(con, trace_id)):
        raise NotFound(f"no trace {trace_id}; it may have been pruned")
    return found


def read_trace(con: DuckDBPyConnection, trace: extents.Extent) -> TraceView:
    rows = extents.select(con, "spans", ", ".join(Outline._fields), [trace])
    if not rows:
        raise NotFound(f"no span of trace {trace.trace_id} has arrived")
    spans = sorted(map(Outline._make, rows), key=lambda span: (span.start_ns, span.span_id))
    span_ids = {span.span_id for span in spans}
    scores, stale = (
        [
            score
            for score in found
            if score.trace_id or (score.passed is False and span_ids.intersection(score.span_ids))
        ]
        for found in trace_scores(con, trace)
    )
    case = trace_case(con, trace)
    reasons = [] if case else extents.select(con, "trace_rows", "set_aside", [trace])
    set_aside = next((reason for (reason,) in reasons), None)
    return TraceView(trace.trace_id, list(in_tree_order(spans)), case, scores, stale, set_aside)


def trace_case(con: DuckDBPyConnection, trace: extents.Extent) -> Case | None:
    rows = extents.select(con, "trace_rows", "case_json", [trace])
    return next((decode_case(encoded) for (encoded,) in rows if encoded), None)


def read_case(con: DuckDBPyConnection, case_id: str, *, is_conversation: bool) -> Case:
    if is_conversation:
        query = "SELECT case_json FROM trace_rows WHERE session_id = ? ORDER BY start_time, trace_id"
        turns = [decode_case(encoded) for (encoded,) in con.execute(query, [case_id]).fetchall() if encoded]
        case = conversation(case_id, turns) if turns else None
    else:
        case = trace_case(con, locate(con, case_id))
    if case is None:
        raise NotFound(f"no case {case_id!r}; it may have been pruned")
    return case


def trace_facts(con: DuckDBPyConnection, trace: extents.Extent) -> SimpleNamespace:
    """Its row of `traces`, less the question and the answer, with the run that made it and its feedback."""
    query = """
        SELECT * EXCLUDE (input, output), (SELECT min(run_id) FROM run_traces WHERE trace_id = $1) AS run_id
        FROM traces WHERE trace_id = $1 AND start_time BETWEEN $2 AND $3"""
    place: list[object] = [trace.trace_id, timestamp(trace.first_ns), timestamp(trace.last_ns)]
    [facts] = records(con, query, place)
    facts.feedback = feedback_on(con, Condition("trace_id = ? AND start_time BETWEEN ? AND ?", place))[trace.trace_id]
    return facts


def trace_scores(con: DuckDBPyConnection, trace: extents.Extent) -> Scores:
    """Its own, then those of its conversation as a whole."""
    for digest, session_id in extents.select(con, "trace_rows", "case_digest, session_id", [trace]):
        during = [timestamp(trace.first_ns), timestamp(trace.last_ns)]
        own = scores_where(con, "trace_id = ? AND start_time BETWEEN ? AND ?", [trace.trace_id, *during], {digest})
        whole = conversation_scores(con, session_id) if session_id else Scores([], [])
        return Scores(own.fresh + whole.fresh, own.stale + whole.stale)
    return Scores([], [])


def conversation_scores(con: DuckDBPyConnection, session_id: str) -> Scores:
    """Those of the conversation as a whole."""
    rows = con.execute("SELECT case_digest FROM sessions WHERE session_id = ?", [session_id]).fetchall()
    return scores_where(con, "trace_id IS NULL AND session_id = ?", [session_id], {digest for (digest,) in rows})


def scores_where(con: DuckDBPyConnection, condition: str, params: Sequence[object], digests: Container[str]) -> Scores:
    """`digests` are those of the cases as they are now. A run's scores never go stale: it keeps the case it scored."""
    scores = Scores(load_scores(con, f"{condition} AND run_id IS NOT NULL", params), [])
    for score in load_scores(con, f"{condition} AND run_id IS NULL", params):
        (scores.fresh if score.case_digest in digests else scores.stale).append(score)
    return scores


def in_tree_order(spans: Sequence[Outline]) -> Iterator[Node]:
    """Depth first. A span whose parent is missing is a root, and so is the earliest span of a cycle."""
    known = {span.span_id for span in spans}
    children: defaultdict[str | None, list[Outline]] = defaultdict(list)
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
