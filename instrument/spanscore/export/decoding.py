"""Turns an encoded request back into SDK spans, for an exporter that takes nothing else."""

from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, SpanFlags
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags, TraceState

from spanscore.export.encoding import read_attributes


def readable_spans(request: bytes) -> list[ReadableSpan]:
    spans = []
    for origin in ExportTraceServiceRequest.FromString(request).resource_spans:
        resource = Resource(read_attributes(origin.resource.attributes), origin.schema_url)
        for group in origin.scope_spans:
            attributes = read_attributes(group.scope.attributes)
            scope = InstrumentationScope(group.scope.name, group.scope.version, group.schema_url, attributes)
            spans += [_readable(span, resource, scope) for span in group.spans]
    return spans


def _readable(span: Span, resource: Resource, scope: InstrumentationScope) -> ReadableSpan:
    return ReadableSpan(
        name=span.name,
        context=_context(span, span.span_id),
        parent=_context(span, span.parent_span_id) if span.parent_span_id else None,
        resource=resource,
        attributes=read_attributes(span.attributes),
        events=[Event(event.name, read_attributes(event.attributes), event.time_unix_nano) for event in span.events],
        links=[Link(_context(link, link.span_id), read_attributes(link.attributes)) for link in span.links],
        kind=SpanKind[Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_")],
        status=Status(StatusCode(span.status.code), span.status.message or None),
        start_time=span.start_time_unix_nano,
        end_time=span.end_time_unix_nano,
        instrumentation_scope=scope,
    )


def _context(message: Any, span_id: bytes) -> SpanContext:
    return SpanContext(
        int.from_bytes(message.trace_id),
        int.from_bytes(span_id),
        is_remote=bool(message.flags & SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK),
        trace_flags=TraceFlags(message.flags & SpanFlags.SPAN_FLAGS_TRACE_FLAGS_MASK),
        trace_state=TraceState.from_header([message.trace_state]),
    )
