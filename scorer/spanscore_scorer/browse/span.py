"""One span in full, as its dialect reads it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from spanscore.errors import NotFound
from spanscore_collector import dialects
from spanscore_collector.case import Case, Chunk
from spanscore_collector.dialects.mapping import Mapping
from spanscore_collector.dialects.parts import Message
from spanscore_collector.dialects.step import Step
from spanscore_collector.records import Log, Span
from spanscore_collector.store import Store
from spanscore_collector.store.access import raw
from spanscore_collector.store.access.extents import Extent
from spanscore_collector.store.tables import timestamp
from spanscore_scorer.browse.extras import Extras, extras_of
from spanscore_scorer.result import Score


class Content(NamedTuple):
    prompt: Sequence[Message] = ()
    reply: Sequence[Message] = ()
    input: Any = None
    output: Any = None
    documents: Sequence[Chunk] | None = None


class SpanView(NamedTuple):
    span: Span
    started: datetime
    kind: str
    step: Step
    logs: list[Log]
    content: Content
    extras: Extras
    blaming: list[Score]


def read_span(
    con: DuckDBPyConnection, store: Store, trace: Extent, span_id: str, case: Case | None, scores: Sequence[Score]
) -> SpanView:
    span, kind, logs = load_span(con, trace, span_id)
    step = dialects.read_span(span, logs, Mapping(store.config) or None)
    blaming = [score for score in scores if score.passed is False and span_id in _concerned(score)]
    content, extras = _rebuilt(case, span_id) or _content(step), extras_of(step) if step.kind == "llm" else Extras()
    return SpanView(span, timestamp(span.start_ns), kind, step, logs, content, extras, blaming)


def _concerned(score: Score) -> list[str | None]:
    """The spans that it blames, and those that hold the evidence against its claims."""
    claims = score.details.get("claims") if score.details else None
    claims = [claim for claim in claims if isinstance(claim, dict)] if isinstance(claims, list) else []
    return [*score.span_ids, *(claim.get("span_id") for claim in claims if claim.get("verdict") == "unsupported")]


def read_extras(con: DuckDBPyConnection, store: Store, trace: Extent, case: Case | None) -> Extras | None:
    """Those of the model call that answered. `asked` is empty if the question came with no media."""
    calls = [call.span_id for call in (case.model_calls if case else ()) if call.span_id and not call.guardrail]
    if not (case and calls):
        return None
    view = read_span(
        con, store, trace, str(case.output_span_id if case.output_span_id in calls else calls[-1]), None, ()
    )
    has_media = next((message.has_media for message in reversed(view.content.prompt) if message.role == "user"), False)
    return view.extras if has_media else view.extras._replace(asked="")


def load_span(con: DuckDBPyConnection, trace: Extent, span_id: str) -> tuple[Span, str, list[Log]]:
    where = "trace_id = ? AND span_id = ? AND {} BETWEEN ? AND ?"
    params = [trace.trace_id, span_id, timestamp(trace.first_ns), timestamp(trace.last_ns)]
    rows = con.execute(
        f"SELECT {raw.SPAN_FIELDS}, kind FROM spans WHERE {where.format('start_time')}", params
    ).fetchall()
    if not rows:
        raise NotFound(f"trace {trace.trace_id} has no span {span_id}")
    logs = con.execute(f"SELECT {raw.LOG_FIELDS} FROM logs WHERE {where.format('time')} ORDER BY time", params)
    return raw.read_spans([rows[0][:-1]])[0], rows[0][-1], raw.read_logs(logs.fetchall())


def _rebuilt(case: Case | None, span_id: str) -> Content | None:
    """The case has a call unwrapped from its framework's envelope, and filled in from the messages around it."""
    for call in (case and case.tools_called) or ():
        if call.span_id == span_id and call.start_ns is not None:
            return Content(input=call.arguments, output=call.result)
    for retrieval in (case and case.retrievals) or ():
        if retrieval.span_id == span_id and retrieval.start_ns is not None and retrieval.chunks is not None:
            return Content(input=retrieval.query, documents=retrieval.chunks)
    return None


def _content(step: Step) -> Content:
    if step.kind == "retriever":
        documents = step.documents()
        query = step.data("query") or step.input()
        return Content(input=query, documents=documents, output=step.output() if documents is None else None)
    prompt = step.prompt() if step.kind == "llm" or "prompt" in step.layout.at else []
    reply = step.reply() if step.kind == "llm" or "reply" in step.layout.at else []
    return Content(prompt, reply, None if prompt else step.input(), None if reply else step.output())
