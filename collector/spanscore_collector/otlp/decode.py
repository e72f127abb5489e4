"""Reads OTLP protobuf requests as records whose values are plain JSON data.

Every stored span passes through here, so the loops avoid what is slow in protobuf's Python layer: a repeated field
is sliced, because iterating it ends in an exception, and a value is tried as text before its type is asked for.
"""

from base64 import b64encode
from collections.abc import Sequence
from math import isfinite, isnan
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from spanscore.errors import SpanscoreError
from spanscore_collector.records import Attributes, Event, Link, Log, Resource, Scope, Span

M = TypeVar("M", bound=Message)

# OTLP's times are unsigned. DuckDB's are signed, and the largest of them means infinity.
LATEST_NS = 2**63 - 2


class BadRequest(SpanscoreError):
    """The data is not OTLP. Sending it again cannot help."""


def parse(message_type: type[M], body: bytes) -> M:
    try:
        return message_type.FromString(body)
    except DecodeError as error:
        raise BadRequest(f"not OTLP protobuf, or cut short ({error})") from error


# TracesData and LogsData are the export requests byte for byte, and importing them does not load gRPC's services.
def decode_spans(body: bytes) -> list[Span]:
    spans = []
    for by_resource in parse(trace_pb2.TracesData, body).resource_spans[:]:
        resource = _resource(by_resource)
        for by_scope in by_resource.scope_spans[:]:
            scope = _scope(by_scope)
            spans += [_span(span, resource, scope) for span in by_scope.spans[:]]
    return spans


def decode_logs(body: bytes) -> list[Log]:
    logs = []
    for by_resource in parse(logs_pb2.LogsData, body).resource_logs[:]:
        resource = _resource(by_resource)
        for by_scope in by_resource.scope_logs[:]:
            scope = _scope(by_scope)
            logs += [_log(record, resource, scope) for record in by_scope.log_records[:]]
    return logs


def read_attributes(pairs: Sequence[KeyValue]) -> Attributes:
    """Of two values under one key, the later is kept."""
    return {pair.key: (value := pair.value).string_value or value.int_value or read_value(value) for pair in pairs[:]}


def read_value(value: AnyValue) -> Any:
    """What JSON lacks is spelled as in protobuf's own JSON: bytes in base64, and "NaN" or "Infinity" as text."""
    match value.WhichOneof("value"):
        case "string_value":
            return value.string_value
        case "int_value":
            return value.int_value
        case "bool_value":
            return value.bool_value
        case "double_value":
            number = value.double_value
            return number if isfinite(number) else "NaN" if isnan(number) else "Infinity" if number > 0 else "-Infinity"
        case "array_value":
            return [item.string_value or read_value(item) for item in value.array_value.values[:]]
        case "kvlist_value":
            return read_attributes(value.kvlist_value.values)
        case "bytes_value":
            return b64encode(value.bytes_value).decode()
    return None


def _span(span: trace_pb2.Span, resource: Resource, scope: Scope) -> Span:
    parent, status, events, links = span.parent_span_id, span.status, span.events, span.links
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    return Span(
        span.trace_id.hex(),
        span.span_id.hex(),
        parent.hex() if any(parent) else None,
        span.name,
        start if start < LATEST_NS else LATEST_NS,
        end if end < LATEST_NS else LATEST_NS,
        read_attributes(span.attributes),
        resource,
        scope,
        span.kind,
        status.code,
        status.message,
        span.trace_state,
        span.flags,
        tuple(map(_event, events[:])) if events else (),
        tuple(map(_link, links[:])) if links else (),
        span.dropped_attributes_count,
        span.dropped_events_count,
        span.dropped_links_count,
    )


def _event(event: trace_pb2.Span.Event) -> Event:
    time_ns = min(event.time_unix_nano, LATEST_NS)
    return Event(event.name, time_ns, read_attributes(event.attributes), event.dropped_attributes_count)


def _link(link: trace_pb2.Span.Link) -> Link:
    return Link(
        link.trace_id.hex(),
        link.span_id.hex(),
        read_attributes(link.attributes),
        link.trace_state,
        link.flags,
        link.dropped_attributes_count,
    )


def _log(record: logs_pb2.LogRecord, resource: Resource, scope: Scope) -> Log:
    return Log(
        _optional_id(record.trace_id, 16),
        _optional_id(record.span_id, 8),
        record.event_name,
        min(record.time_unix_nano, LATEST_NS),
        read_value(record.body),
        read_attributes(record.attributes),
        resource,
        scope,
        min(record.observed_time_unix_nano, LATEST_NS),
        record.severity_number,
        record.severity_text,
        record.flags,
        record.dropped_attributes_count,
    )


def _optional_id(raw: bytes, size: int) -> str | None:
    """By the specification, a log record with an invalid id belongs to no trace."""
    return raw.hex() if len(raw) == size and any(raw) else None


def _resource(group: trace_pb2.ResourceSpans | logs_pb2.ResourceLogs) -> Resource:
    resource = group.resource
    return Resource(read_attributes(resource.attributes), group.schema_url, resource.dropped_attributes_count)


def _scope(group: trace_pb2.ScopeSpans | logs_pb2.ScopeLogs) -> Scope:
    scope = group.scope
    attributes = read_attributes(scope.attributes)
    return Scope(scope.name, scope.version, attributes, group.schema_url, scope.dropped_attributes_count)
