"""Encodes spans as OTLP protobuf, one at a time.

The stock encoder builds and copies a message for every value, and one lone surrogate fails its whole batch.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, SpanFlags
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, StatusCode

from spanscore.capture.values import well_formed

_LOCAL: int = SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_REMOTE: int = _LOCAL | SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_KINDS: dict[int, Any] = {kind.value: Span.SpanKind.Value(f"SPAN_KIND_{kind.name}") for kind in SpanKind}
_INT64 = range(-(1 << 63), 1 << 63)


class Encoded(NamedTuple):
    origin: bytes
    """A ResourceSpans with the span's resource and scope."""
    span: bytes
    """A ScopeSpans with one span. Joined, such messages parse as one that holds all their spans."""


def encode_origin(
    resource: Resource, attributes: Mapping[str, Any], scope: InstrumentationScope | None
) -> ResourceSpans:
    origin = ResourceSpans(schema_url=resource.schema_url)
    fill_attributes(origin.resource.attributes, attributes)
    scope_spans = origin.scope_spans.add()
    if scope:
        scope_spans.schema_url = scope.schema_url or ""
        scope_spans.scope.name = well_formed(scope.name)
        scope_spans.scope.version = scope.version or ""
        fill_attributes(scope_spans.scope.attributes, scope.attributes or {})
    return origin


def encode_span(span: ReadableSpan, attributes: Mapping[str, Any], trace_state: str) -> ScopeSpans:
    holder = ScopeSpans()
    message = holder.spans.add()
    context, parent = span.context, span.parent
    message.trace_id = context.trace_id.to_bytes(16)
    message.span_id = context.span_id.to_bytes(8)
    message.trace_state = trace_state
    message.flags = _flags(parent) | context.trace_flags
    if parent:
        message.parent_span_id = parent.span_id.to_bytes(8)
    message.name = well_formed(span.name)
    message.kind = _KINDS[span.kind._value_]  # an enum's hash and its `value` are both Python calls
    message.start_time_unix_nano = span.start_time or 0
    message.end_time_unix_nano = span.end_time or 0
    fill_attributes(message.attributes, attributes)
    if dropped := span.dropped_attributes:
        message.dropped_attributes_count = dropped
    status = span.status
    if status.status_code is not StatusCode.UNSET:
        message.status.code = status.status_code.value
        message.status.message = well_formed(status.description or "")
    # The public properties lock and copy, even when there is nothing.
    if getattr(span, "_events", True) or getattr(span, "_links", True):
        _fill_events_and_links(message, span)
    return holder


def build_request(spans: Iterable[Encoded]) -> bytes:
    by_origin: dict[bytes, list[bytes]] = {}
    for origin, span in spans:
        by_origin.setdefault(origin, []).append(span)
    request = ExportTraceServiceRequest()
    for origin, group in by_origin.items():
        resource_spans = request.resource_spans.add()
        resource_spans.MergeFromString(origin)
        resource_spans.scope_spans[0].MergeFromString(b"".join(group))
    return request.SerializeToString()


def fill_attributes(target: Any, attributes: Mapping[str, Any]) -> None:
    add = target.add
    for key, value in attributes.items():
        pair = add()
        try:
            pair.key = key
            if type(value) is str:
                pair.value.string_value = value
                continue
        except ValueError:  # a lone surrogate
            pair.key = well_formed(key)
        fill_value(pair.value, value)


def fill_value(target: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        target.string_value = well_formed(value)
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and int(value) in _INT64:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, bytes):
        target.bytes_value = value
    elif isinstance(value, Sequence):
        target.array_value.SetInParent()
        for item in value:
            fill_value(target.array_value.values.add(), item)
    elif isinstance(value, Mapping):
        target.kvlist_value.SetInParent()
        fill_attributes(target.kvlist_value.values, value)
    elif value is None:
        target.SetInParent()
    else:
        target.string_value = well_formed(str(value))


def read_attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: read_value(pair.value) for pair in pairs}


def read_value(value: AnyValue) -> Any:
    field = value.WhichOneof("value")
    if field == "array_value":
        return [read_value(item) for item in value.array_value.values]
    if field == "kvlist_value":
        return read_attributes(value.kvlist_value.values)
    return getattr(value, field) if field else None


def _fill_events_and_links(message: Span, span: ReadableSpan) -> None:
    for event in span.events:
        message.dropped_events_count = span.dropped_events
        added = message.events.add(
            name=well_formed(event.name),
            time_unix_nano=event.timestamp,
            dropped_attributes_count=event.dropped_attributes,
        )
        fill_attributes(added.attributes, event.attributes or {})
    for link in span.links:
        message.dropped_links_count = span.dropped_links
        linked = message.links.add(
            trace_id=link.context.trace_id.to_bytes(16),
            span_id=link.context.span_id.to_bytes(8),
            trace_state=link.context.trace_state.to_header(),
            flags=_flags(link.context) | link.context.trace_flags,
            dropped_attributes_count=link.dropped_attributes,
        )
        fill_attributes(linked.attributes, link.attributes or {})


def _flags(context: SpanContext | None) -> int:
    return _REMOTE if context and context.is_remote else _LOCAL
