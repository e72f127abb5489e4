"""Rebuilds traces, and turns each case into the rows that SQL sees, so that the two cannot disagree."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, json, structs

from spanscore.config import read_section
from spanscore_collector import rebuild
from spanscore_collector.case import FEEDBACK, Case, ModelCall, Retrieval, ToolCall, case_digest, digest
from spanscore_collector.dialects.step import Step
from spanscore_collector.rebuild.facts import read_context
from spanscore_collector.rebuild.sequels import Leg
from spanscore_collector.records import Log, Span
from spanscore_collector.store.access.extents import trace_key
from spanscore_collector.store.access.raw import log_time_ns
from spanscore_collector.store.ingest.clocks import Mended, mend_times, with_times
from spanscore_collector.store.tables import Row

log = logging.getLogger("spanscore.store")

_PLACE = "trace_id span_id position service start_time duration_ms"
COLUMNS = {
    "trace_rows": "trace_id trace_key name service version user_id session_id root_span_id start_time end_time "
    "duration_ms span_count log_count error sample_probability metadata imported received_at first_ns last_ns "
    "derived_by awaited input output llm_calls tool_calls input_tokens output_tokens cost case_digest case_bytes "
    "case_json",
    "llm_calls": f"{_PLACE} model provider input_tokens output_tokens cache_read_tokens cache_write_tokens cost "
    "first_chunk_ms error agent",
    "tool_calls": f"{_PLACE} name arguments result error error_message call_id agent",
    "retrievals": f"{_PLACE} name query document_count documents error agent",
}

Labelled = Iterator[tuple[Span, str, str]]

_NO_CASE = (None, None, 0, 0, None, None, None, None, None, None)
_encode = json.Encoder().encode


class Trace(Struct, gc=False):
    """All that has arrived of one trace."""

    trace_id: str
    spans: list[Span] = []
    logs: list[Log] = []
    imported: bool = False
    received_ns: int = 0


class Deriver:
    def __init__(self, config: Path) -> None:
        self._config = config
        self.rebuilder = rebuild.Rebuilder(config)
        settings = [read_section(config, section, dict[str, Any]) for section in ("mapping", "prices")]
        self.identity = f"{rebuild.VERSION}-{digest(json.encode(settings))[:8]}"

    def __reduce__(self) -> tuple[type["Deriver"], tuple[Path]]:
        """A batch that another process made takes it along."""
        return Deriver, (self._config,)

    def add(self, trace: Trace, rows: dict[str, list[Row]], legs: dict[str, Leg | None] | None = None) -> Labelled:
        """Adds the trace's derived rows to `rows`. Returns each of its spans with its kind and dialect."""
        mended = mend_times(trace.spans, trace.received_ns)
        spans = [with_times(span, mended) for span in trace.spans] if mended else trace.spans
        try:
            rebuilt = self.rebuilder.trace(spans, trace.logs) if spans else _unread(spans, trace.logs)
            _add_rows(trace, rebuilt, mended, self.identity, rows)
        except Exception as error:
            # The spans are kept whatever is in them, and `rederive` tries them again.
            log.warning("Trace %s is stored, but no case could be rebuilt from it: %r", trace.trace_id, error)
            rebuilt = _unread(spans, trace.logs)
            _add_rows(trace, rebuilt, mended, "failed", rows)
        if legs is not None:
            legs[trace.trace_id] = rebuilt.leg
        return zip(trace.spans, rebuilt.kinds, rebuilt.dialects, strict=True)

    def add_read(
        self, trace: Trace, steps: dict[str, Step], mended: dict[str, Mended], rows: dict[str, list[Row]]
    ) -> Labelled:
        """The same for a long trace, whose spans need only their ids and times because they are read already."""
        rebuilt = self.rebuilder.from_steps(steps, trace.spans) if steps else _unread([], [], trace.received_ns)
        _add_rows(trace, rebuilt, mended, self.identity, rows)
        return zip(trace.spans, rebuilt.kinds, rebuilt.dialects, strict=True)

    def glance(self, spans: list[Span]) -> tuple[Labelled, dict[str, str]]:
        """What each span says of its own kind, and the user and the session, without reading any message."""
        try:
            steps = [self.rebuilder.step(span, ()) for span in spans]
            return ((step.span, step.kind, step.dialect) for step in steps), read_context(steps)[0]
        except Exception:  # the rebuild will meet it too, and say so
            return ((span, "other", "") for span in spans), {}


