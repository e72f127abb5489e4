"""Spans and log records as rows, and back again with nothing lost."""

import time
from collections.abc import Iterable, Iterator
from functools import cache

from msgspec import json

from spanscore_collector.case import digest
from spanscore_collector.records import STATUS_ERROR, Event, Link, Log, Resource, Scope, Span
from spanscore_collector.store.tables import Row

SPAN_FIELDS = (
    "trace_id, span_id, parent_span_id, name, start_ns, end_ns, attributes, resource, scope, span_kind, status_code, "
    "status_message, trace_state, flags, events, links, dropped_attributes, dropped_events, dropped_links"
)
LOG_FIELDS = (
    "trace_id, span_id, event_name, time_ns, body, attributes, resource, scope, observed_ns, severity_number, "
    "severity_text, flags, dropped_attributes"
)
SPAN_COLUMNS = SPAN_FIELDS.replace(",", "") + " kind dialect service start_time duration_ms error"
LOG_COLUMNS = LOG_FIELDS.replace(",", "") + " service time digest received_at"

_LONGEST_NS = 365 * 86_400 * 10**9

_encode = json.Encoder().encode
_decode = json.Decoder().decode
_decode_events = json.Decoder(tuple[Event, ...]).decode
_decode_links = json.Decoder(tuple[Link, ...]).decode


def log_time_ns(log: Log) -> int:
    return log.time_ns or log.observed_ns


def log_digest(log: Log) -> str:
    """A log record has no id, so a resent one is known by its content."""
    return digest(json.encode(log, order="deterministic"))


def span_rows(spans: Iterable[tuple[Span, str, str]]) -> Iterator[Row]:
    """Takes each span with its kind and dialect; gives SPAN_COLUMNS."""
    resource, scope = None, None
    for span, kind, dialect in spans:
        # Neighbouring spans share these objects, so they are seldom encoded.
        if span.resource is not resource:
            resource = span.resource
            resource_json, service = _encode(resource), _service(resource)
        if span.scope is not scope:
            scope = span.scope
            scope_json = _encode(scope)
        yield (
            span.trace_id,
            span.span_id,
            span.parent_span_id,
            span.name,
            span.start_ns,
            span.end_ns,
            _encode(span.attributes),
            resource_json,
            scope_json,
            span.span_kind,
            span.status_code,
            span.status_message,
            span.trace_state,
            span.flags,
            _encode(span.events) if span.events else b"[]",
            _encode(span.links) if span.links else b"[]",
            span.dropped_attributes,
            span.dropped_events,
            span.dropped_links,
            kind,
            dialect or None,
            service,
            span.start_ns // 1000,
            lasted / 1e6 if 0 <= (lasted := span.end_ns - span.start_ns) < _LONGEST_NS and span.start_ns else None,
            span.status_code == STATUS_ERROR,
        )


def log_rows(logs: Iterable[tuple[str, Log]]) -> Iterator[Row]:
    """Takes each record after its digest; gives LOG_COLUMNS."""
    now_us = time.time_ns() // 1000
    for known_by, log in logs:
        yield (
            log.trace_id,
            log.span_id,
            log.event_name,
            log.time_ns,
            _encode(log.body),
            _encode(log.attributes),
            _encode(log.resource),
            _encode(log.scope),
            log.observed_ns,
            log.severity_number,
            log.severity_text,
            log.flags,
            log.dropped_attributes,
            _service(log.resource),
            log_time_ns(log) // 1000,
            known_by,
            None if log.trace_id else now_us,
        )


def read_spans(rows: Iterable[Row]) -> list[Span]:
    """From rows that start with SPAN_FIELDS."""
    resource, scope = cache(json.Decoder(Resource).decode), cache(json.Decoder(Scope).decode)
    spans = []
    for row in rows:
        fields = list(row[:19])
        fields[6:9] = _decode(row[6]), resource(row[7]), scope(row[8])
        fields[14:16] = _decode_events(row[14]), _decode_links(row[15])
        spans.append(Span(*fields))
    return spans


def read_logs(rows: Iterable[Row]) -> list[Log]:
    """From rows of LOG_FIELDS."""
    resource, scope = cache(json.Decoder(Resource).decode), cache(json.Decoder(Scope).decode)
    logs = []
    for row in rows:
        fields = list(row)
        fields[4:8] = _decode(row[4]), _decode(row[5]), resource(row[6]), scope(row[7])
        logs.append(Log(*fields))
    return logs


def _service(resource: Resource) -> str | None:
    name = resource.attributes.get("service.name")
    return name if isinstance(name, str) else None