def _add_rows(
    trace: Trace, rebuilt: rebuild.Rebuilt, mended: dict[str, Mended], derived_by: str, rows: dict[str, list[Row]]
) -> None:
    case = rebuilt.case
    untimed = mended and {span_id for span_id, times in mended.items() if not times.is_timed}
    duration_ms = case.duration_ms if case else _duration_ms(rebuilt.start_ns, rebuilt.end_ns)
    if untimed and (rebuilt.root_span_id in untimed or len(untimed) == len(trace.spans)):
        case, duration_ms = case and structs.replace(case, duration_ms=None), None
    times = [span.start_ns for span in trace.spans]
    if trace.logs:
        times += map(log_time_ns, trace.logs)
    times.append(rebuilt.start_ns)
    parts = _part_rows(trace, rebuilt, case, times, mended) if case else {}
    row = (
        trace.trace_id,
        trace_key(trace.trace_id),
        rebuilt.name,
        rebuilt.service,
        rebuilt.version,
        rebuilt.user_id,
        rebuilt.session_id,
        rebuilt.root_span_id,
        rebuilt.start_ns // 1000,
        rebuilt.end_ns // 1000,
        duration_ms,
        len(trace.spans),
        len(trace.logs),
        rebuilt.error,
        rebuilt.sample_probability,
        _encode(rebuilt.metadata),
        trace.imported,
        trace.received_ns // 1000,
        min(times),
        max(times),
        derived_by,
        json.encode(rebuilt.leg.awaited).decode() if rebuilt.leg and rebuilt.leg.awaited else None,
        *(_case_columns(case) if case else _NO_CASE),
    )
    rows["trace_rows"].append(row)
    for table, added in parts.items():
        rows[table] += added


def _case_columns(case: Case) -> Row:
    encoded = _encode(case)
    return (
        case.input,
        case.output,
        len(case.model_calls),
        len(case.tools_called or ()),
        case.input_tokens,
        case.output_tokens,
        case.cost,
        case_digest(case) if FEEDBACK in case.metadata else digest(encoded),
        len(encoded),
        encoded,
    )


def _part_rows(
    trace: Trace, rebuilt: rebuild.Rebuilt, case: Case, times: list[int], mended: dict[str, Mended]
) -> dict[str, list[Row]]:
    """Adds each row's time to `times`, because a trace's rows are found again by their range."""

    def placed(position: int, part: ModelCall | ToolCall | Retrieval) -> Row:
        span_id, at_ns = part.span_id, part.start_ns
        if at_ns is None:
            if not span_starts:
                span_starts.update((one.span_id, one.start_ns) for one in trace.spans if one.span_id not in mended)
            at_ns = span_starts.get(span_id or "", rebuilt.start_ns)
        times.append(at_ns)
        is_untimed = mended and span_id in mended and not mended[span_id].is_timed
        duration_ms = None if is_untimed else _duration_ms(part.start_ns, part.end_ns)
        return trace.trace_id, span_id, position, rebuilt.service, at_ns // 1000, duration_ms

    span_starts: dict[str, int] = {}
    calls, tools, retrievals = [], [], []
    for position, call in enumerate(case.model_calls, 1):
        tokens = call.input_tokens, call.output_tokens, call.cache_read_tokens, call.cache_write_tokens
        course = call.cost, call.first_chunk_ms, call.error, call.agent
        calls.append((*placed(position, call), call.model, call.provider, *tokens, *course))
    for position, tool in enumerate(case.tools_called or (), 1):
        values = _optional_json(tool.arguments), _optional_json(tool.result)
        tools.append(
            (*placed(position, tool), tool.name, *values, tool.error, tool.error_message, tool.call_id, tool.agent)
        )
    for position, found in enumerate(case.retrievals or (), 1):
        documents = None if found.chunks is None else len(found.chunks), _optional_json(found.chunks)
        retrievals.append((*placed(position, found), found.name, found.query, *documents, found.error, found.agent))
    return {"llm_calls": calls, "tool_calls": tools, "retrievals": retrievals}


def _unread(spans: list[Span], logs: list[Log], otherwise_ns: int = 0) -> rebuild.Rebuilt:
    """Stands in for a trace of which only log records have come, or that could not be read."""
    starts = [span.start_ns for span in spans] or [log_time_ns(record) for record in logs] or [otherwise_ns]
    return rebuild.Rebuilt(
        case=None,
        kinds=["other"] * len(spans),
        dialects=[""] * len(spans),
        name="",
        service=None,
        version=None,
        user_id=None,
        session_id=None,
        root_span_id=None,
        start_ns=min(starts),
        end_ns=max(starts),
        error=False,
        sample_probability=None,
        metadata={},
    )


def _duration_ms(start_ns: int | None, end_ns: int | None) -> float | None:
    return None if start_ns is None or end_ns is None or end_ns < start_ns else (end_ns - start_ns) / 1e6


def _optional_json(value: object) -> bytes | None:
    return None if value is None else _encode(value)
